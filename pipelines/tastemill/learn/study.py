"""A study declares its options, how its inputs become examples, its models and its metrics."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Generic, TypeVar

import msgspec
import pyarrow as pa
from msgspec import Meta

from tastemill.errors import UsageError, suggest
from tastemill.lake.saving import Format
from tastemill.lake.sources import Source
from tastemill.learn.evaluation import Experiment
from tastemill.learn.examples import Examples
from tastemill.learn.metrics import Metric
from tastemill.learn.model import Model
from tastemill.learn.predictions import Predictions
from tastemill.steps.step import Step

Inputs = Mapping[str, list[Source]]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The base of every table of options in a job file."""


class Options(Settings, frozen=True, kw_only=True):
    models: Annotated[
        Annotated[list[str], Meta(min_length=1)] | None, Meta(description="The models to score. Default: all.")
    ] = None
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1, description="Decides samples, folds and the models' draws.")] = 0


O = TypeVar("O", bound=Options)  # noqa: E741


@dataclass(frozen=True)
class Study(Generic[O]):
    options: type[O]
    inputs: Mapping[str, str]  # the kind of each input, by its name
    main_inputs: list[str]  # a job needs exactly one of them, and `predict` takes their kinds
    experiment: Callable[[Inputs, O], Experiment]
    models: Callable[[O], list[Model]]
    metrics: list[Metric]
    # The examples in new sources, given a run's inputs and options. Their features are made by the same code.
    new_examples: Callable[[list[Source], Inputs, O], list[Step[Examples]]]
    # Predictions as users see them, given the classes. `truth` is a column, which `predict` drops.
    rows: Callable[[Predictions, list[str]], pa.Table]
    # The options of an input that would spoil the study, and why.
    refuses: Mapping[str, str] = field(default_factory=dict)
    # Further formats for those rows, by suffix.
    formats: Mapping[str, Format] = field(default_factory=dict)
    # Those formats have no ids, so they are refused when one of these counts says that examples were left out.
    gaps: tuple[str, ...] = ()

    def chosen_models(self, options: O) -> list[Model]:
        models = {model.name: model for model in self.models(options)}
        for name in options.models or []:
            if name not in models:
                raise UsageError(f"There is no model {name!r}. {suggest(name, models)}")
        return [model for name, model in models.items() if options.models is None or name in options.models]

"""A study declares its options, how its inputs become examples, its models, its metrics and its figures."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import pyarrow as pa
from msgspec import Meta

from tastemill.engine.step import Step, step
from tastemill.engine.storage import json_storage
from tastemill.errors import UsageError, suggest
from tastemill.figures import Figure
from tastemill.lake.saving import Format
from tastemill.lake.sources import Source
from tastemill.learn.examples import Examples
from tastemill.learn.experiment import Experiment, ModelSteps
from tastemill.learn.model import Estimator, Model, TrainingData
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Scoring
from tastemill.learn.user_models import own_maker

Inputs = Mapping[str, list[Source]]
Figures = Step[list[Figure]]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The base of every table of options in a job file."""


class Options(Settings, frozen=True, kw_only=True):
    models: Annotated[
        Annotated[list[str], Meta(min_length=1)] | None,
        Meta(description="The models to score. Default: all. module:function names one of your own."),
    ] = None
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1, description="Decides samples, folds and the models' draws.")] = 0
    repeats: Annotated[int, Meta(ge=1, le=100, description="Draw the folds so often, with the next seeds.")] = 1


O = TypeVar("O", bound=Options)  # noqa: E741
Folds = Annotated[int, Meta(ge=2, le=100, description="Folds of the cross-validation.")]


@dataclass(frozen=True)
class Results(Generic[O]):
    """What a study's figures may be drawn from."""

    inputs: Inputs
    options: O
    experiment: Experiment
    learnings: dict[str, ModelSteps]

    @property
    def leading(self) -> ModelSteps:
        """`best`, or else the last model."""
        return self.learnings.get("best") or list(self.learnings.values())[-1]


def figure_step(name: str, function: Callable[..., list[Figure]], *arguments: Any, version: int = 1) -> Figures:
    """Figures are cached like any step, so raise `version` when the function comes to draw others."""
    return step(name, function, *arguments, stored_as=json_storage(list[Figure]), version=version)


def most_frequent(_: TrainingData) -> Estimator:
    from sklearn.dummy import DummyClassifier

    return DummyClassifier()


MAJORITY = Model("majority", most_frequent)


@dataclass(frozen=True)
class Study(Generic[O]):
    question: str
    options: type[O]
    inputs: Mapping[str, str]  # the kind of each input, by its name
    main_inputs: list[str]  # a job needs exactly one of them, and `predict` takes their kinds
    experiment: Callable[[Inputs, O], Experiment]
    models: Callable[[O], list[Model]]
    scoring: Scoring
    # The examples in new sources, given a run's inputs and options. Their features are made by the same code.
    new_examples: Callable[[list[Source], Inputs, O], list[Step[Examples]]]
    # Predictions as users see them, given the classes. `truth` is a column, which `predict` drops.
    rows: Callable[[Predictions, list[str]], pa.Table]
    figures: Callable[[Results[O]], list[Figures]] | None = None
    # What the report sets the scores beside, whether or not the job names it.
    baseline: Callable[[O], Model] = lambda _: MAJORITY
    # From the name of a user's estimator, and what makes it given an adapter, to a model.
    own_model: Callable[[str, Callable[..., Any], O], Model] = lambda name, maker, _: Model(name, maker(None))
    # The kind that `predict` reads every file as. Default: whichever of the main inputs' kinds fits.
    predicts_on: str | None = None
    # The options of an input that would spoil the study, and why.
    refuses: Mapping[str, str] = field(default_factory=dict)
    # Further formats for those rows, by suffix.
    formats: Mapping[str, Format] = field(default_factory=dict)
    # Those formats have no ids, so they are refused when one of these counts says that examples were left out.
    gaps: tuple[str, ...] = ()
    # The columns of a competition's file, with the names that they get there.
    submission: Mapping[str, str] = field(default_factory=dict)

    def chosen_models(self, options: O, inputs: Collection[str], own: Mapping[str, Any]) -> list[Model]:
        """`own` holds the user's estimators by name. They are all run."""
        models = {model.name: model for model in self.models(options)}
        for name in own:
            if name in (*models, "data", self.baseline(options).name):
                raise UsageError(f"The name {name!r} is taken. Give your model another.")
        for name in options.models or []:
            if name not in models and name not in own:
                raise UsageError(f"There is no model {name!r}. {suggest(name, [*models, *own])}")
        possible = [name for name, model in models.items() if model.needs in (None, *inputs)]
        wanted = possible if options.models is None else options.models
        chosen = [model for name, model in models.items() if name in wanted]
        chosen += [self.own_model(name, partial(own_maker, name, own[name]), options) for name in own]
        for model in chosen:
            if model.needs not in (None, *inputs):
                raise UsageError(f"The model {model.name!r} needs the input {model.needs!r}.")
        return chosen

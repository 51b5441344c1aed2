"""The options that every study has, and the base of its own. They are the table `[options]` of a job file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from tastemill.ingest.request import Input

Folds = Annotated[int, Meta(ge=2, le=100, description="Folds of the cross-validation.")]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The base of every table of options in a job file."""


class Options(Settings, frozen=True, kw_only=True):
    """The options of a study."""

    models: Annotated[
        Annotated[list[str], Meta(min_length=1)] | None,
        Meta(description="The models to score. Default: all. module:function names one of your own."),
    ] = None
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1, description="Decides samples, folds and the models' draws.")] = 0
    repeats: Annotated[int, Meta(ge=1, le=100, description="Draw the folds so often, with the next seeds.")] = 1

    def check_inputs(self, inputs: Mapping[str, Input]) -> None:
        """Raise a UsageError if the job's inputs cannot serve the study. It is called before anything is ingested."""

"""The options of the hit study: the table `[options]` of its job file."""

from __future__ import annotations

from typing import Annotated

import msgspec
from msgspec import Meta

from tastemill.errors import UsageError, suggest
from tastemill.learn.options import Folds, Options
from tastemill.studies.hits.features import ALLOWED_FEATURES, DEFAULT_FEATURES

Fraction = Annotated[float, Meta(gt=0, lt=1)]


class HitOptions(Options, frozen=True):
    """The options of the hit study."""

    features: Annotated[list[str], Meta(min_length=1, description="The numeric columns to compare songs by.")] = (
        msgspec.field(default_factory=DEFAULT_FEATURES.copy)
    )
    prior: Annotated[
        Fraction, Meta(description="The fraction of songs like the catalogue's that you assume to be hits.")
    ] = 0.01
    top_share: Annotated[
        Fraction, Meta(description="The top fraction of the catalogue that gets a `prediction` of 1.")
    ] = 0.05
    folds: Folds = 5

    def __post_init__(self) -> None:
        for name in self.features:
            if name not in ALLOWED_FEATURES:
                raise UsageError(f"There is no feature {name!r}. {suggest(name, ALLOWED_FEATURES)}")
            if self.features.count(name) > 1:
                raise UsageError(f"The feature {name!r} is named twice.")

"""A run's manifest: where its fitted models lie in the lake, and what else `predict` needs to use them.

The *lake* is the folder of outputs. Each fitted model in it is the cached result of one function call, a *step*.

With the manifest, `predict` need not plan the training again to find the models. So a run's models stay usable even
if a later release trains differently.
"""

from __future__ import annotations

from typing import Annotated

import msgspec
from msgspec import Meta

from tastemill.lake import layout

# The folder of a cached step. The pattern keeps a lake from pointing at files outside it.
StepPath = Annotated[str, Meta(pattern=rf"^{layout.STEPS}/\w+/\w+$")]


class ManifestEntry(msgspec.Struct, frozen=True):
    """One model, as it was refitted on all the data."""

    estimators: list[StepPath]  # several where each was trained on a shard of the data; their outputs are averaged
    inverse_temperature: float  # calibrates their probabilities
    user_digest: str | None = None  # of a user's own estimator: the hash of its code and parameters


class Manifest(msgspec.Struct, frozen=True):
    """The contents of a run's `_models.json`."""

    classes: list[str]
    feature_names: list[str]
    features_version: int | str  # of the study's code that built the features
    preprocessor: StepPath | None  # shared by all models
    models: dict[str, ManifestEntry]

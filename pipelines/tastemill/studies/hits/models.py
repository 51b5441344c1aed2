"""The options and models of the hit study. Each model is a way to rank songs, inside the same `Likeness`."""

from __future__ import annotations

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from tastemill.errors import UsageError, suggest
from tastemill.ingest.kinds.songs import AUDIO
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.fitting import Estimator, fit_blocks
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import Model
from tastemill.learn.options import Folds, Options

SIX = ["acousticness", "danceability", "energy", "liveness", "loudness", "tempo"]
POSSIBLE = [*AUDIO, "duration_ms", "popularity"]
Share = Annotated[float, Meta(gt=0, lt=1)]


class HitOptions(Options, frozen=True):
    features: Annotated[list[str], Meta(min_length=1, description="The numbers that songs are compared by.")] = (
        msgspec.field(default_factory=SIX.copy)
    )
    prior: Annotated[Share, Meta(description="The share of hits among songs like the catalogue's.")] = 0.01
    top_share: Annotated[Share, Meta(description="The share of the catalogue that `prediction` marks.")] = 0.05
    folds: Folds = 5

    def __post_init__(self) -> None:
        for name in self.features:
            if name not in POSSIBLE or self.features.count(name) > 1:
                raise UsageError(f"{name!r} is no feature, or is named twice. {suggest(name, POSSIBLE)}")


def models(options: HitOptions) -> list[Model]:
    params = {"prior": options.prior, "top_share": options.top_share}
    return [
        Model(
            make.__name__,
            make,
            params,
            fit=fit_blocks,
            decode=marked,
            requires=None if make in (nearest_hit, best) else "catalogue",
        )
        for make in (single_feature, nearest_hit, density_ratio, positive_unlabelled, best)
    ]


def baseline(options: HitOptions) -> Model:
    return models(options)[0]


def user_model(options: HitOptions) -> Model:
    params = {"prior": options.prior, "top_share": options.top_share}
    return Model("user", _likeness, params, fit=fit_blocks, decode=marked, requires="catalogue")


def marked(output: Floats) -> tuple[Ints, Floats]:
    """Decodes (songs, 2): the score, and whether the song is marked."""
    return (output[:, 1] > 0).astype(np.int8), np.column_stack([1 - output[:, 0], output[:, 0]])


def single_feature(training: TrainingData, **params: float) -> Estimator:
    from tastemill.studies.hits.rankers import SingleFeature

    return _likeness(training, SingleFeature(), **params)


def nearest_hit(training: TrainingData, **params: float) -> Estimator:
    return _likeness(training, None, **params)


def density_ratio(training: TrainingData, **params: float) -> Estimator:
    from tastemill.studies.hits.rankers import DensityRatio

    return _likeness(training, DensityRatio(), **params)


def positive_unlabelled(training: TrainingData, **params: float) -> Estimator:
    from tastemill.studies.hits.rankers import SmoothClassifier

    return _likeness(training, SmoothClassifier(), **params)


def best(training: TrainingData, **params: float) -> Estimator:
    from tastemill.studies.hits.rankers import Committee

    has_catalogue = any((block.y == 0).any() for block in training.blocks)
    return _likeness(training, Committee(training.seed) if has_catalogue else None, **params)


def _likeness(_: TrainingData, ranker: Estimator | None, prior: float, top_share: float) -> Estimator:
    from tastemill.studies.hits.estimators import Likeness

    return Likeness(ranker, prior, top_share)

"""The options and models of the skip study."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tastemill.learn.fitting import Estimator, fit_blocks
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import Model
from tastemill.learn.options import Options, Settings
from tastemill.studies.skips.decoding import as_ruled, best_expected, likelier
from tastemill.studies.skips.sharding import ShardedModel

Positive = Annotated[int, Meta(ge=1, le=100_000)]
BYTES_PER_SESSION = 4000  # while LightGBM trains on it
DENSE_BYTES_PER_SESSION = 12_000  # while a user's estimator does


class Chained(Settings, frozen=True):
    """The defaults are the published settings."""

    leaves: Annotated[int, Meta(ge=2, le=100_000)] = 60
    rows_per_leaf: Positive = 400
    column_share: Annotated[float, Meta(gt=0, le=1)] = 0.75
    trees: Positive = 500
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.15
    rate_decay: Annotated[float, Meta(gt=0, le=1)] = 0.998
    patience: Positive = 60


class Incremental(Settings, frozen=True):
    epochs: Annotated[Positive | None, Meta(description="Default: one, or on small data up to 10.")] = None


class Best(Settings, frozen=True):
    trees: Annotated[Positive | None, Meta(description="At most. Default: 600 on small data, 120 on large.")] = None


class SkipOptions(Options, frozen=True):
    sessions_per_subset: Annotated[
        int, Meta(ge=100, description="The most sessions that one LightGBM model is trained on.")
    ] = 250_000
    subsets: Annotated[Positive | Literal["all"], Meta(description="The most subsets to train and average.")] = 8
    chained: Chained = Chained()
    incremental: Incremental = Incremental()
    best: Best = Best()


def models(options: SkipOptions) -> list[Model]:
    params = msgspec.structs.asdict
    return [
        Model("always_skip", always_skip, fit=fit_blocks, decode=as_ruled),
        Model("repeat_last", repeat_last, fit=fit_blocks, decode=as_ruled),
        ShardedModel(
            "chained", chained, params(options.chained), decode=likelier, **_sharding(options, BYTES_PER_SESSION)
        ),
        Model("incremental", incremental, params(options.incremental), fit=fit_blocks, decode=likelier),
        ShardedModel("best", best, params(options.best), decode=best_expected, **_sharding(options, BYTES_PER_SESSION)),
    ]


def _sharding(options: SkipOptions, bytes_per_session: int) -> dict[str, Any]:
    return {
        "fit": fit_blocks,
        "max_shard_size": options.sessions_per_subset,
        "max_shards": None if options.subsets == "all" else options.subsets,
        "memory": bytes_per_session * options.sessions_per_subset,
    }


def baseline(options: SkipOptions) -> Model:
    return next(model for model in models(options) if model.name == "repeat_last")


def user_model(options: SkipOptions) -> Model:
    """On the subsets that the LightGBM models get."""
    return ShardedModel("user", by_play, decode=likelier, **_sharding(options, DENSE_BYTES_PER_SESSION))


def by_play(_: TrainingData, estimator: Estimator) -> Estimator:
    from tastemill.studies.skips.per_play import ByPlay

    return ByPlay(estimator)


def always_skip(_: TrainingData) -> Estimator:
    from tastemill.studies.skips.baselines import Baseline

    return Baseline(repeat_last=False)


def repeat_last(_: TrainingData) -> Estimator:
    from tastemill.studies.skips.baselines import Baseline

    return Baseline(repeat_last=True)


def chained(_: TrainingData, **params: Any) -> Estimator:
    from tastemill.studies.skips import boosted

    return boosted.Chained(**params)


def incremental(_: TrainingData, epochs: int | None) -> Estimator:
    from tastemill.studies.skips.linear import Linear

    return Linear(epochs)


def best(_: TrainingData, trees: int | None) -> Estimator:
    from tastemill.studies.skips.boosted import Pooled

    return Pooled(trees)

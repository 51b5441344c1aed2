"""The models of the skip study.

Each `_make_` function imports its estimator itself, so that planning a job loads neither LightGBM nor scikit-learn.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from tastemill.learn.fitting import Estimator, fit_blocks
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import BEST, Model
from tastemill.learn.predictions import Decoder
from tastemill.studies.skips.decoding import decode_by_expected_score, decode_by_threshold, decode_rule
from tastemill.studies.skips.options import SkipOptions
from tastemill.studies.skips.sharding import ShardedModel

# The memory that a fit needs for each training session.
LIGHTGBM_BYTES_PER_SESSION = 4000
USER_ESTIMATOR_BYTES_PER_SESSION = 12_000  # it gets all features as one dense array


def _make_always_skip(_: TrainingData) -> Estimator:
    from tastemill.studies.skips.baselines import RuleBaseline

    return RuleBaseline(repeat_last=False)


def _make_repeat_last(_: TrainingData) -> Estimator:
    from tastemill.studies.skips.baselines import RuleBaseline

    return RuleBaseline(repeat_last=True)


def _make_chained(_: TrainingData, **params: Any) -> Estimator:
    from tastemill.studies.skips.chained import ChainedTrees

    return ChainedTrees(**params)


def _make_incremental(_: TrainingData, epochs: int | None) -> Estimator:
    from tastemill.studies.skips.linear import StreamedLogistic

    return StreamedLogistic(epochs)


def _make_best(_: TrainingData, trees: int | None) -> Estimator:
    from tastemill.studies.skips.pooled import PooledTrees

    return PooledTrees(trees)


def _make_per_play(_: TrainingData, estimator: Estimator) -> Estimator:
    from tastemill.studies.skips.per_play import PerPlayClassifier

    return PerPlayClassifier(estimator)


ALWAYS_SKIP = Model("always_skip", _make_always_skip, fit=fit_blocks, decode=decode_rule)
REPEAT_LAST = Model("repeat_last", _make_repeat_last, fit=fit_blocks, decode=decode_rule)


def built_in_models(options: SkipOptions) -> list[Model]:
    """Return the study's models, in the order in which their scores are shown."""
    chained = _sharded_model("chained", _make_chained, asdict(options.chained), options)
    incremental = Model(
        "incremental", _make_incremental, asdict(options.incremental), fit=fit_blocks, decode=decode_by_threshold
    )
    best = _sharded_model(BEST, _make_best, asdict(options.best), options, decode=decode_by_expected_score)
    return [ALWAYS_SKIP, REPEAT_LAST, chained, incremental, best]


def user_model(options: SkipOptions) -> Model:
    """Return the model that wraps a user's classifier. It is trained on the same shards as the LightGBM models."""
    return _sharded_model("user", _make_per_play, {}, options, bytes_per_session=USER_ESTIMATOR_BYTES_PER_SESSION)


def _sharded_model(
    name: str,
    make: Callable[..., Estimator],
    params: dict[str, Any],
    options: SkipOptions,
    *,
    decode: Decoder = decode_by_threshold,
    bytes_per_session: int = LIGHTGBM_BYTES_PER_SESSION,
) -> ShardedModel:
    """Describe a model that holds its training sessions in memory, so that large data must be cut into shards."""
    return ShardedModel(
        name,
        make,
        params,
        fit=fit_blocks,
        decode=decode,
        memory=bytes_per_session * options.sessions_per_subset,
        max_shard_size=options.sessions_per_subset,
        max_shards=None if options.subsets == "all" else options.subsets,
    )

"""A sweep: a step for each fold and value, so that a widened one fits only what is missing.

Each point is also scored on inner folds, and that alone decides which value speaks for the fold.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from tastemill.engine.keys import fingerprint
from tastemill.learn.examples import Block, Ints, concat_blocks
from tastemill.learn.fitting import Subset, held_out_outputs, refit, training_of
from tastemill.learn.model import Estimator, Model, TrainingData, one_blas_thread
from tastemill.learn.predictions import Predictions, annotated
from tastemill.learn.scores import Evaluation
from tastemill.learn.splits import CVDataset, Split, inner_splits

FOLDS_HELD = 3  # by a worker. Points are run fold by fold


class _Inner(NamedTuple):
    X: Any
    y: Ints
    X_check: Any
    y_check: Ints


class _Shared(NamedTuple):
    """The leading steps, fitted once for a fold and once for each of its inner folds, and what they give."""

    steps: list[tuple[str, Estimator]]
    X: Any
    y: Ints
    splits: list[Split]
    inner: list[_Inner]


def fit_point(model: Model, folded: CVDataset, fold: int, seed: int) -> pa.Table:
    assert model.sweep
    training = training_of(model, folded, None, fold, (0, 1), seed)
    pipeline = model.unfitted(training)
    from sklearn.base import clone

    with one_blas_thread():
        shared, own = _shared(model, pipeline, training, folded, fold), pipeline[model.sweep.shared :]
        if model.sweep.label_free:
            tuned, X = own[-1], own[:-1].fit_transform(shared.X)
            inner = [_Inner(X[train], shared.y[train], X[check], shared.y[check]) for train, check in shared.splits]
        else:
            tuned, X, inner = own, shared.X, shared.inner
        losses = [_loss(clone(tuned), split) for split in inner]
        tuned.fit(X, shared.y)
    pipeline.steps[: model.sweep.shared] = shared.steps
    outputs = held_out_outputs(model, pipeline, folded, fold)
    return annotated(outputs, value=model.params[model.sweep.param], inner_loss=sum(losses))


def choose_point(points: Sequence[Predictions]) -> Predictions:
    return min(points, key=lambda point: point.noted("inner_loss"))


def refit_chosen(
    model: Model, folded: CVDataset, scored: Evaluation, subset: Subset, seed: int, versions: dict[str, str]
) -> Estimator:
    """With the middle one of the values that the folds chose."""
    value = sorted(scored.chosen)[(len(scored.chosen) - 1) // 2]
    return refit(model.at(value), folded, None, None, subset, seed, versions)


def _loss(estimator: Estimator, split: _Inner) -> float:
    """The mistakes. Log loss would prefer a model that knows nothing to one that is too sure of itself."""
    return float((estimator.fit(split.X, split.y).predict(split.X_check) != split.y_check).sum())


_claiming = threading.Lock()


@lru_cache(FOLDS_HELD)
def _slot(key: str) -> Future[_Shared]:
    return Future()


def _shared(model: Model, pipeline: Estimator, training: TrainingData, folded: CVDataset, fold: int) -> _Shared:
    """The first point to ask does the work, and those on other threads wait for it."""
    assert model.sweep
    with _claiming:
        slot = _slot(fingerprint([model.at(None), folded.folds.folder.name, fold, training.seed]))
        first = not slot.running() and not slot.done() and slot.set_running_or_notify_cancel()
    if first:
        try:
            slot.set_result(
                _prepare(pipeline[: model.sweep.shared], concat_blocks(training.blocks), training.seed, model)
            )
        except BaseException as error:
            _slot.cache_clear()  # a retry must start afresh
            slot.set_exception(error)
    return slot.result()


def _prepare(leading: Estimator, examples: Block, seed: int, model: Model) -> _Shared:
    from sklearn.base import clone

    assert model.sweep
    X, y, splits, inner = examples.X, examples.y, inner_splits(examples, seed), []
    for train, check in [] if model.sweep.label_free else splits:
        fitted = clone(leading)
        inner.append(_Inner(fitted.fit_transform(X[train], y[train]), y[train], fitted.transform(X[check]), y[check]))
    transformed = leading.fit_transform(X, y)
    return _Shared(leading.steps, transformed, y, splits, inner)

"""A model that is swept over the values of one parameter, such as the number of hidden units.

A *point* is the fit of one value in one fold. Each is a cached step, so widening a sweep fits only the missing points.
A point is also scored on inner splits of the fold's training examples, and only that decides which value the fold uses.
The held-out scores of all values form a curve. The *shared steps* are the first stages of the model's Pipeline.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from tastemill.engine.keys import fingerprint
from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE, json_storage
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import concat_blocks
from tastemill.learn.experiment import Experiment, ModelSteps, decode_step
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import Fold, TrainingData
from tastemill.learn.model import Model
from tastemill.learn.persistence import model_storage
from tastemill.learn.predictions import Predictions, raw_outputs, with_fit_info
from tastemill.learn.scores import Curve, Evaluation
from tastemill.learn.splits import Split, inner_splits
from tastemill.learn.threads import one_blas_thread
from tastemill.studies.fans.instability import evaluate_linear, outputs_with_weights

CACHED_FOLDS = 3  # a worker keeps the fitted shared steps of this many folds. Points are run fold by fold


@dataclass(frozen=True, kw_only=True)
class SweptModel(Model):
    """A model whose estimator is a scikit-learn Pipeline, trained in memory."""

    param: str
    values: tuple[Any, ...]
    axis: str  # what the values count, for the figure
    shared_steps: int  # the leading steps of the pipeline, on which the parameter has no effect
    # Whether the steps between those and the classifier ignore the labels, so that inner splits need not refit them.
    unsupervised: bool = False
    linear: bool = False  # whether its `instability` is measured

    def at(self, value: Any) -> SweptModel:
        """Return the model with the parameter set to one value."""
        return replace(self, params={**self.params, self.param: value})

    def plan(self, experiment: Experiment) -> ModelSteps:
        """Plan a fit for each fold and value, the choice of a value in each fold, and a refit with their median."""
        by_value = []
        for value in self.values:
            by_value.append([self._plan_point(value, fold) for fold in experiment.folds])
        chosen: list[Step[Predictions]] = [
            step("choose_point", _choose_point, list(points_of_fold), stored_as=None)
            for points_of_fold in zip(*by_value, strict=True)
        ]
        chosen_values = step(
            "chosen_values", _chosen_values, chosen, stored_as=json_storage(list[Any]), label=self.name
        )

        arguments = (self, experiment.all_data, chosen_values)
        refit = step("refit_chosen", _refit_with_median, *arguments, stored_as=model_storage(), label=self.name)
        evaluations = [self._evaluate(experiment, predictions) for predictions in by_value]
        curve: Step[Curve] = step("curve", _curve, self, evaluations, chosen_values, stored_as=None)
        return ModelSteps(self, chosen, self._evaluate(experiment, chosen), [refit], curve=curve)

    def _plan_point(self, value: Any, fold: Step[Fold]) -> Step[Predictions]:
        label = f"{self.name} at {value}, {fold.label}"
        return decode_step(self, [step("fit_point", _fit_point, self.at(value), fold, stored_as=TABLE, label=label)])

    def _evaluate(self, experiment: Experiment, predictions: list[Step[Predictions]]) -> Step[Evaluation]:
        if self.linear:
            return evaluate_linear(experiment, self, predictions)
        return experiment.evaluate(self, predictions)


class _InnerSplit(NamedTuple):
    X_train: Any
    y_train: Ints
    X_validation: Any
    y_validation: Ints


class _Shared(NamedTuple):
    """What all values have in common in one fold: the pipeline's leading steps, fitted, and the data after them."""

    steps: list[tuple[str, Estimator]]
    X: Any
    y: Ints
    splits: list[Split]
    transformed_splits: list[_InnerSplit]  # each transformed by leading steps fitted on its own training part


def _fit_point(model: SweptModel, fold: Fold) -> pa.Table:
    """Fit one value in one fold. Return the held-out outputs, with the value and its errors on the inner splits."""
    training = fold.training()
    pipeline = model.unfitted(training)
    from sklearn.base import clone  # after `unfitted`, which does the first import of scikit-learn under a lock

    with one_blas_thread():
        shared = _shared_once(model, pipeline, training, fold)
        remaining_steps = pipeline[model.shared_steps :]
        if model.unsupervised:
            supervised = remaining_steps[-1]
            X = remaining_steps[:-1].fit_transform(shared.X)
            y = shared.y
            splits = [
                _InnerSplit(X[train], y[train], X[validation], y[validation]) for train, validation in shared.splits
            ]
        else:
            supervised = remaining_steps
            X = shared.X
            splits = shared.transformed_splits
        inner_errors = sum(_count_errors(clone(supervised), split) for split in splits)
        supervised.fit(X, shared.y)
    pipeline.steps[: model.shared_steps] = shared.steps

    outputs = outputs_with_weights(pipeline, fold) if model.linear else raw_outputs(pipeline, fold.held_out())
    return with_fit_info(outputs, value=model.params[model.param], inner_errors=inner_errors)


def _count_errors(estimator: Estimator, split: _InnerSplit) -> int:
    """Count wrong predictions. Log loss would prefer a model that knows nothing to one that is too sure of itself."""
    predicted = estimator.fit(split.X_train, split.y_train).predict(split.X_validation)
    return int((predicted != split.y_validation).sum())


def _choose_point(points: Sequence[Predictions]) -> Predictions:
    return min(points, key=lambda point: point.fit_info("inner_errors"))


def _chosen_values(chosen: Sequence[Predictions]) -> list[Any]:
    return [point.fit_info("value") for point in chosen]


def _refit_with_median(model: SweptModel, all_data: Fold, chosen_values: list[Any]) -> Estimator:
    """Refit on all the data, with the lower median of the values that the folds chose."""
    median = sorted(chosen_values)[(len(chosen_values) - 1) // 2]
    return model.at(median).fitted(all_data.training())


def _curve(model: SweptModel, evaluations: Sequence[Evaluation], chosen_values: list[Any]) -> Curve:
    points = [(value, evaluation.scores) for value, evaluation in zip(model.values, evaluations, strict=True)]
    return Curve(model.name, model.param, model.axis, points, chosen_values)


_CLAIM_LOCK = threading.Lock()


@lru_cache(CACHED_FOLDS)
def _future_for(key: str) -> Future[_Shared]:
    return Future()


def _shared_once(model: SweptModel, pipeline: Estimator, training: TrainingData, fold: Fold) -> _Shared:
    """Fit the shared steps once for each fold and worker. The first value to ask does it, and other threads wait."""
    # The name of the assignment's folder is a hash of the examples and their folds.
    key = fingerprint([model.at(None), fold.dataset.assignment.folder.name, fold.number, fold.seed])
    with _CLAIM_LOCK:
        future = _future_for(key)
        is_first = not future.running() and not future.done()
        if is_first:
            future.set_running_or_notify_cancel()
    if is_first:
        try:
            future.set_result(_fit_shared(model, pipeline[: model.shared_steps], training))
        except BaseException as error:
            _future_for.cache_clear()  # a retry must start afresh
            future.set_exception(error)
    return future.result()


def _fit_shared(model: SweptModel, leading_steps: Estimator, training: TrainingData) -> _Shared:
    from sklearn.base import clone

    fans = concat_blocks(training.blocks)
    X, y = fans.X, fans.y
    splits = inner_splits(fans, training.seed)
    transformed_splits = []
    if not model.unsupervised:
        for train, validation in splits:
            transformer = clone(leading_steps)
            X_train = transformer.fit_transform(X[train], y[train])
            transformed_splits.append(
                _InnerSplit(X_train, y[train], transformer.transform(X[validation]), y[validation])
            )
    transformed = leading_steps.fit_transform(X, y)
    return _Shared(leading_steps.steps, transformed, y, splits, transformed_splits)

"""Metrics. Each gives a value for every example, whose mean is the score, so that one bootstrap serves them all.

A metric that is not a plain mean, such as precision or the AUC, gives each example the score plus that example's
influence on it. The influences sum to zero, and resampling them approximates resampling the metric.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from tastemill.learn.arrays import Bools, Floats, Ints

MIN_PROBABILITY = 1e-15  # lower ones are clipped before a logarithm


class Outcome(NamedTuple):
    """The labels of some examples, and what a model predicted for them."""

    y: Ints  # (examples, ...): class indices, or -1 where there is no label
    prediction: Ints  # the same shape
    p: Floats  # (examples, ..., classes): probabilities


Metric = Callable[[Outcome], Floats]  # returns NaN where the metric is not defined
MetricT = TypeVar("MetricT", bound=Callable[..., Floats])


@dataclass(frozen=True)
class ForEachClass:
    """A metric that is computed once for each class. The class's name becomes the subset of the score."""

    metric: Callable[[Outcome, int], Floats]


def fraction(metric: MetricT) -> MetricT:
    """Mark a metric whose score lies between 0 and 1, even where its values for single examples do not."""
    vars(metric)["is_fraction"] = True
    return metric


def is_fraction(metric: Metric | ForEachClass) -> bool:
    """Tell whether a metric has that mark."""
    function = metric.metric if isinstance(metric, ForEachClass) else metric
    return getattr(function, "is_fraction", False)


@fraction
def accuracy(outcome: Outcome) -> Floats:
    """Score the fraction of right predictions."""
    return np.asarray(outcome.prediction == outcome.y, np.float64)


@fraction
def balanced_accuracy(outcome: Outcome) -> Floats:
    """Score the mean of the classes' recalls."""
    n_classes = outcome.p.shape[1]
    return np.asarray(np.mean([recall(outcome, label) for label in range(n_classes)], axis=0))


@fraction
def precision(outcome: Outcome, label: int) -> Floats:
    """Score the fraction of a class's predictions that are right. It is 0 if the class occurs but is not predicted."""
    predicted = outcome.prediction == label
    actual = outcome.y == label
    return _ratio_of_sums(predicted & actual, predicted if predicted.any() else actual)


@fraction
def recall(outcome: Outcome, label: int) -> Floats:
    """Score the fraction of a class's examples that are found."""
    predicted = outcome.prediction == label
    actual = outcome.y == label
    return _ratio_of_sums(predicted & actual, actual)


@fraction
def f1(outcome: Outcome, label: int) -> Floats:
    """Score the harmonic mean of a class's precision and recall."""
    predicted = outcome.prediction == label
    actual = outcome.y == label
    # F1 is the number of true positives over the mean of the predicted and the actual count.
    return _ratio_of_sums(predicted & actual, predicted / 2 + actual / 2)


def log_loss(outcome: Outcome) -> Floats:
    """Score the negative log of the true class's probability. An example with several labels gets their mean."""
    y = outcome.y
    of_true_class = np.take_along_axis(outcome.p, y[..., None], axis=-1)
    losses = -np.log(of_true_class.astype(np.float64).clip(MIN_PROBABILITY))
    has_label = y.reshape(len(y), -1) >= 0
    return np.asarray(losses.reshape(len(y), -1).mean(axis=1, where=has_label))


@fraction
def auc(outcome: Outcome) -> Floats:
    """Score the area under the ROC curve. With more than two classes, it is the mean over each against the rest."""
    n_classes = outcome.p.shape[1]
    labels = [1] if n_classes == 2 else range(n_classes)
    return np.asarray(np.mean([_binary_auc(outcome.y == label, outcome.p[:, label]) for label in labels], axis=0))


def _ratio_of_sums(numerator: Bools, denominator: Bools | Floats) -> Floats:
    """Return the ratio of two sums, plus each example's influence on it."""
    if not denominator.any():
        return np.full(len(denominator), np.nan)
    ratio = numerator.sum() / denominator.sum()
    return np.asarray(ratio + (numerator - ratio * denominator) / denominator.mean())


def _binary_auc(positive: Bools, scores: Floats) -> Floats:
    """Return the AUC plus each example's influence on it, after DeLong."""
    # An example's placement is the fraction of the other class that it is ranked correctly against.
    placement = np.full(len(scores), np.nan)
    if positive.all() or not positive.any():
        return placement
    placement[positive] = _fraction_below(scores[positive], scores[~positive])
    placement[~positive] = 1 - _fraction_below(scores[~positive], scores[positive])
    area = placement[positive].mean()
    class_fraction = np.where(positive, positive.mean(), 1 - positive.mean())
    return np.asarray(area + (placement - area) / class_fraction)


def _fraction_below(scores: Floats, others: Floats) -> Floats:
    """Return the fraction of `others` below each score. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))

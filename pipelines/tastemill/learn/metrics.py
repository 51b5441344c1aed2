"""Metrics. Each gives a value for every example, whose mean is the score, so that one bootstrap serves them all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tastemill.learn.examples import Bools, Floats, Ints

MIN_PROBABILITY = 1e-15


class Outcome(NamedTuple):
    y: Ints  # (examples, ...) class indices, -1 where there is no label
    prediction: Ints  # the same shape
    p: Floats  # (examples, ..., classes)


Metric = Callable[[Outcome], Floats]  # NaN where it is not defined


@dataclass(frozen=True)
class ForEachClass:
    """A metric of one class, whose name becomes the subset of its score."""

    metric: Callable[[Outcome, int], Floats]


def accuracy(outcome: Outcome) -> Floats:
    return np.asarray(outcome.prediction == outcome.y, np.float64)


def balanced_accuracy(outcome: Outcome) -> Floats:
    return np.asarray(np.mean([recall(outcome, label) for label in range(outcome.p.shape[1])], axis=0))


def precision(outcome: Outcome, label: int) -> Floats:
    """0 if the class is there, and never predicted."""
    predicted, true = outcome.prediction == label, outcome.y == label
    return _ratio(predicted & true, predicted if predicted.any() else true)


def recall(outcome: Outcome, label: int) -> Floats:
    return _ratio((outcome.prediction == label) & (outcome.y == label), outcome.y == label)


def f1(outcome: Outcome, label: int) -> Floats:
    predicted, true = outcome.prediction == label, outcome.y == label
    return _ratio(predicted & true, predicted / 2 + true / 2)


def _ratio(above: Bools, below: Bools | Floats) -> Floats:
    """The ratio of two sums, plus each example's influence on it."""
    if not below.any():
        return np.full(len(below), np.nan)
    ratio = above.sum() / below.sum()
    return np.asarray(ratio + (above - ratio * below) / below.mean())


def log_loss(outcome: Outcome) -> Floats:
    """An example with several labels gets their mean."""
    y, _, p = outcome
    losses = -np.log(np.take_along_axis(p, y[..., None], axis=-1).astype(np.float64).clip(MIN_PROBABILITY))
    return np.asarray(losses.reshape(len(y), -1).mean(axis=1, where=y.reshape(len(y), -1) >= 0))


def auc(outcome: Outcome) -> Floats:
    """The area under the ROC curve. With more than two classes, the mean over each against the rest."""
    y, _, p = outcome
    classes = range(p.shape[1] == 2, p.shape[1])
    return np.asarray(np.mean([_auc_influence(y == label, p[:, label]) for label in classes], axis=0))


def _auc_influence(positive: Bools, score: Floats) -> Floats:
    """The AUC plus each example's influence on it, after DeLong."""
    placement = np.full(len(score), np.nan)
    if positive.all() or not positive.any():
        return placement
    placement[positive] = _share_below(score[positive], score[~positive])
    placement[~positive] = 1 - _share_below(score[~positive], score[positive])
    area = placement[positive].mean()
    return np.asarray(area + (placement - area) / np.where(positive, positive.mean(), 1 - positive.mean()))


def _share_below(scores: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))

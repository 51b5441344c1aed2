"""Metrics. Each gives a value for every example, whose mean is the score, so that one bootstrap serves them all.

`y` is (examples,) class indices, and `p` is (examples, classes) probabilities.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tastemill.learn.examples import Bools, Floats, Ints

Metric = Callable[[Ints, Floats], Floats]
LEAST_PROBABILITY = 1e-15


def accuracy(y: Ints, p: Floats) -> Floats:
    return np.asarray(p.argmax(axis=1) == y, np.float64)


def log_loss(y: Ints, p: Floats) -> Floats:
    return np.asarray(-np.log(p[np.arange(len(y)), y].clip(LEAST_PROBABILITY)))


def auc(y: Ints, p: Floats) -> Floats:
    """The area under the ROC curve. With more than two classes, the mean over each against the rest."""
    classes = range(p.shape[1] == 2, p.shape[1])
    return np.asarray(np.mean([_auc_influence(y == label, p[:, label]) for label in classes], axis=0))


def _auc_influence(positive: Bools, score: Floats) -> Floats:
    """The AUC plus each example's influence on it, after DeLong."""
    placement = np.empty(len(score))
    placement[positive] = _share_below(score[positive], score[~positive])
    placement[~positive] = 1 - _share_below(score[~positive], score[positive])
    area = placement[positive].mean()
    return np.asarray(area + (placement - area) / np.where(positive, positive.mean(), 1 - positive.mean()))


def _share_below(scores: Floats, others: Floats) -> Floats:
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (2 * len(others))

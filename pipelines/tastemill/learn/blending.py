"""Blending the scores of several models, with weights learned from their predictions for inner folds."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from tastemill.learn.examples import Floats, Ints

# How strongly the members are drawn toward an equal say, in examples' worth of evidence. Few examples cannot
# tell good members from lucky ones.
PULL = 100


def blend_weights(scores: Floats, y: Ints, weights: Floats | None = None) -> Floats:
    """A weight of at least 0 for each member, so that the weighted sum is a logit.

    `scores` is (members, examples, classes).
    """
    centred = scores - scores.mean(axis=2, keepdims=True)
    spread = centred.std(axis=(1, 2)).clip(1e-9)
    standard, truth = centred / spread[:, None, None], np.eye(scores.shape[2])[y]
    share = (np.ones(len(y)) if weights is None else weights)[:, None]

    def loss(say: Floats) -> tuple[float, Floats]:
        log_p, apart = log_softmax(np.tensordot(say, standard, 1), axis=1), say - say.mean()
        slope = np.tensordot(standard, share * (np.exp(log_p) - truth), 2) + 2 * PULL * apart + 2 * say
        return (PULL * apart @ apart + say @ say - (share * truth * log_p).sum()) / len(y), slope / len(y)

    start = np.full(len(scores), 1 / len(scores))
    return np.asarray(minimize(loss, start, jac=True, bounds=[(1e-3, None)] * len(scores)).x / spread)


def per_class(margins: Floats) -> Floats:
    """A column for each class, also from a model of two classes that gives only one."""
    margins = margins.reshape(len(margins), -1)
    return np.hstack([-margins, margins]) / 2 if margins.shape[1] == 1 else margins

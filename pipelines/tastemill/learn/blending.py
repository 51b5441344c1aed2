"""Blending the scores of several classifiers, with weights that are learned from their predictions for inner folds.

Each classifier is a *member* of the blend. The inner folds are those of a cross-validation within the training data.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from tastemill.learn.arrays import Floats, Ints

# How strongly the weights are drawn toward being equal, in examples' worth of evidence. Few examples cannot tell good
# members from lucky ones.
SHRINKAGE = 100
MIN_WEIGHT = 1e-3


def blend_weights(scores: Floats, y: Ints, sample_weight: Floats | None = None) -> Floats:
    """Find a positive weight for each member, so that the weighted sum of their scores is a logit.

    `scores` is (members, examples, classes).
    """
    n_members, n_examples, n_classes = scores.shape
    centred = scores - scores.mean(axis=2, keepdims=True)
    scales = centred.std(axis=(1, 2)).clip(1e-9)
    standardised = centred / scales[:, None, None]
    one_hot = np.eye(n_classes)[y]
    if sample_weight is None:
        sample_weight = np.ones(n_examples)
    example_weights = sample_weight[:, None]

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        """Return the log loss, with penalties on unequal weights and on large ones, and its gradient."""
        log_p = log_softmax(np.tensordot(weights, standardised, 1), axis=1)
        from_mean = weights - weights.mean()
        log_likelihood = (example_weights * one_hot * log_p).sum()
        penalty = SHRINKAGE * from_mean @ from_mean + weights @ weights
        loss = penalty - log_likelihood
        errors = example_weights * (np.exp(log_p) - one_hot)
        gradient = np.tensordot(standardised, errors, 2) + 2 * SHRINKAGE * from_mean + 2 * weights
        return loss / n_examples, gradient / n_examples

    equal_weights = np.full(n_members, 1 / n_members)
    optimum = minimize(loss_and_gradient, equal_weights, jac=True, bounds=[(MIN_WEIGHT, None)] * n_members)
    return np.asarray(optimum.x / scales)


def class_margins(margins: Floats) -> Floats:
    """Give the output of `decision_function` a column for each class. For two classes it has only one."""
    margins = margins.reshape(len(margins), -1)
    if margins.shape[1] == 1:
        return np.hstack([-margins, margins]) / 2
    return margins

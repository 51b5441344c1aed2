"""The challenge's metric, and choosing the predictions that it is expected to reward most."""

from __future__ import annotations

import numpy as np

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.metrics import Outcome
from tastemill.studies.skips.sessions import HALF

STEPS = np.arange(1, HALF + 1)
SEQUENCES = (np.arange(1 << HALF)[:, None] >> np.arange(HALF) & 1).astype(np.int8)
LATER, EARLIER = np.tril_indices(HALF, -1)
DECODED_AT_ONCE = 4096


def mean_average_accuracy(outcome: Outcome) -> Floats:
    correct = outcome.prediction == outcome.y
    accuracy_so_far = correct.cumsum(axis=1) / STEPS
    return np.asarray((correct * accuracy_so_far).sum(axis=1) / (outcome.y >= 0).sum(axis=1))


def first_prediction_accuracy(outcome: Outcome) -> Floats:
    return np.asarray(outcome.prediction[:, 0] == outcome.y[:, 0], np.float64)


def likelier(p_skip: Floats) -> tuple[Ints, Floats]:
    """Decodes (sessions, 10) probabilities, each on its own."""
    return (p_skip > 0.5).astype(np.int8), _both(p_skip)


def as_ruled(output: Floats) -> tuple[Ints, Floats]:
    """Decodes a baseline's (sessions, 10, 2): its rule's prediction, and the probability of a skip."""
    return output[:, :, 0].astype(np.int8), _both(output[:, :, 1])


def best_expected(moments: Floats) -> tuple[Ints, Floats]:
    """Of all 1,024 sequences, the one with the highest expected average accuracy.

    With +1 for a skip and -1 for none, the metric is a quadratic form in predictions times outcomes, so its
    expectation needs only `moments`: (sessions, 55), each outcome's mean and then each pair's mean product,
    NaN past a session's end.
    """
    asked = ~np.isnan(moments[:, :HALF])
    share = asked / (4 * STEPS)
    own_weight = share * STEPS + share[:, ::-1].cumsum(axis=1)[:, ::-1]
    weighted = (np.nan_to_num(moments) * np.hstack([own_weight, share[:, LATER]])).astype(np.float32)
    signs = 2 * SEQUENCES.astype(np.float32) - 1
    terms = np.hstack([signs, signs[:, LATER] * signs[:, EARLIER]]).T
    chunks = np.array_split(weighted, len(weighted) // DECODED_AT_ONCE + 1)
    best = np.concatenate([(chunk @ terms).argmax(axis=1) for chunk in chunks])
    return SEQUENCES[best], _both((moments[:, :HALF] + 1) / 2)


def moments_of(p_skip: Floats, correlation: Floats) -> Floats:
    """For outcomes with these probabilities, whose errors are correlated as the 45 pairs' `correlation` says."""
    mean = 2 * p_skip - 1
    deviation = np.sqrt(1 - mean**2)
    products = mean[:, LATER] * mean[:, EARLIER] + correlation * deviation[:, LATER] * deviation[:, EARLIER]
    return np.hstack([mean, products])


def _both(p_skip: Floats) -> Floats:
    return np.stack([1 - p_skip, p_skip], axis=-1)

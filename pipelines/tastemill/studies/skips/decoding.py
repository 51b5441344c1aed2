"""Decoders, which turn the output of the skip study's estimators into predictions.

A *step* is the index of a play in the second half of its session, from 0 to 9. Each decoder returns the predictions as
(sessions, 10), with 1 for a skip, and the probabilities of "played" and "skipped" as (sessions, 10, 2).
"""

from __future__ import annotations

import numpy as np

from tastemill.learn.arrays import Floats, Ints
from tastemill.studies.skips.sessions import MAX_HALF_LENGTH, STEP_NUMBERS

# The 45 pairs of different steps.
LATER_STEP, EARLIER_STEP = np.tril_indices(MAX_HALF_LENGTH, -1)
# (1024, 10): every possible sequence of predictions. Row n holds the bits of n.
ALL_SEQUENCES = ((np.arange(2**MAX_HALF_LENGTH)[:, None] >> np.arange(MAX_HALF_LENGTH)) & 1).astype(np.int8)
MAX_SESSIONS_AT_ONCE = 4096  # bounds the (sessions, 1024) array of expected scores


def decode_by_threshold(p_skip: Floats) -> tuple[Ints, Floats]:
    """Predict the likelier outcome of each play on its own, from (sessions, 10) probabilities of a skip."""
    return (p_skip > 0.5).astype(np.int8), _class_probabilities(p_skip)


def decode_rule(output: Floats) -> tuple[Ints, Floats]:
    """Unpack a baseline's (sessions, 10, 2) output: the prediction of its rule, and the probability of a skip."""
    return output[:, :, 0].astype(np.int8), _class_probabilities(output[:, :, 1])


def decode_by_expected_score(moments: Floats) -> tuple[Ints, Floats]:
    """Predict for each session the sequence, of all 1,024, with the highest expected average accuracy.

    That metric is proportional to the sum of c[i] * c[j] / i over all steps j <= i, counted from 1, where c is 1 for a
    correct prediction and else 0. Write predictions and outcomes as signs, +1 for a skip and -1 for none. Then
    c = (1 + prediction * outcome) / 2, and the sum is a constant plus a term for each step and each pair of steps.
    Its expectation therefore needs only the (sessions, 55) `moments` of the outcomes: see `outcome_moments`.
    """
    means = moments[:, :MAX_HALF_LENGTH]
    step_exists = ~np.isnan(means)
    # A pair's weight depends only on its later step. A single step's weight adds up all products that it is in.
    weight_by_later_step = step_exists / (4 * STEP_NUMBERS)
    sum_from_step_on = weight_by_later_step[:, ::-1].cumsum(axis=1)[:, ::-1]
    step_weights = weight_by_later_step * STEP_NUMBERS + sum_from_step_on
    weights = np.hstack([step_weights, weight_by_later_step[:, LATER_STEP]])
    weighted_moments = (np.nan_to_num(moments) * weights).astype(np.float32)

    signs = 2 * ALL_SEQUENCES.astype(np.float32) - 1
    sequence_terms = np.hstack([signs, signs[:, LATER_STEP] * signs[:, EARLIER_STEP]]).T  # (55, 1024)
    batches = np.array_split(weighted_moments, len(moments) // MAX_SESSIONS_AT_ONCE + 1)
    best_sequence = np.concatenate([(batch @ sequence_terms).argmax(axis=1) for batch in batches])
    return ALL_SEQUENCES[best_sequence], _class_probabilities((means + 1) / 2)


def outcome_moments(p_skip: Floats, correlation: Floats) -> Floats:
    """Return the moments of the outcomes as signs: the mean of each step, and then the mean product of each pair.

    `p_skip` is (sessions, 10), with NaN past a session's end, and `correlation` is that of the errors of the 45 pairs
    of steps. The result is (sessions, 55), with NaN wherever a step is past the end.
    """
    mean = 2 * p_skip - 1
    deviation = np.sqrt(1 - mean**2)
    covariance = correlation * deviation[:, LATER_STEP] * deviation[:, EARLIER_STEP]
    mean_product = mean[:, LATER_STEP] * mean[:, EARLIER_STEP] + covariance
    return np.hstack([mean, mean_product])


def _class_probabilities(p_skip: Floats) -> Floats:
    return np.stack([1 - p_skip, p_skip], axis=-1)

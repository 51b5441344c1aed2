"""The estimator of `always_skip` and `repeat_last`: fixed rules that any model of skips must beat.

They predict the skips in the second half of a listening session. The *known plays* are those of its first half.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.examples import NO_LABEL
from tastemill.learn.fold import TrainingData
from tastemill.studies.skips.sessions import MAX_HALF_LENGTH, Sessions, values_at

MAX_BLOCKS = 8  # of training sessions to read, which is enough to estimate the twenty skip rates


@dataclass
class RuleBaseline:
    """Predicts the same for a whole second half: a skip, or with `repeat_last` what happened at the last known play.

    Its probability is how often a skip followed the same prediction in training, at the same place in the second half.
    """

    repeat_last: bool

    def fit_blocks(self, training: TrainingData) -> Self:
        """Learn the (2, 10) skip rates, by the rule's prediction and the place in the second half."""
        # Laplace smoothing: each rate starts from one skip in two plays.
        skips = np.ones((2, MAX_HALF_LENGTH))
        plays = np.full((2, MAX_HALF_LENGTH), 2)
        stride = math.ceil(len(training.blocks) / MAX_BLOCKS)
        for block in training.blocks[::stride]:
            prediction = self._apply_rule(block.X)
            np.add.at(skips, prediction, block.y == 1)
            np.add.at(plays, prediction, block.y != NO_LABEL)
        self.rates_ = skips / plays
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        """Return (sessions, 10, 2): the rule's prediction, and the probability of a skip."""
        prediction = self._apply_rule(sessions)
        p_skip = self.rates_[prediction]
        prediction_by_play = np.broadcast_to(prediction[:, None], p_skip.shape)
        return np.stack([prediction_by_play, p_skip], axis=-1).astype(np.float32)

    def _apply_rule(self, sessions: Sessions) -> Ints:
        last_skip = values_at(sessions.column("skip_2"), sessions.n_known - 1)
        return last_skip if self.repeat_last else np.ones_like(last_skip)

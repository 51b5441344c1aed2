"""Rules that any model must beat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.fold import TrainingData
from tastemill.studies.skips.sessions import BEHAVIOUR, HALF, Sessions

ENOUGH_BLOCKS = 8  # to estimate twenty rates


@dataclass
class Baseline:
    """Always skip, or repeat the last skip. Its probability is how often a skip followed that call in training."""

    repeat_last: bool

    def fit_blocks(self, training: TrainingData) -> Self:
        skips, plays = np.ones((2, HALF)), np.full((2, HALF), 2)
        for block in training.blocks[:: -(-len(training.blocks) // ENOUGH_BLOCKS)]:
            np.add.at(skips, self._call(block.X), block.y == 1)
            np.add.at(plays, self._call(block.X), block.y >= 0)
        self.rates_ = skips / plays
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        call = self._call(sessions)
        return np.stack(np.broadcast_arrays(call[:, None], self.rates_[call]), axis=-1).astype(np.float32)

    def _call(self, sessions: Sessions) -> Ints:
        last = sessions.last()[:, BEHAVIOUR.index("skip_2")]
        return last if self.repeat_last else np.ones_like(last)

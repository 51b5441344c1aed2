"""Any classifier as a model of skips: it gets a row of features for each play to predict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from tastemill.learn.arrays import Floats
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.sessions import Sessions, by_step, chunks


def play_features(sessions: Sessions) -> Floats:
    """Those of `best`, with 0 for what is not known, since many estimators refuse NaN."""
    return np.nan_to_num(np.vstack([strong_features(sessions[rows])[1].T for rows in chunks(len(sessions))]))


@dataclass
class ByPlay:
    estimator: Estimator

    def fit_blocks(self, training: TrainingData) -> Self:
        rows, labels = zip(
            *((play_features(block.X), block.y[block.X.asked]) for block in training.blocks), strict=True
        )
        self.estimator.fit(np.vstack(rows), np.concatenate(labels))
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        return by_step(sessions, self.estimator.predict_proba(play_features(sessions))[:, 1])

"""The estimator that lets a user's ordinary classifier predict skips, one play at a time.

The skip study predicts, for each play in the second half of a listening session, whether its track is skipped. Its own
estimators take whole sessions, with up to ten labels each, where an ordinary classifier needs a row for each label.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from tastemill.learn.arrays import Floats
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.sessions import Sessions, arrange_by_step, chunks


@dataclass
class PerPlayClassifier:
    """Wraps a classifier, which gets a row of the model `best`'s features for each play of a second half."""

    estimator: Estimator

    def fit_blocks(self, training: TrainingData) -> Self:
        """Fit the classifier on the plays of all training sessions at once."""
        features = []
        labels = []
        for block in training.blocks:
            features.append(_feature_rows(block.X))
            labels.append(block.y[block.X.is_target])
        self.estimator.fit(np.vstack(features), np.concatenate(labels))
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        """Return the probability of a skip as (sessions, 10), with NaN past a session's end."""
        p_skip = self.estimator.predict_proba(_feature_rows(sessions))[:, 1]
        return arrange_by_step(sessions, p_skip)


def _feature_rows(sessions: Sessions) -> Floats:
    """Return (plays, features), with 0 for what is not known, since many estimators refuse NaN."""
    by_chunk = [strong_features(sessions[rows]).columns.T for rows in chunks(len(sessions))]
    return np.nan_to_num(np.vstack(by_chunk))

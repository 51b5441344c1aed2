"""The estimator of `incremental`: logistic regression by SGD, streamed through every block of sessions.

It has a row for each *target*, a play of a second half. A target's *step* is its index in that half, from 0 to 9.
The *known plays* are the first half. The *strong features* are those that the study's best model also uses.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import SGDClassifier

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.examples import NO_LABEL
from tastemill.learn.fitting import partial_fit_batches
from tastemill.learn.fold import TrainingData
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.sessions import CATEGORIES, Sessions, arrange_by_step, chunks

SESSIONS_FOR_ONE_EPOCH = 50_000  # smaller data gets as many epochs as it takes to see this many sessions
MAX_DEFAULT_EPOCHS = 10
TYPICAL_TARGETS_PER_SESSION = 8
LEARNING_RATE_SCALE = 0.15  # divided by the square root of the number of updates
MAX_LEARNING_RATE = 1e-3
L2_PENALTY = 0.1  # divided by the number of sessions

SCALING_SESSIONS = 10_000  # the sample from which the features' means and deviations are taken
MIN_DEVIATION = 1e-4  # a feature that varies no more than this is ignored
MAX_Z_SCORE = 5

# What the latest plays say about a target fades with its step. A linear model needs that as an explicit interaction.
FADING_FEATURES = ["last_skip_2", "last_not_skipped", "last_haste", "skip_rate_0.6"]


@dataclass
class StreamedLogistic:
    """Logistic regression on the standardised strong features, with some interactions and indicators added."""

    epochs: int | None  # None: chosen by the number of sessions

    def fit_blocks(self, training: TrainingData) -> Self:
        """Learn the scaling from the first block, and then the weights from all blocks."""
        self._fit_scaling(training.blocks[0].X[:SCALING_SESSIONS])

        epochs = self.epochs
        if epochs is None:
            epochs = min(math.ceil(SESSIONS_FOR_ONE_EPOCH / training.size), MAX_DEFAULT_EPOCHS)
        # The more updates, the lower the rate can be, which leaves less noise in the weights.
        n_updates = TYPICAL_TARGETS_PER_SESSION * training.size * epochs
        rate = min(LEARNING_RATE_SCALE / np.sqrt(n_updates), MAX_LEARNING_RATE)
        learner = SGDClassifier(
            "log_loss",
            alpha=L2_PENALTY / training.size,
            learning_rate="constant",
            eta0=rate,
            random_state=training.seed,
        )
        learner = partial_fit_batches(learner, self._batches(training, epochs), training)
        self.weights_ = learner.coef_[0]
        self.intercept_ = float(learner.intercept_[0])
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        """Return the probability of a skip as (sessions, 10), with NaN past a session's end."""
        scores = []
        for rows in chunks(len(sessions)):
            # Not `@`, since BLAS rounds a row differently according to its place in the batch.
            scores.append(np.einsum("rf,f->r", self._standardised_features(sessions[rows]), self.weights_))
        log_odds = np.concatenate(scores) + self.intercept_
        return arrange_by_step(sessions, expit(log_odds))

    def _fit_scaling(self, sessions: Sessions) -> None:
        """Learn each feature's mean and inverse deviation from the values that are present."""
        features = _linear_features(sessions)
        is_present = np.isfinite(features)
        n_present = is_present.sum(axis=0).clip(min=1)
        total = np.where(is_present, features, 0).sum(axis=0, dtype=np.float64)
        self.mean_ = (total / n_present).astype(np.float32)
        squared_total = np.where(is_present, (features - self.mean_) ** 2, 0).sum(axis=0)
        deviation = np.sqrt(squared_total / n_present)
        zeros = np.zeros(len(deviation), np.float32)
        self.inverse_deviation_ = np.divide(1, deviation, out=zeros, where=deviation > MIN_DEVIATION)

    def _batches(self, training: TrainingData, epochs: int) -> Iterator[tuple[Floats, Ints]]:
        for block in training.epochs(epochs):
            for rows in chunks(len(block)):
                labels = block.y[rows]
                yield self._standardised_features(block.X[rows]), labels[labels != NO_LABEL]

    def _standardised_features(self, sessions: Sessions) -> Floats:
        """Return clipped z-scores, in which a missing value counts as the mean."""
        features = _linear_features(sessions)
        features -= self.mean_
        features *= self.inverse_deviation_
        features[np.isnan(features)] = 0
        return features.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=features)


def _linear_features(sessions: Sessions) -> Floats:
    """Return (targets, features): the strong features, and what trees would derive from them by themselves."""
    names, columns = strong_features(sessions)
    feature = dict(zip(names, columns, strict=True))
    recency = 1 / (1 + feature["step"])
    is_last_play = feature["remaining"] == 0

    derived = [recency, is_last_play]
    derived += [recency * feature[name] for name in FADING_FEATURES]
    # Indicators for a track that is played again at once, or after just one other.
    for name in names:
        if name.startswith(("back_", "forward_")):
            derived += [feature[name] == 1, feature[name] == 2]
    # One-hot categories of the last known play. Its context lasts, but why it started and ended fades.
    for name, categories in CATEGORIES.items():
        for code in range(len(categories)):
            indicator = feature[f"last_{name}"] == code
            derived.append(indicator if name == "context_type" else recency * indicator)
    return np.ascontiguousarray(np.vstack([columns, *derived], dtype=np.float32).T)

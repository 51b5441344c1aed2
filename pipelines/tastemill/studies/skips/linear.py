"""Logistic regression by SGD, streamed through every block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import SGDClassifier

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.fitting import partial_fit_batches
from tastemill.learn.fold import TrainingData
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.sessions import BEHAVIOUR, CATEGORIES, Sessions, by_step, chunks

ENOUGH_SESSIONS = 50_000  # fewer are gone through several times
MAX_EPOCHS = 10
SCALING_SESSIONS = 10_000
SCALED_LIMIT = 5
# How far a recent skip says anything fades with the step, which a linear model must be told.
FADING = ["last_skip_2", "last_not_skipped", "last_haste", "skip_rate_0.6"]


@dataclass
class Linear:
    epochs: int | None

    def fit_blocks(self, training: TrainingData) -> Self:
        sample = _features(training.blocks[0].X[:SCALING_SESSIONS])
        known = np.isfinite(sample)
        count = known.sum(axis=0).clip(1)
        self.centre_ = (np.where(known, sample, 0).sum(axis=0, dtype=np.float64) / count).astype(np.float32)
        deviation = np.sqrt(np.where(known, (sample - self.centre_) ** 2, 0).sum(axis=0) / count)
        self.scale_ = np.divide(1, deviation, out=np.zeros(len(count), np.float32), where=deviation > 1e-4)

        epochs = self.epochs or min(-(-ENOUGH_SESSIONS // training.size), MAX_EPOCHS)
        # Small steps add up over many rows, and then leave less noise in the weights.
        rate = min(0.15 / np.sqrt(8 * training.size * epochs), 1e-3)
        learner = SGDClassifier("log_loss", alpha=0.1 / training.size, learning_rate="constant", eta0=rate)
        learner = partial_fit_batches(
            learner.set_params(random_state=training.seed), self._batches(training, epochs), training
        )
        self.weights_, self.intercept_ = learner.coef_[0], float(learner.intercept_[0])
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        # Row by row, since BLAS would round a row according to its place in the batch.
        scores = [np.einsum("rf,f->r", self._scaled(sessions[rows]), self.weights_) for rows in chunks(len(sessions))]
        return by_step(sessions, expit(np.concatenate(scores) + self.intercept_))

    def _batches(self, training: TrainingData, epochs: int) -> Iterator[tuple[Floats, Ints]]:
        for block in training.epochs(epochs):
            for rows in chunks(len(block)):
                yield self._scaled(block.X[rows]), block.y[rows][block.y[rows] >= 0]

    def _scaled(self, sessions: Sessions) -> Floats:
        """A missing value stands at the mean."""
        features = _features(sessions)
        features -= self.centre_
        features *= self.scale_
        features[np.isnan(features)] = 0
        return features.clip(-SCALED_LIMIT, SCALED_LIMIT, out=features)


def _features(sessions: Sessions) -> Floats:
    names, columns = strong_features(sessions)
    column = dict(zip(names, columns, strict=True))
    nearness = 1 / (1 + column["step"])
    more = [nearness, column["remaining"] == 0]
    more += [nearness * column[name] for name in FADING]
    more += [
        column[name] == distance for name in names if name.startswith(("back_", "forward_")) for distance in (1, 2)
    ]
    for name in BEHAVIOUR[-len(CATEGORIES) :]:
        weight = 1 if name == "context_type" else nearness
        more += [weight * (column[f"last_{name}"] == code) for code in range(len(CATEGORIES[name]))]
    return np.ascontiguousarray(np.vstack([columns, *more], dtype=np.float32).T)

"""The estimator of `chained`: the published solution to the skip challenge, a chain of LightGBM models.

A *step* is the index of a play in the second half of its session, from 0 to 9. Features are computed for one chunk of
sessions at a time and go straight into LightGBM's bins, so they are never all in memory.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from tastemill.learn.arrays import Floats
from tastemill.learn.boosting import LazyChunk, binned_dataset, boost
from tastemill.learn.examples import NO_LABEL, Block
from tastemill.learn.fold import TrainingData
from tastemill.learn.openmp import lightgbm
from tastemill.studies.skips.early_stopping import MAX_SMALL_DATA_SESSIONS, split_for_early_stopping
from tastemill.studies.skips.published_features import published_features
from tastemill.studies.skips.sessions import MAX_HALF_LENGTH, Sessions, chunks


@dataclass
class ChainedTrees:
    """A model for each step, which also gets the probabilities of the earlier steps.

    The fields are the job's `[options.chained]`.
    """

    leaves: int
    rows_per_leaf: int
    column_share: float
    trees: int
    rate: float
    rate_decay: float
    patience: int

    def fit_blocks(self, training: TrainingData) -> Self:
        """Train the models one after another, up to the last step that any training session reaches."""
        params = {
            "num_leaves": self.leaves,
            "min_data_in_leaf": self.rows_per_leaf,
            "metric": "binary_error",
            "feature_fraction": self.column_share,
            "learning_rate": self.rate,
            "seed": training.seed,
        }
        decay = lightgbm.reset_parameter(learning_rate=lambda tree: self.rate * self.rate_decay**tree)
        train_chunks, validation_chunks = split_for_early_stopping(training)
        train_chains = [_Chain.start(chunk.X) for chunk in train_chunks]
        validation_chains = [_Chain.start(chunk.X) for chunk in validation_chunks]

        self.models_: list[str] = []  # in LightGBM's text format
        for step in range(MAX_HALF_LENGTH):
            train_rows = _rows_at_step(train_chunks, train_chains, step)
            validation_rows = _rows_at_step(validation_chunks, validation_chains, step)
            train = binned_dataset(train_rows, params)
            if train is None:
                break
            validation = binned_dataset(validation_rows, params, reference=train)
            booster = boost(params, train, self.trees, validation, self.patience, callbacks=[decay])
            if training.size <= MAX_SMALL_DATA_SESSIONS:
                everything = binned_dataset(train_rows + validation_rows, params)
                booster = boost(params, everything, booster.current_iteration(), callbacks=[decay])
            self.models_.append(booster.model_to_string())
            for chain in train_chains + validation_chains:
                chain.predict_step(booster, step)
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        """Return the probability of a skip as (sessions, 10).

        A step that no training session reached has no model, and gets the probability of the last step that has one.
        """
        chain = _Chain.start(sessions)
        for step, model_text in enumerate(self.models_):
            booster = lightgbm.Booster(model_str=model_text)
            for rows in chunks(len(sessions)):
                chain.view(rows).predict_step(booster, step)
        last_step = len(self.models_) - 1
        chain.p_skip[:, last_step + 1 :] = chain.p_skip[:, [last_step]]
        return chain.p_skip


@dataclass(frozen=True)
class _Chain:
    """Some sessions, with the probabilities that the chained models have given them so far."""

    sessions: Sessions
    p_skip: Floats  # (sessions, 10): NaN until a step is predicted, and past a session's end

    @classmethod
    def start(cls, sessions: Sessions) -> _Chain:
        """Begin with no step predicted."""
        return cls(sessions, np.full((len(sessions), MAX_HALF_LENGTH), np.nan, np.float32))

    def view(self, rows: slice) -> _Chain:
        """Select some sessions. What is predicted for them is written to this chain too."""
        return _Chain(self.sessions[rows], self.p_skip[rows])

    def features(self, step: int) -> Floats:
        """Return the published features and the earlier probabilities, for the sessions that reach a step."""
        reaching = np.flatnonzero(self.sessions.is_target[:, step])
        published = published_features(self.sessions[reaching], slice(step, step + 1))[:, 0]
        return np.hstack([published, self.p_skip[reaching, :step]])

    def predict_step(self, booster: lightgbm.Booster, step: int) -> None:
        """Fill in the probabilities of a step. Those of all earlier steps must be there."""
        reaches_step = self.sessions.is_target[:, step]
        if reaches_step.any():
            self.p_skip[reaches_step, step] = booster.predict(self.features(step), num_threads=1)


def _rows_at_step(labelled_chunks: list[Block], chains: list[_Chain], step: int) -> list[LazyChunk]:
    """Return the training rows for one step's model. There is a chain for each chunk."""
    rows = []
    for chunk, chain in zip(labelled_chunks, chains, strict=True):
        labels = chunk.y[:, step]
        rows.append(LazyChunk(partial(chain.features, step), labels[labels != NO_LABEL]))
    return rows

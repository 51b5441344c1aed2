"""The estimator of `best`: one LightGBM model for all plays of the second half of a session.

A *target* is such a play, and its *step* is its index in that half, from 0 to 9. The *known plays* are the first half.
The *strong features* are the set in features.py. They are computed for one chunk of sessions at a time and go straight
into LightGBM's bins, so they are never all in memory.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from tastemill.learn.arrays import Bools, Floats
from tastemill.learn.boosting import LazyChunk, binned_dataset, boost
from tastemill.learn.examples import NO_LABEL, Block
from tastemill.learn.fold import TrainingData
from tastemill.learn.openmp import lightgbm
from tastemill.studies.skips.decoding import EARLIER_STEP, LATER_STEP, outcome_moments
from tastemill.studies.skips.early_stopping import MAX_SMALL_DATA_SESSIONS, split_for_early_stopping
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.sessions import (
    MAX_HALF_LENGTH,
    MISSING,
    STEP_NUMBERS,
    Sessions,
    arrange_by_step,
    chunks,
    values_at,
)

MAX_SPLIT_SHIFT = 3  # on small data, each session is reused with 1, 2, ... up to this many fewer known plays
FULLY_KEPT_STEPS = 2  # subsampling keeps every target of this many first steps
P_SKIP_BOUNDS = (0.01, 0.99)  # so that no standardised error is huge


@dataclass(frozen=True)
class _BoostingSettings:
    """The settings that depend on the size of the data."""

    leaves: int
    learning_rate: float
    default_trees: int
    patience: int


SMALL_DATA = _BoostingSettings(leaves=15, learning_rate=0.08, default_trees=600, patience=30)
LARGE_DATA = _BoostingSettings(leaves=31, learning_rate=0.15, default_trees=120, patience=10)


@dataclass
class PooledTrees:
    """Boosted trees on the strong features of the targets of all steps, and the correlation of their errors."""

    trees: int | None  # at most. None: chosen by the number of sessions

    def fit_blocks(self, training: TrainingData) -> Self:
        """Train with early stopping, and measure on the validation sessions how the errors correlate."""
        is_small = training.size <= MAX_SMALL_DATA_SESSIONS
        settings = SMALL_DATA if is_small else LARGE_DATA
        max_trees = settings.default_trees if self.trees is None else self.trees
        params = {
            "max_bin": 31,
            "feature_fraction": 0.4,
            "lambda_l2": 20,
            "min_data_in_leaf": 100,
            "num_leaves": settings.leaves,
            "learning_rate": settings.learning_rate,
            "seed": training.seed,
        }
        train_chunks, validation_chunks = split_for_early_stopping(training)
        train_rows = _training_rows(train_chunks, is_small)
        validation_rows = _training_rows(validation_chunks, is_small)

        train = binned_dataset(train_rows, params)
        validation = binned_dataset(validation_rows, params, reference=train)
        booster = boost(params, train, max_trees, validation, settings.patience)
        self.correlation_ = _error_correlation(booster, validation_chunks or train_chunks)
        if is_small:
            everything = binned_dataset(train_rows + validation_rows, params)
            booster = boost(params, everything, booster.current_iteration())
        self.model_: str = booster.model_to_string()
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        """Return the (sessions, 55) moments of the outcomes, from which `decode_by_expected_score` predicts.

        They are the mean of each step and the mean product of each pair of steps, with +1 for a skip and -1 for none.
        """
        booster = lightgbm.Booster(model_str=self.model_)
        return outcome_moments(_predict_p_skip(booster, sessions), self.correlation_)


def _training_rows(labelled_chunks: list[Block], is_small: bool) -> list[LazyChunk]:
    """Return weighted rows for the chunks' targets. Large data is subsampled, and small data is augmented."""
    if not is_small:
        return [_weighted_rows(chunk, subsample=True) for chunk in labelled_chunks]
    rows = []
    for chunk in labelled_chunks:
        rows.append(_weighted_rows(chunk, subsample=False))
        for shift in range(1, MAX_SPLIT_SHIFT + 1):
            rows.append(_weighted_rows(_split_earlier(chunk, shift), subsample=True))
    return rows


def _weighted_rows(chunk: Block, subsample: bool) -> LazyChunk:
    """Return a row for each target. The nth of a session weighs 1 / n, since early ones count more in the metric.

    With `subsample`, fewer of the late targets are kept, and their weight is raised to make up for that.
    """
    is_target = chunk.y != NO_LABEL
    keep_probability = np.minimum(FULLY_KEPT_STEPS / STEP_NUMBERS, 1) if subsample else np.ones(MAX_HALF_LENGTH)
    draws = np.random.default_rng(seed=len(chunk)).random(is_target.shape)
    is_kept = is_target & (draws < keep_probability)
    step_weights = 1 / (STEP_NUMBERS * keep_probability)
    weights = np.broadcast_to(step_weights, is_target.shape)[is_kept].astype(np.float32)
    return LazyChunk(partial(_feature_rows, chunk.X, is_kept[is_target]), chunk.y[is_kept], weights)


def _split_earlier(chunk: Block, shift: int) -> Block:
    """Make further examples from the same sessions, by turning their last `shift` known plays into targets.

    Sessions that would be left with fewer than two known plays are dropped, and so are targets after the tenth.
    """
    chunk = chunk.take(np.flatnonzero(chunk.X.n_known - shift >= 2))
    sessions: Sessions = replace(chunk.X, n_known=chunk.X.n_known - shift)
    new_labels = values_at(sessions.column("skip_2"), sessions.target_positions[:, :shift])
    labels = np.hstack([new_labels, chunk.y])[:, :MAX_HALF_LENGTH]
    still_known = np.where(sessions.is_known[:, :, None], sessions.behaviour, MISSING)
    return replace(chunk, X=replace(sessions, behaviour=still_known), y=labels)


def _feature_rows(sessions: Sessions, targets: Bools | slice = slice(None)) -> Floats:
    """Return (targets, features), for all targets or some."""
    return np.ascontiguousarray(strong_features(sessions).columns.T[targets])


def _predict_p_skip(booster: lightgbm.Booster, sessions: Sessions) -> Floats:
    """Return the probability of a skip as (sessions, 10), with NaN past a session's end."""
    by_chunk = [booster.predict(_feature_rows(sessions[rows]), num_threads=1) for rows in chunks(len(sessions))]
    return arrange_by_step(sessions, np.concatenate(by_chunk))


def _error_correlation(booster: lightgbm.Booster, labelled_chunks: list[Block]) -> Floats:
    """Return for each of the 45 pairs of steps the mean product of their standardised errors."""
    labels = np.concatenate([chunk.y for chunk in labelled_chunks])
    p_skip = np.concatenate([_predict_p_skip(booster, chunk.X) for chunk in labelled_chunks]).clip(*P_SKIP_BOUNDS)
    errors = (labels - p_skip) / np.sqrt(p_skip * (1 - p_skip))  # NaN past a session's end
    products = errors[:, LATER_STEP] * errors[:, EARLIER_STEP]
    n_sessions = (~np.isnan(products)).sum(axis=0).clip(min=1)
    return np.asarray(np.nansum(products, axis=0) / n_sessions, np.float32)

"""The LightGBM models. Their features are computed chunk by chunk, straight into LightGBM's bins."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from tastemill.learn.arrays import Bools, Floats
from tastemill.learn.boosting import LazyChunk, binned_dataset, boost
from tastemill.learn.examples import Block
from tastemill.learn.fold import TrainingData
from tastemill.learn.openmp import lightgbm
from tastemill.learn.sampling import hashed_folds
from tastemill.studies.skips.decoding import EARLIER, LATER, STEPS, moments_of
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.published_features import published_features
from tastemill.studies.skips.sessions import HALF, MISSING, Sessions, by_step, chunks

VALIDATION_SHARES = 8  # one of them decides when to stop
SMALL_SESSIONS = 20_000  # up to which the sessions that decided when to stop are worth a second training
EARLIER_CUTS = 3
WHOLE_STEPS = 2


@dataclass
class Chained:
    """One model for each step into the second half, which is also fed the probabilities of the earlier steps."""

    leaves: int
    rows_per_leaf: int
    column_share: float
    trees: int
    rate: float
    rate_decay: float
    patience: int

    def fit_blocks(self, training: TrainingData) -> Self:
        params = {"num_leaves": self.leaves, "min_data_in_leaf": self.rows_per_leaf, "metric": "binary_error"}
        params |= {"feature_fraction": self.column_share, "learning_rate": self.rate, "seed": training.seed}
        decay = lightgbm.reset_parameter(learning_rate=lambda tree: self.rate * self.rate_decay**tree)
        shares = [[(chunk, _no_answers(chunk.X)) for chunk in share] for share in _split(training)]
        self.models_: list[str] = []
        for step in range(HALF):
            fitting, checking = (
                [
                    LazyChunk(partial(_step_features, chunk.X, p, step), chunk.y[chunk.y[:, step] >= 0, step])
                    for chunk, p in share
                ]
                for share in shares
            )
            if not any(len(rows.labels) for rows in fitting):
                break
            train = binned_dataset(fitting, params)
            booster = boost(params, train, self.trees, binned_dataset(checking, params, train), self.patience, [decay])
            if training.size <= SMALL_SESSIONS:
                booster = boost(
                    params, binned_dataset(fitting + checking, params), booster.current_iteration(), callbacks=[decay]
                )
            self.models_.append(booster.model_to_string())
            for chunk, p in (item for share in shares for item in share):
                _answer(booster, chunk.X, p, step)
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        """A step that no training session reached keeps the answer of the last that one did."""
        p = _no_answers(sessions)
        for step, text in enumerate(self.models_):
            booster = lightgbm.Booster(model_str=text)
            for rows in chunks(len(sessions)):
                _answer(booster, sessions[rows], p[rows], step)
        p[:, len(self.models_) :] = p[:, [len(self.models_) - 1]]
        return p


@dataclass
class Pooled:
    """One model for all steps. It returns what `best_expected` needs: means and pairwise products."""

    trees: int | None

    def fit_blocks(self, training: TrainingData) -> Self:
        small = training.size <= SMALL_SESSIONS
        params = {"max_bin": 31, "feature_fraction": 0.4, "lambda_l2": 20, "min_data_in_leaf": 100}
        params |= {"num_leaves": 15 if small else 31, "learning_rate": 0.08 if small else 0.15, "seed": training.seed}
        cuts = range(EARLIER_CUTS + 1 if small else 1)

        def rows(share: list[Block]) -> list[LazyChunk]:
            return [
                _all_steps(_cut_earlier(chunk, cut), thinned=cut > 0 or not small) for chunk in share for cut in cuts
            ]

        fitting, checking = _split(training)
        train = binned_dataset(rows(fitting), params)
        trees = self.trees or (600 if small else 120)
        booster = boost(
            params, train, trees, binned_dataset(rows(checking), params, train), patience=30 if small else 10
        )
        self.correlation_ = _error_correlation(booster, checking or fitting)
        if small:
            booster = boost(params, binned_dataset(rows(fitting + checking), params), booster.current_iteration())
        self.model_: str = booster.model_to_string()
        return self

    def predict_proba(self, sessions: Sessions) -> Floats:
        return moments_of(_p_skip(lightgbm.Booster(model_str=self.model_), sessions), self.correlation_)


def _split(training: TrainingData) -> tuple[list[Block], list[Block]]:
    """Chunks to fit on, and chunks to decide when to stop."""
    shares: tuple[list[Block], list[Block]] = [], []
    for block in training.blocks:
        checking = hashed_folds(block.ids, VALIDATION_SHARES, training.seed, purpose="stopping") == 0
        for share, wanted in zip(shares, (np.flatnonzero(~checking), np.flatnonzero(checking)), strict=True):
            share += [block.take(wanted[rows]) for rows in chunks(len(wanted))]
    return shares if shares[0] else shares[::-1]


def _no_answers(sessions: Sessions) -> Floats:
    return np.full((len(sessions), HALF), np.nan, np.float32)


def _step_features(sessions: Sessions, p: Floats, step: int) -> Floats:
    asked = np.flatnonzero(sessions.asked[:, step])
    return np.hstack([published_features(sessions[asked], slice(step, step + 1))[:, 0], p[asked, :step]])


def _answer(booster: lightgbm.Booster, sessions: Sessions, p: Floats, step: int) -> None:
    if (asked := sessions.asked[:, step]).any():
        p[asked, step] = booster.predict(_step_features(sessions, p, step), num_threads=1)


def _features(sessions: Sessions, rows: Bools | slice = slice(None)) -> Floats:
    return np.ascontiguousarray(strong_features(sessions)[1].T[rows])


def _all_steps(chunk: Block, thinned: bool) -> LazyChunk:
    """Early steps weigh more, as they do in the metric. Thinning trades the late ones' low weight for fewer rows."""
    asked = chunk.y >= 0
    share = np.minimum(WHOLE_STEPS / STEPS, 1) if thinned else np.ones(HALF)
    kept = asked & (np.random.default_rng(len(chunk)).random(asked.shape) < share)
    weights = np.broadcast_to(1 / (STEPS * share), asked.shape)[kept].astype(np.float32)
    return LazyChunk(partial(_features, chunk.X, kept[asked]), chunk.y[kept], weights)


def _cut_earlier(chunk: Block, plays: int) -> Block:
    """More examples from the same sessions: the last known plays become the first to predict."""
    if not plays:
        return chunk
    chunk = chunk.take(np.flatnonzero(chunk.X.seen > plays + 1))
    sessions: Sessions = replace(chunk.X, seen=chunk.X.seen - plays)
    hidden = np.take_along_axis(sessions.column("skip_2"), sessions.seen[:, None] + np.arange(plays), axis=1)
    behaviour = np.where(sessions.known[:, :, None], sessions.behaviour, MISSING)
    return replace(chunk, X=replace(sessions, behaviour=behaviour), y=np.hstack([hidden, chunk.y])[:, :HALF])


def _p_skip(booster: lightgbm.Booster, sessions: Sessions) -> Floats:
    p = [booster.predict(_features(sessions[rows]), num_threads=1) for rows in chunks(len(sessions))]
    return by_step(sessions, np.concatenate(p))


def _error_correlation(booster: lightgbm.Booster, share: list[Block]) -> Floats:
    """For each pair of steps, how alike their standardised errors are."""
    p = np.concatenate([_p_skip(booster, chunk.X) for chunk in share]).clip(0.01, 0.99)
    errors = (np.concatenate([chunk.y for chunk in share]) - p) / np.sqrt(p * (1 - p))
    products = errors[:, LATER] * errors[:, EARLIER]
    return np.asarray(np.nansum(products, axis=0) / (~np.isnan(products)).sum(axis=0).clip(1), np.float32)

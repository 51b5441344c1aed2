"""From any way to rank songs to what users get: a score, a percentile, a probability and the nearest hit."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.spatial import KDTree
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from tastemill.errors import InputError
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData
from tastemill.learn.sampling import stable_hash
from tastemill.learn.splits import inner_splits

MAX_CATALOGUE = 50_000  # songs to train on
PERCENTILES = np.linspace(0, 100, 2001)


@dataclass
class NearestHit:
    """The highest of Gaussians of height 1, one on each hit, over standardised features."""

    def fit(self, hits: Floats, artists: Ints) -> Self:
        """The width gives the median hit 0.5 when its own artist's songs are held out."""
        self.centre_, self.scale_ = hits.mean(axis=0), np.where(hits.std(axis=0) > 0, hits.std(axis=0), 1)
        self.hits_ = (hits - self.centre_) / self.scale_
        if len(np.unique(artists)) < 2:
            raise InputError("The hits of a training fold are all by one artist. Add hits by others.")
        tree, apart = KDTree(self.hits_), np.empty(len(hits))
        for artist in np.unique(artists):
            own = artists == artist
            distances, rows = tree.query(self.hits_[own], range(1, own.sum() + 2))
            apart[own] = np.where(own[rows], np.inf, distances).min(axis=1)
        self.width_ = max(float(np.median(apart)), 1e-9) / np.sqrt(2 * np.log(2))
        self.held_out_ = self.height(apart)
        return self

    def nearest(self, songs: Floats) -> tuple[Floats, Ints]:
        distances, rows = KDTree(self.hits_).query((songs - self.centre_) / self.scale_)
        return distances, rows

    def height(self, distances: Floats) -> Floats:
        return np.asarray(np.exp(-((distances / self.width_) ** 2) / 2))


@dataclass
class Likeness:
    """`ranker` tells hits from the catalogue. Without one, the nearest hit ranks the songs."""

    ranker: Estimator | None
    prior: float
    top_share: float

    def fit_blocks(self, training: TrainingData) -> Self:
        songs = _thinned(concat_blocks(training.blocks), training.seed)
        hits = songs.take(np.flatnonzero(songs.y))
        names = zip(hits.tags["artist"].to_pylist(), hits.tags["title"].to_pylist(), strict=True)
        self.names_ = "\0".join(" - ".join(filter(None, name)) for name in names)
        self.calibration_: tuple[float, float] | None = None
        self._fit_ranking(songs)
        if len(hits) == len(songs):
            self.reference_, self.cut_ = np.percentile(self.nearest_.held_out_, PERCENTILES), 0.5
            return self
        # What a rank is worth is learned from songs that the ranking had not seen.
        if not (splits := inner_splits(songs, training.seed)):
            raise InputError("The hits or the catalogue have too few artists to calibrate a model. Add songs.")
        inner = (copy.deepcopy(self)._fit_ranking(songs.take(train)) for train, _ in splits)
        ranks = np.concatenate([one._rank(songs.take(check).X) for one, (_, check) in zip(inner, splits, strict=True)])
        y = np.concatenate([songs.y[check] for _, check in splits])
        platt = LogisticRegression(class_weight="balanced").fit(ranks[:, None], y)
        slope = max(float(platt.coef_[0, 0]), 1e-3)
        # Over the catalogue a density ratio averages 1, so p_hit averages the prior.
        self.calibration_ = slope, -float(np.log(np.exp(slope * ranks[y == 0]).mean()))
        self.reference_ = np.percentile(self._score(ranks[y == 0]), PERCENTILES)
        self.cut_ = float(np.interp(100 * (1 - self.top_share), PERCENTILES, self.reference_))
        return self

    def predict_with_columns(self, songs: pd.DataFrame) -> tuple[Floats, dict[str, Any]]:
        ranks = self._rank(songs)
        score, p_hit = self._score(ranks), pa.nulls(len(songs), pa.float64())
        if self.calibration_:
            p_hit = pa.array(np.minimum(self.prior * np.exp(self._log_ratio(ranks)), 1))
        remarks = {
            "score": score,
            "percentile": np.interp(score, self.reference_, PERCENTILES),
            "p_hit": p_hit,
            "nearest_hit": pa.array(self.names_.split("\0")).take(self.nearest_.nearest(songs.to_numpy())[1]),
        }
        return np.column_stack([score, score >= self.cut_]), remarks

    def _fit_ranking(self, songs: Block) -> Self:
        X, hit = songs.X.to_numpy(), songs.y == 1
        self.nearest_ = NearestHit().fit(X[hit], songs.groups.dictionary_encode().indices.to_numpy()[hit])
        if self.ranker:
            self.ranker.fit(X, songs.y)
        return self

    def _rank(self, songs: pd.DataFrame) -> Floats:
        if self.ranker:
            return np.asarray(logit(self.ranker.predict_proba(songs.to_numpy())[:, 1].clip(1e-9, 1 - 1e-9)))
        return -self.nearest_.nearest(songs.to_numpy())[0]

    def _score(self, ranks: Floats) -> Floats:
        """The Gaussian's height, or else the probability of a hit among equally many hits and catalogue songs."""
        return np.asarray(expit(self._log_ratio(ranks))) if self.ranker else self.nearest_.height(-ranks)

    def _log_ratio(self, ranks: Floats) -> Floats:
        assert self.calibration_
        return np.minimum(self.calibration_[0] * ranks + self.calibration_[1], 30)


def _thinned(songs: Block, seed: int) -> Block:
    """In a seeded order, with all hits."""
    order = np.argsort(stable_hash(songs.ids, seed, purpose="thinning"))
    hit = songs.y[order] == 1
    return songs.take(order[hit | ((~hit).cumsum() <= MAX_CATALOGUE)])

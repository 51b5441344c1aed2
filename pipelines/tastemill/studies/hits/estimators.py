"""Turning any ranking of songs into the hit study's outputs: a score, a percentile, a probability and the nearest hit.

The training songs are known hits, and optionally a catalogue of songs that are not known to be hits. Three values
follow from one another:

- A song's raw score only orders songs. It is a ranker's logit, or else minus the distance to the nearest hit.
- Its density ratio says how much more common such songs are among hits than in the catalogue.
- Its score is what users see, from 0 to 1.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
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
from tastemill.learn.fitting import Estimator
from tastemill.learn.splits import Split
from tastemill.studies.hits.dataset import CATALOGUE, HIT

PERCENTILES = np.linspace(0, 100, 2001)  # at which a scorer keeps the distribution of its reference scores
THRESHOLD_WITHOUT_CATALOGUE = 0.5  # the score of the median held-out hit
MIN_SLOPE = 1e-3  # of the calibration, which must neither flatten nor reverse the ranking
MAX_LOG_RATIO = 30
MIN_PROBABILITY = 1e-9  # keeps a ranker's logit finite
NAME_SEPARATOR = "\0"

HALF_HEIGHT_DISTANCE = np.sqrt(2 * np.log(2))  # in standard deviations: where a Gaussian falls to half its height
MIN_DISTANCE = 1e-9


@dataclass
class HitScorer:
    """Scores songs by how much they are like hits."""

    ranker: Estimator | None  # a classifier of hits against the catalogue. None: rank by the nearest hit
    prior: float  # the assumed fraction of hits among songs like the catalogue's
    top_share: float  # the fraction of the catalogue that is predicted to be hits

    def fit(
        self, X: pd.DataFrame, y: Ints, *, artists: Ints, hit_names: Sequence[str], splits: Sequence[Split]
    ) -> Self:
        """Fit the ranking, and calibrate it on the inner `splits` if there is a catalogue.

        `artists` has a code for the artist of each song, and `hit_names` a name for each hit, in the order of X.
        """
        self.hit_names_ = NAME_SEPARATOR.join(hit_names)  # one string is far quicker to store than many
        # The slope and intercept that turn a raw score into the log of the density ratio.
        self.calibration_: tuple[float, float] | None = None
        self._fit_ranking(X, y, artists)

        # A song's percentile is among the reference scores: those of held-out hits, or of held-out catalogue songs.
        if (y == HIT).all():
            self.reference_scores_ = np.percentile(self.nearest_hit_.held_out_similarities_, PERCENTILES)
            self.threshold_ = THRESHOLD_WITHOUT_CATALOGUE
            return self

        raw_scores, labels = self._held_out_raw_scores(X, y, artists, splits)
        self.calibration_ = _fit_calibration(raw_scores, labels)
        self.reference_scores_ = np.percentile(self._scores(raw_scores[labels == CATALOGUE]), PERCENTILES)
        self.threshold_ = float(np.interp(100 * (1 - self.top_share), PERCENTILES, self.reference_scores_))
        return self

    def predict_with_columns(self, X: pd.DataFrame) -> tuple[Floats, dict[str, Any]]:
        """Return (songs, 2) with each score and whether it reaches the threshold, and the further output columns."""
        raw_scores = self._raw_scores(X)
        scores = self._scores(raw_scores)
        _, nearest_rows = self.nearest_hit_.query(X.to_numpy())
        columns = {
            "score": scores,
            "percentile": np.interp(scores, self.reference_scores_, PERCENTILES),
            "p_hit": self._hit_probabilities(raw_scores),
            "nearest_hit": pa.array(self.hit_names_.split(NAME_SEPARATOR)).take(nearest_rows),
        }
        return np.column_stack([scores, scores >= self.threshold_]), columns

    def _fit_ranking(self, X: pd.DataFrame, y: Ints, artists: Ints) -> None:
        features = X.to_numpy()
        is_hit = y == HIT
        self.nearest_hit_ = NearestHit().fit(features[is_hit], artists=artists[is_hit])
        if self.ranker is not None:
            self.ranker.fit(features, y)

    def _held_out_raw_scores(
        self, X: pd.DataFrame, y: Ints, artists: Ints, splits: Sequence[Split]
    ) -> tuple[Floats, Ints]:
        """Return the raw scores and labels of each split's validation songs, from a ranking that did not see them."""
        if not splits:
            raise InputError("The hits or the catalogue have too few artists to calibrate a model. Add songs.")
        raw_scores = []
        labels = []
        for train, validation in splits:
            scorer = copy.deepcopy(self)
            scorer._fit_ranking(X.iloc[train], y[train], artists[train])
            raw_scores.append(scorer._raw_scores(X.iloc[validation]))
            labels.append(y[validation])
        return np.concatenate(raw_scores), np.concatenate(labels)

    def _raw_scores(self, X: pd.DataFrame) -> Floats:
        if self.ranker is None:
            distances, _ = self.nearest_hit_.query(X.to_numpy())
            return -distances
        probabilities = self.ranker.predict_proba(X.to_numpy())[:, HIT]
        return np.asarray(logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)))

    def _scores(self, raw_scores: Floats) -> Floats:
        """Return the probability of a hit if hits and catalogue songs were equally common.

        Without a ranker, return the similarity to the nearest hit instead.
        """
        if self.ranker is None:
            return self.nearest_hit_.similarity(distances=-raw_scores)
        return np.asarray(expit(self._log_density_ratios(raw_scores)))

    def _hit_probabilities(self, raw_scores: Floats) -> pa.Array:
        """Return the prior times the density ratio, which is Bayes' rule. Without a catalogue, return nulls."""
        if self.calibration_ is None:
            return pa.nulls(len(raw_scores), pa.float64())
        density_ratios = np.exp(self._log_density_ratios(raw_scores))
        return pa.array(np.minimum(self.prior * density_ratios, 1))

    def _log_density_ratios(self, raw_scores: Floats) -> Floats:
        assert self.calibration_ is not None
        slope, intercept = self.calibration_
        return np.minimum(slope * raw_scores + intercept, MAX_LOG_RATIO)


def _fit_calibration(raw_scores: Floats, y: Ints) -> tuple[float, float]:
    """Return the slope and intercept that turn a raw score into the log of the density ratio."""
    platt_scaling = LogisticRegression(class_weight="balanced").fit(raw_scores[:, None], y)
    slope = max(float(platt_scaling.coef_[0, 0]), MIN_SLOPE)
    # This intercept makes the ratio average 1 over the catalogue, as a true one does. So `p_hit` averages the prior.
    mean_ratio = np.exp(slope * raw_scores[y == CATALOGUE]).mean()
    return slope, -float(np.log(mean_ratio))


@dataclass
class NearestHit:
    """Finds a song's nearest hit over standardised features. Similarity is a Gaussian of the distance."""

    def fit(self, X: Floats, *, artists: Ints) -> Self:
        """Store the hits, and choose the Gaussian's width. X is (hits, features), and `artists` a code for each hit.

        The width gives the median hit a similarity of 0.5 when the songs of its own artist are held out.
        """
        if len(np.unique(artists)) < 2:
            raise InputError("The hits of a training fold are all by one artist. Add hits by others.")
        deviations = X.std(axis=0)
        self.mean_ = X.mean(axis=0)
        self.scale_ = np.where(deviations > 0, deviations, 1)
        self.hits_ = self._standardise(X)

        distances = _distances_to_other_artists(self.hits_, artists)
        self.width_ = max(float(np.median(distances)), MIN_DISTANCE) / HALF_HEIGHT_DISTANCE
        self.held_out_similarities_ = self.similarity(distances)
        return self

    def query(self, X: Floats) -> tuple[Floats, Ints]:
        """Return for each song the distance to its nearest hit, and that hit's row."""
        distances, rows = KDTree(self.hits_).query(self._standardise(X))
        return distances, rows

    def similarity(self, distances: Floats) -> Floats:
        """Return the similarity at each distance, which falls from 1 towards 0."""
        return np.asarray(np.exp(-((distances / self.width_) ** 2) / 2))

    def _standardise(self, X: Floats) -> Floats:
        return np.asarray((X - self.mean_) / self.scale_)


def _distances_to_other_artists(hits: Floats, artists: Ints) -> Floats:
    """Return the distance from each hit to the nearest hit by another artist."""
    tree = KDTree(hits)
    nearest_distances = np.empty(len(hits))
    for artist in np.unique(artists):
        by_artist = artists == artist
        # With one more neighbour than the artist has hits, at least one is by another artist.
        n_neighbours = by_artist.sum() + 1
        distances, rows = tree.query(hits[by_artist], range(1, n_neighbours + 1))
        nearest_distances[by_artist] = np.where(by_artist[rows], np.inf, distances).min(axis=1)
    return nearest_distances

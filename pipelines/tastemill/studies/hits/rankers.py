"""Classifiers that rank songs, by telling known hits from a catalogue of unlabelled songs.

Some catalogue songs may be hits too. Elkan and Noto showed that a classifier of positive against unlabelled examples
still ranks as one of positives against negatives would. Only that ranking is used: `HitScorer` calibrates it.

X is (songs, features), with the songs in a shuffled order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import SplineTransformer, StandardScaler

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.fitting import Estimator
from tastemill.learn.logistic import logistic_regression
from tastemill.learn.trees import BoostedTrees
from tastemill.studies.hits.dataset import CATALOGUE, HIT

MIN_DEVIATION = 1e-9

MAX_KERNELS = 1500  # each class's density is estimated from at most this many songs
DENSITY_BATCH_SONGS = 256  # bounds the size of the kernel matrix
# Far from all songs the ratio of two densities is noise, so this fraction of the catalogue's mean is added to both.
DENSITY_FLOOR = 0.02

KNOTS = 6  # of each feature's spline
KNOT_SPREAD = 1e-6  # knots must differ, even where a feature's quantiles do not

ENSEMBLE_TREES = 300


@dataclass
class SingleFeature:
    """Ranks by the one feature that ranks the training songs best, whether upward or downward."""

    def fit(self, X: Floats, y: Ints) -> Self:
        """Choose the feature whose AUC is furthest from chance."""
        auc_above_chance = np.array([roc_auc_score(y, column) - 0.5 for column in X.T])
        self.column_ = int(np.abs(auc_above_chance).argmax())
        values = X[:, self.column_]
        self.mean_ = float(values.mean())
        inverse_deviation = 1 / max(values.std(), MIN_DEVIATION)
        self.slope_ = float(np.copysign(inverse_deviation, auc_above_chance[self.column_]))
        return self

    def predict_proba(self, X: Floats) -> Floats:
        """Return class probabilities, with the standardised feature as their logit."""
        return _probabilities(self.slope_ * (X[:, self.column_] - self.mean_))


@dataclass
class DensityRatio:
    """Ranks by the hits' Gaussian kernel density over the catalogue's."""

    def fit(self, X: Floats, y: Ints) -> Self:
        """Put a kernel on the first songs of each class. Both densities get the hits' bandwidth, by Scott's rule."""
        self.scaler_ = StandardScaler().fit(X)
        self.centres_ = [self.scaler_.transform(X[y == label][:MAX_KERNELS]) for label in (CATALOGUE, HIT)]
        # Scott's bandwidth is n ** (-1 / (d + 4)), and gamma is 1 / (2 * bandwidth ** 2).
        n_hits, n_features = self.centres_[HIT].shape
        self.gamma_ = n_hits ** (2 / (n_features + 4)) / 2
        self.floor_ = DENSITY_FLOOR * float(self._density(self.centres_[CATALOGUE], CATALOGUE).mean())
        return self

    def predict_proba(self, X: Floats) -> Floats:
        """Return class probabilities, with the density ratio as their odds."""
        scaled = self.scaler_.transform(X)
        catalogue_density = self._density(scaled, CATALOGUE) + self.floor_
        hit_density = self._density(scaled, HIT) + self.floor_
        return _probabilities(np.log(hit_density / catalogue_density))

    def _density(self, scaled: Floats, label: int) -> Floats:
        batches = np.array_split(scaled, len(scaled) // DENSITY_BATCH_SONGS + 1)
        return np.concatenate([rbf_kernel(batch, self.centres_[label], self.gamma_).mean(axis=1) for batch in batches])


@dataclass
class SplineLogistic:
    """A logistic regression on a cubic spline of each feature."""

    def fit(self, X: Floats, y: Ints) -> Self:
        """Place the knots at each feature's quantiles, and fit the regression."""
        quantiles = np.linspace(0, 1, KNOTS)
        self.knots_ = np.quantile(X, quantiles, axis=0) + KNOT_SPREAD * quantiles[:, None]
        self.logistic_ = logistic_regression(C=0.5, solver="newton-cholesky").fit(self._spline_basis(X), y)
        return self

    def decision_function(self, X: Floats) -> Floats:
        """Return the logit of a hit."""
        return np.asarray(self.logistic_.decision_function(self._spline_basis(X)))

    def predict_proba(self, X: Floats) -> Floats:
        """Return the probability of each class."""
        return _probabilities(self.decision_function(X))

    def _spline_basis(self, X: Floats) -> Floats:
        # The transformer is not kept: once fitted it holds SciPy's functions, which a stored model may not.
        transformer = SplineTransformer(knots=self.knots_).fit(self.knots_)
        return np.asarray(transformer.transform(X))


@dataclass
class Ensemble:
    """Averages the logits of a `SplineLogistic` and of two sets of shallow boosted trees, one with random splits."""

    seed: int

    def fit(self, X: Floats, y: Ints) -> Self:
        """Fit each member on all songs."""
        common_params = {"learning_rate": 0.06, "min_data_in_leaf": min(100, len(y) // 20 + 1), "lambda_l2": 15}
        greedy_params = common_params | {"num_leaves": 3, "feature_fraction": 0.5}
        randomised_params = common_params | {"num_leaves": 16, "feature_fraction": 0.7, "extra_trees": True}
        members: list[Estimator] = [
            SplineLogistic(),
            BoostedTrees(ENSEMBLE_TREES, greedy_params, self.seed),
            BoostedTrees(ENSEMBLE_TREES, randomised_params, self.seed),
        ]
        self.members_ = [member.fit(X, y) for member in members]
        return self

    def predict_proba(self, X: Floats) -> Floats:
        """Return the probability of each class."""
        logits = [member.decision_function(X) for member in self.members_]
        return _probabilities(np.mean(logits, axis=0))


def _probabilities(hit_logits: Floats) -> Floats:
    """Return (songs, 2): the probability of the catalogue, and that of a hit."""
    return np.column_stack([expit(-hit_logits), expit(hit_logits)])

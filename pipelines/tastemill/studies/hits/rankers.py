"""Ways to tell hits from a catalogue whose songs are not known to be misses. The songs come in a shuffled order."""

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

MAX_KERNELS = 1500  # of each density
KNOTS = 6
FLOOR = 0.02  # of the mean density, added to both: far from all songs their ratio is noise


@dataclass
class SingleFeature:
    """The feature that ranks the training songs best, upward or downward."""

    def fit(self, X: Floats, y: Ints) -> Self:
        lifts = np.array([roc_auc_score(y, column) - 0.5 for column in X.T])
        self.column_ = int(np.abs(lifts).argmax())
        self.centre_ = float(X[:, self.column_].mean())
        self.slope_ = float(np.copysign(1 / max(X[:, self.column_].std(), 1e-9), lifts[self.column_]))
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return _both(self.slope_ * (X[:, self.column_] - self.centre_))


@dataclass
class DensityRatio:
    """The hits' kernel density over the catalogue's, both as wide as Scott's rule makes the hits'."""

    def fit(self, X: Floats, y: Ints) -> Self:
        self.scaler_ = StandardScaler().fit(X)
        self.centres_ = [self.scaler_.transform(X[y == label][:MAX_KERNELS]) for label in (0, 1)]
        self.gamma_ = len(self.centres_[1]) ** (2 / (X.shape[1] + 4)) / 2
        self.floor_ = FLOOR * float(self._density(self.centres_[0], 0).mean())
        return self

    def predict_proba(self, X: Floats) -> Floats:
        catalogue, hits = (self._density(self.scaler_.transform(X), label) + self.floor_ for label in (0, 1))
        return _both(np.log(hits / catalogue))

    def _density(self, X: Floats, label: int) -> Floats:
        chunks = np.array_split(X, len(X) // 256 + 1)
        return np.concatenate([rbf_kernel(chunk, self.centres_[label], self.gamma_).mean(axis=1) for chunk in chunks])


@dataclass
class SmoothClassifier:
    """After Elkan and Noto: a classifier of known hits against unlabelled songs ranks as one of hits against misses."""

    def fit(self, X: Floats, y: Ints) -> Self:
        quantiles = np.linspace(0, 1, KNOTS)
        self.knots_ = np.quantile(X, quantiles, axis=0) + 1e-6 * quantiles[:, None]  # which must differ
        self.logistic_ = logistic_regression(C=0.5, solver="newton-cholesky").fit(self._splines(X), y)
        return self

    def decision_function(self, X: Floats) -> Floats:
        return np.asarray(self.logistic_.decision_function(self._splines(X)))

    def predict_proba(self, X: Floats) -> Floats:
        return _both(self.decision_function(X))

    def _splines(self, X: Floats) -> Floats:
        """Made anew each time: a fitted one holds SciPy's functions, which a stored model may not."""
        return np.asarray(SplineTransformer(knots=self.knots_).fit(self.knots_).transform(X))


@dataclass
class Committee:
    """The mean logit of that classifier and of two sets of shallow trees, one with random splits."""

    seed: int

    def fit(self, X: Floats, y: Ints) -> Self:
        cautious = {"learning_rate": 0.06, "min_data_in_leaf": min(100, len(y) // 20 + 1), "lambda_l2": 15}
        greedy = cautious | {"num_leaves": 3, "feature_fraction": 0.5}
        random = cautious | {"num_leaves": 16, "feature_fraction": 0.7, "extra_trees": True}
        members: list[Estimator] = [
            SmoothClassifier(),
            *(BoostedTrees(300, params, self.seed) for params in (greedy, random)),
        ]
        self.members_ = [member.fit(X, y) for member in members]
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return _both(np.mean([member.decision_function(X) for member in self.members_], axis=0))


def _both(logits: Floats) -> Floats:
    return np.column_stack([expit(-logits), expit(logits)])

"""Summing subreddits that lean the same way into a few features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from tastemill.learn.arrays import Bools, Floats, Ints

CO_POSTING_DIMENSIONS = 32


def phi(X: Any, member: Bools) -> Floats:
    """The correlation of each boolean column of `X` with `member`, and 0 for a constant one."""
    used, share = np.asarray(X.mean(axis=0)).ravel(), member.mean()
    covariance = X.T @ member.astype(np.float64) / len(member) - used * share
    spread = np.sqrt((used * (1 - used)).clip(0) * share * (1 - share))
    return np.asarray(np.divide(covariance, spread, out=np.zeros(len(used)), where=spread > 1e-7))


class _Regrouping(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds each feature to the columns that `columns_`, (rankings, features), names for it."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr")
        classes = np.unique(y)
        members = [y == label for label in (classes[1:] if len(classes) == 2 else classes)]
        self.columns_ = self._columns(X, members)
        return self

    def _columns(self, X: Any, members: list[Bools]) -> Ints:
        raise NotImplementedError

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        cells = np.tile(np.arange(X.shape[1]), len(self.columns_)), self.columns_.ravel()
        return X @ csr_matrix((np.ones(self.columns_.size), cells))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class PhiRanking(_Regrouping):
    """Sorts the features by phi with the label. With more than two classes, once for each against the rest."""

    def _columns(self, X: Any, members: list[Bools]) -> Ints:
        return np.array([_ranks(phi(X, member)) + number * X.shape[1] for number, member in enumerate(members)])


class GroupSums(_Regrouping):
    """Cuts each of `PhiRanking`'s rankings into `n` equal groups, and sums them."""

    def __init__(self, n: int = 15) -> None:
        self.n = n

    def _columns(self, X: Any, members: list[Bools]) -> Ints:
        return np.asarray(np.arange(X.shape[1])[None] * min(self.n * len(members), X.shape[1]) // X.shape[1])


class CoPostingAgglomeration(_Regrouping):
    """Clusters the features by who has them together, and sums `n` groups by phi within each cluster."""

    def __init__(self, clusters: int = 4, n: int = 8, random_state: int | None = None) -> None:
        self.clusters, self.n, self.random_state = clusters, n, random_state

    def _columns(self, X: Any, members: list[Bools]) -> Ints:
        dimensions = min(CO_POSTING_DIMENSIONS, *X.shape)
        places, strengths, _ = randomized_svd(normalize(X.T), dimensions, random_state=self.random_state)
        places = normalize(places * strengths).round(6)
        clusters = min(self.clusters, len(np.unique(places, axis=0)))
        self.clusters_ = KMeans(clusters, n_init=1, random_state=self.random_state).fit_predict(places)
        groups = [_ranks(phi(X, member)) * self.n // X.shape[1] for member in members]
        cells = np.array([(ranking * clusters + self.clusters_) * self.n + g for ranking, g in enumerate(groups)])
        return np.unique(cells, return_inverse=True)[1].reshape(cells.shape)


def _ranks(values: Floats) -> Ints:
    return np.argsort(np.argsort(values, kind="stable"))

"""Feature agglomeration: transformers that sum many binary features, such as subreddits, into a few.

Features are summed with those that have a similar *phi coefficient*, which is their correlation with a class.
Two classes need one ranking of the features by phi. More classes get a ranking each, against the rest.
"""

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
EMBEDDING_DECIMALS = 6  # so that features which differ only by rounding errors count as one point
MIN_STD_PRODUCT = 1e-7  # below it, the feature or the class is taken to be constant


def phi_coefficients(X: Any, in_class: Bools) -> Floats:
    """Return the correlation of each binary column of `X` with `in_class`, or 0 for a constant column."""
    feature_rates = np.asarray(X.mean(axis=0)).ravel()
    class_rate = in_class.mean()
    joint_rates = X.T @ in_class.astype(np.float64) / len(in_class)
    covariances = joint_rates - feature_rates * class_rate
    feature_variances = (feature_rates * (1 - feature_rates)).clip(0)
    std_products = np.sqrt(feature_variances * class_rate * (1 - class_rate))
    phi = np.zeros(len(feature_rates))
    np.divide(covariances, std_products, out=phi, where=std_products > MIN_STD_PRODUCT)
    return phi


class _FeatureSums(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The base of transformers whose output columns are sums of input features.

    The fitted `columns_`, (rankings, features), holds the output columns that each feature is added to.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Assign the features to output columns."""
        X, y = validate_data(self, X, y, accept_sparse="csr")
        classes = np.unique(y)
        ranked_classes = classes[1:] if len(classes) == 2 else classes
        self.columns_ = self._assign_columns(X, [y == label for label in ranked_classes])
        return self

    def transform(self, X: Any) -> Any:
        """Add each feature to its output columns."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        features = np.tile(np.arange(X.shape[1]), len(self.columns_))
        assignment = csr_matrix((np.ones(self.columns_.size), (features, self.columns_.ravel())))
        return X @ assignment

    def _assign_columns(self, X: Any, class_masks: list[Bools]) -> Ints:
        """Return `columns_`. For each ranking, `class_masks` marks the examples of its class."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags


class PhiRanking(_FeatureSums):
    """Sorts the features by phi, and puts the rankings side by side.

    It is separate from `GroupSums` so that a sweep over the number of sums ranks the features only once.
    """

    def _assign_columns(self, X: Any, class_masks: list[Bools]) -> Ints:
        n_features = X.shape[1]
        return np.array([ranking * n_features + _phi_ranks(X, mask) for ranking, mask in enumerate(class_masks)])


class GroupSums(_FeatureSums):
    """Cuts each ranking in the output of `PhiRanking` into `n` groups of equal size, and sums each group."""

    def __init__(self, n: int = 15) -> None:
        self.n = n

    def _assign_columns(self, X: Any, class_masks: list[Bools]) -> Ints:
        n_inputs = X.shape[1]
        n_sums = min(self.n * len(class_masks), n_inputs)
        columns = np.arange(n_inputs) * n_sums // n_inputs
        return np.asarray(columns[np.newaxis])


class CoPostingAgglomeration(_FeatureSums):
    """Clusters the features that occur in the same examples, and cuts each ranking by phi into `n` equal groups.

    Features are summed if they share both a cluster and a group.
    """

    def __init__(self, clusters: int = 4, n: int = 8, random_state: int | None = None) -> None:
        self.clusters = clusters
        self.n = n
        self.random_state = random_state

    def _assign_columns(self, X: Any, class_masks: list[Bools]) -> Ints:
        embeddings = self._embed_features(X)
        n_clusters = min(self.clusters, len(np.unique(embeddings, axis=0)))
        self.clusters_ = KMeans(n_clusters, n_init=1, random_state=self.random_state).fit_predict(embeddings)

        # Give each combination of ranking, cluster and group a code, and each code that occurs a column.
        codes = []
        for ranking, mask in enumerate(class_masks):
            groups = _phi_ranks(X, mask) * self.n // X.shape[1]
            codes.append((ranking * n_clusters + self.clusters_) * self.n + groups)
        _, columns = np.unique(codes, return_inverse=True)
        return columns.reshape(len(class_masks), X.shape[1])

    def _embed_features(self, X: Any) -> Floats:
        """Return a unit vector for each feature. Features that occur in the same examples get similar ones."""
        dimensions = min(CO_POSTING_DIMENSIONS, *X.shape)
        vectors, singular_values, _ = randomized_svd(normalize(X.T), dimensions, random_state=self.random_state)
        return np.asarray(normalize(vectors * singular_values).round(EMBEDDING_DECIMALS))


def _phi_ranks(X: Any, in_class: Bools) -> Ints:
    """Return each feature's rank by phi, from 0 for the lowest. Ties keep their order."""
    order = np.argsort(phi_coefficients(X, in_class), kind="stable")
    return np.argsort(order)

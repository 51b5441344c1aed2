"""Summing subreddits that lean the same way into a few features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from tastemill.learn.examples import Bools, Floats


def phi(X: Any, member: Bools) -> Floats:
    """The correlation of each boolean column of `X` with `member`, and 0 for a constant one."""
    used, share = np.asarray(X.mean(axis=0)).ravel(), member.mean()
    covariance = X.T @ member.astype(np.float64) / len(member) - used * share
    spread = np.sqrt((used * (1 - used)).clip(0) * share * (1 - share))
    return np.asarray(np.divide(covariance, spread, out=np.zeros(len(used)), where=spread > 1e-7))


class PhiAgglomeration(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Sort the features by phi with the label, cut them into `n` equal groups, and sum each.

    With more than two classes, that is done for each against the rest.
    """

    def __init__(self, n: int = 15) -> None:
        self.n = n

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr")
        classes = np.unique(y)
        labels = classes[1:] if len(classes) == 2 else classes
        ranks = np.array([np.argsort(np.argsort(phi(X, y == label), kind="stable")) for label in labels])
        self.n_groups_ = min(self.n, X.shape[1])
        self.groups_ = ranks * self.n_groups_ // X.shape[1]
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        rankings, features = self.groups_.shape
        columns = self.groups_ + self.n_groups_ * np.arange(rankings)[:, None]
        cells = np.tile(np.arange(features), rankings), columns.ravel()
        sums: Floats = X @ csr_matrix((np.ones(columns.size), cells), shape=(features, rankings * self.n_groups_))
        return sums

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

"""LightGBM on a matrix in memory, as an estimator that is stored as LightGBM's own text."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from tastemill.learn.boosting import BASE, boost
from tastemill.learn.examples import Floats
from tastemill.learn.openmp import lightgbm


def grow(X: Floats, target: Any, trees: int, params: dict[str, Any]) -> str:
    return boost(params, lightgbm.Dataset(X, target, params=BASE | params), trees).model_to_string()


def raw_scores(model: str, X: Floats) -> Floats:
    return np.asarray(lightgbm.Booster(model_str=model).predict(X, raw_score=True, num_threads=1))


class BoostedTrees(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """For two classes. `params` are LightGBM's."""

    def __init__(self, trees: int = 300, params: dict[str, Any] | None = None, random_state: int | None = None) -> None:
        self.trees, self.params, self.random_state = trees, params, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, y = np.unique(y, return_inverse=True)
        self.model_ = grow(X, y, self.trees, {**(self.params or {}), "seed": (self.random_state or 0) % 2**31})
        return self

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        return raw_scores(self.model_, validate_data(self, X, reset=False))

    def predict_proba(self, X: Any) -> Floats:
        p = expit(self.decision_function(X))
        return np.column_stack([1 - p, p])

    def predict(self, X: Any) -> Any:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

"""LightGBM on a matrix in memory. A model is kept as LightGBM's own text, which is safe to load from a lake."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from tastemill.learn.arrays import Floats
from tastemill.learn.boosting import BASE_PARAMS, boost
from tastemill.learn.openmp import lightgbm

SEED_LIMIT = 2**31  # LightGBM's seed is a signed 32-bit integer


def fit_trees(X: Floats, target: Any, trees: int, params: dict[str, Any], seed: int) -> str:
    """Train a booster, and return it as text."""
    params = {**params, "seed": seed % SEED_LIMIT}
    dataset = lightgbm.Dataset(X, target, params=BASE_PARAMS | params)
    return boost(params, dataset, trees).model_to_string()


def raw_scores(booster_text: str, X: Floats) -> Floats:
    """Return the sum of a booster's trees for each row: a logit, or the estimate of a regression."""
    booster = lightgbm.Booster(model_str=booster_text)
    return np.asarray(booster.predict(X, raw_score=True, num_threads=1))


class BoostedTrees(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A gradient-boosted classifier of two classes. `params` are LightGBM's."""

    def __init__(self, trees: int = 300, params: dict[str, Any] | None = None, random_state: int | None = None) -> None:
        self.trees = trees
        self.params = params
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the trees."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, y = np.unique(y, return_inverse=True)
        self.model_ = fit_trees(X, y, self.trees, self.params or {}, self.random_state or 0)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the logit of the second class."""
        check_is_fitted(self)
        return raw_scores(self.model_, validate_data(self, X, reset=False))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        positive = expit(self.decision_function(X))
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> Any:
        """Return the likelier class."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

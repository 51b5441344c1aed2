"""The published classifiers, each with its grid search, on a table of posts."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tastemill.engine.task import report_progress
from tastemill.features.word_counts import WordCounts
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.blending import blend_weights, class_margins
from tastemill.learn.fitting import Estimator
from tastemill.learn.logistic import penalty_params
from tastemill.learn.splits import Split

MIN_POSTS = 50  # for a language to get a model of its own
SHIFTS = np.array([0, -0.1, 0.1, -0.2, 0.2, -0.4, 0.4, -0.8, 0.8])  # of a class's logit


@dataclass
class Tuned:
    """A classifier on tf-idf. The words are counted once for the whole grid, which sees no held-out post."""

    classifier: Estimator
    param: str
    grid: list[float]
    thresholds: bool
    classes: int
    least_uses: int

    def fit(self, posts: pd.DataFrame, y: Ints, splits: list[Split]) -> Self:
        self.vectoriser_ = make_pipeline(WordCounts(self.least_uses), TfidfTransformer(sublinear_tf=True))
        X = self.vectoriser_.fit_transform(posts["words"])
        self.seen_, y = np.unique(y, return_inverse=True)
        self.value_, self.scale_ = self.grid[len(self.grid) // 2], 1.0
        self.shifts_: Floats = np.zeros(len(self.seen_))
        if splits:
            truth = np.concatenate([y[check] for _, check in splits])
            by_value = np.concatenate([self._path(X[train], y[train], X[check]) for train, check in splits], axis=1)
            best = int((by_value.argmax(axis=2) == truth).sum(axis=1).argmax())
            self.value_, self.scale_ = self.grid[best], float(blend_weights(by_value[[best]], truth)[0])
            if self.thresholds:
                self.shifts_ = _shifts(self.scale_ * by_value[best], truth)
        self.fitted_ = clone(self.classifier).set_params(**self._params(self.value_)).fit(X, y)
        return self

    def predict_proba(self, posts: pd.DataFrame) -> Floats:
        margins = _margins(self.fitted_, self.vectoriser_.transform(posts["words"]))
        p = np.zeros((len(posts), self.classes))
        p[:, self.seen_] = softmax(self.scale_ * margins + self.shifts_, axis=1)
        return p

    def _params(self, value: float) -> dict[str, float]:
        if isinstance(self.classifier, LogisticRegression):
            return penalty_params(value)
        return {self.param: value}

    def _path(self, X: Any, y: Ints, X_check: Any) -> Floats:
        """(grid, posts, classes). A classifier that can starts each fit from the last."""
        report_progress()
        classifier = clone(self.classifier)
        return np.array([_margins(classifier.set_params(**self._params(v)).fit(X, y), X_check) for v in self.grid])


@dataclass
class PerLanguage:
    """A language with too few posts, or with only one class, goes to a model of all posts."""

    model: Tuned

    def fit(self, posts: pd.DataFrame, y: Ints, splits: list[Split]) -> Self:
        self.models_: dict[str, Tuned] = {}
        for language in sorted(posts["language"].unique()):
            own = (posts["language"] == language).to_numpy()
            if own.sum() >= MIN_POSTS and len(seen := set(y[own])) > 1:
                place = own.cumsum() - 1
                inner: list[Split] = [
                    (place[train[own[train]]], place[check[own[check]]])
                    for train, check in splits
                    if own[check].any() and set(y[train[own[train]]]) == seen
                ]
                self.models_[language] = copy.copy(self.model).fit(posts[own], y[own], inner)
        self.model.fit(posts, y, splits)
        return self

    def predict_proba(self, posts: pd.DataFrame) -> Floats:
        p = self.model.predict_proba(posts)
        for language, model in self.models_.items():
            if (own := (posts["language"] == language).to_numpy()).any():
                p[own] = model.predict_proba(posts[own])
        return p


@dataclass
class OnColumn:
    estimator: Estimator
    column: str

    def fit(self, posts: pd.DataFrame, y: Ints) -> Self:
        self.estimator.fit(posts[self.column], y)
        return self

    def predict_proba(self, posts: pd.DataFrame) -> Floats:
        return np.asarray(self.estimator.predict_proba(posts[self.column]))


def _margins(classifier: Estimator, X: Any) -> Floats:
    if hasattr(classifier, "decision_function"):
        return class_margins(classifier.decision_function(X))
    return np.asarray(classifier.predict_log_proba(X))


def _shifts(logits: Floats, y: Ints) -> Floats:
    """For each class in turn, the smallest shift that gives the most right answers."""
    shifts, unit = np.zeros(logits.shape[1]), np.eye(logits.shape[1])
    for label in range(len(shifts)):
        right = [((logits + shifts + shift * unit[label]).argmax(axis=1) == y).sum() for shift in SHIFTS]
        shifts[label] = SHIFTS[np.argmax(right)]
    return shifts

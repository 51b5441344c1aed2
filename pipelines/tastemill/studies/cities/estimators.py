"""The city study's wrappers around scikit-learn's classifiers.

Their X is a DataFrame with each post's prepared `words` and its `language`, and y holds class numbers from 0.
`splits` are pairs of training and validation positions in X, as scikit-learn's `cv` takes them.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from tastemill.engine.task import report_progress
from tastemill.features.word_counts import WordCounts
from tastemill.learn.arrays import Bools, Floats, Ints
from tastemill.learn.blending import blend_weights, class_margins
from tastemill.learn.fitting import Estimator
from tastemill.learn.logistic import penalty_params
from tastemill.learn.splits import Split

MIN_POSTS_PER_LANGUAGE = 50  # for a language to get a model of its own
# The offsets to try on a class's logit. They are ordered by size, so that the smallest wins a tie.
LOGIT_OFFSETS = np.array([0, -0.1, 0.1, -0.2, 0.2, -0.4, 0.4, -0.8, 0.8])


@dataclass
class TfidfGridSearch:
    """A classifier on the tf-idf of the words, with one parameter chosen by its accuracy on validation splits.

    The probabilities are a softmax of the classifier's margins, whose scale is calibrated on the same splits.
    The tf-idf is computed once for the whole search, from all of X. That leaks nothing into the study's scores,
    because X holds none of the posts that the model is scored on.
    """

    classifier: Estimator
    param: str
    grid: list[float]
    tune_thresholds: bool  # whether to also tune an offset for each class's logit
    n_classes: int  # of the study. y may lack some of them
    min_word_count: int

    def fit(self, X: pd.DataFrame, y: Ints, *, splits: list[Split]) -> Self:
        """Tune on the splits, and refit on all posts. Without any split, the middle value of the grid is used."""
        self.vectoriser_ = make_pipeline(WordCounts(self.min_word_count), TfidfTransformer(sublinear_tf=True))
        tfidf = self.vectoriser_.fit_transform(X["words"])
        self.seen_classes_, y = np.unique(y, return_inverse=True)

        self.best_value_ = self.grid[len(self.grid) // 2]
        self.margin_scale_ = 1.0
        self.logit_offsets_: Floats = np.zeros(len(self.seen_classes_))
        if splits:
            self._tune(tfidf, y, splits)

        self.best_estimator_ = clone(self.classifier).set_params(**self._params(self.best_value_))
        self.best_estimator_.fit(tfidf, y)
        return self

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """Return (posts, classes) probabilities, with 0 for each class that the training posts lacked."""
        margins = _margins(self.best_estimator_, self.vectoriser_.transform(X["words"]))
        logits = self.margin_scale_ * margins + self.logit_offsets_
        probabilities = np.zeros((len(X), self.n_classes))
        probabilities[:, self.seen_classes_] = softmax(logits, axis=1)
        return probabilities

    def _tune(self, tfidf: csr_matrix, y: Ints, splits: list[Split]) -> None:
        """Choose the grid value, the scale of the margins and the offsets, on the pooled validation posts."""
        margins_by_split = [
            self._margins_over_grid(tfidf[train], y[train], tfidf[validation]) for train, validation in splits
        ]
        margins = np.concatenate(margins_by_split, axis=1)  # (grid values, validation posts, classes)
        y_validation = np.concatenate([y[validation] for _, validation in splits])

        n_correct = (margins.argmax(axis=2) == y_validation).sum(axis=1)
        best = int(n_correct.argmax())
        self.best_value_ = self.grid[best]
        # In a blend with a single member, that member's weight is the scale that turns its margins into logits.
        (scale,) = blend_weights(margins[[best]], y_validation)
        self.margin_scale_ = float(scale)
        if self.tune_thresholds:
            self.logit_offsets_ = _best_offsets(self.margin_scale_ * margins[best], y_validation)

    def _margins_over_grid(self, X_train: csr_matrix, y_train: Ints, X_validation: csr_matrix) -> Floats:
        """Fit with each grid value, and return the (grid values, validation posts, classes) margins."""
        report_progress()
        # One clone serves the whole grid, so that with `warm_start` each fit starts from the one before.
        classifier = clone(self.classifier)
        margins = []
        for value in self.grid:
            classifier.set_params(**self._params(value))
            classifier.fit(X_train, y_train)
            margins.append(_margins(classifier, X_validation))
        return np.array(margins)

    def _params(self, value: float) -> dict[str, float]:
        """Return the keywords that set the tuned parameter to a value of the grid."""
        if isinstance(self.classifier, LogisticRegression):
            return penalty_params(value)  # how it takes C depends on the version of scikit-learn
        return {self.param: value}


@dataclass
class PerLanguage:
    """A separate copy of a model for each language.

    A language with too few training posts, or with only one class, is left to `model`, which is fitted on all posts.
    """

    model: TfidfGridSearch

    def fit(self, X: pd.DataFrame, y: Ints, *, splits: list[Split]) -> Self:
        """Fit a model for each language that has enough posts, and one for all posts."""
        self.language_models_: dict[str, TfidfGridSearch] = {}
        for language in sorted(X["language"].unique()):
            in_language = (X["language"] == language).to_numpy()
            if in_language.sum() < MIN_POSTS_PER_LANGUAGE or len(set(y[in_language])) < 2:
                continue
            language_splits = _restrict_splits(splits, y, in_language)
            model = copy.copy(self.model)
            self.language_models_[language] = model.fit(X[in_language], y[in_language], splits=language_splits)
        self.model.fit(X, y, splits=splits)
        return self

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """Return (posts, classes) probabilities, each row from the model of the post's language if there is one."""
        probabilities = self.model.predict_proba(X)
        for language, model in self.language_models_.items():
            in_language = (X["language"] == language).to_numpy()
            if in_language.any():
                probabilities[in_language] = model.predict_proba(X[in_language])
        return probabilities


@dataclass
class OnColumn:
    """Gives an estimator one column of X, as scikit-learn's text vectorisers expect."""

    estimator: Estimator
    column: str

    def fit(self, X: pd.DataFrame, y: Ints) -> Self:
        """Fit the estimator on the column."""
        self.estimator.fit(X[self.column], y)
        return self

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """Return the estimator's (posts, classes) probabilities."""
        return np.asarray(self.estimator.predict_proba(X[self.column]))


def _margins(classifier: Estimator, X: csr_matrix) -> Floats:
    """Return (posts, classes) scores: the decision function, or log probabilities for a classifier without one."""
    if hasattr(classifier, "decision_function"):
        return class_margins(classifier.decision_function(X))
    return np.asarray(classifier.predict_log_proba(X))


def _best_offsets(logits: Floats, y: Ints) -> Floats:
    """Find for each class in turn the smallest offset to its logit that gives the most correct predictions."""
    n_classes = logits.shape[1]
    offsets = np.zeros(n_classes)
    one_hot = np.eye(n_classes)
    for label in range(n_classes):
        n_correct = []
        for offset in LOGIT_OFFSETS:
            predictions = (logits + offsets + offset * one_hot[label]).argmax(axis=1)
            n_correct.append((predictions == y).sum())
        offsets[label] = LOGIT_OFFSETS[np.argmax(n_correct)]
    return offsets


def _restrict_splits(splits: list[Split], y: Ints, in_subset: Bools) -> list[Split]:
    """Restrict the splits to a subset of the posts, and renumber their positions to match.

    A split is dropped if it has no validation post left, or cannot train on every class of the subset.
    """
    position_in_subset = in_subset.cumsum() - 1
    classes = set(y[in_subset])
    restricted: list[Split] = []
    for all_train, all_validation in splits:
        train = all_train[in_subset[all_train]]
        validation = all_validation[in_subset[all_validation]]
        if len(validation) and set(y[train]) == classes:
            restricted.append((position_in_subset[train], position_in_subset[validation]))
    return restricted

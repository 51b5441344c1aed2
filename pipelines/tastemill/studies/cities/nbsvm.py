"""NB-SVM, after Wang and Manning: the city study's model `best`.

For each class against the rest, the features are scaled by their naive Bayes log-count ratios, and a linear classifier
is fitted on the result. The features are binary, and come in four *views* of a post, such as its words and its
character n-grams. Each view is a sparse (posts, features) matrix from ngrams.py, and is normalised separately.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack
from scipy.special import softmax
from sklearn.linear_model import Ridge

from tastemill.engine.task import report_progress
from tastemill.learn.arrays import Floats, Ints
from tastemill.studies.cities.ngrams import extract_views

VIEW_WEIGHTS = (1, 1, 2, 0.5)  # prepared words, token n-grams, character n-grams, capitalised words and symbols
SMOOTHING = 0.1  # the pseudo-count of each feature, on average for each class
MIN_CLASS_FRACTION = 1e-3  # keeps both sides of a log-count ratio smoothed, however rare the class
NEGATIVE_RATIO_WEIGHT = 0.5  # a feature's absence from a class is weaker evidence than its presence
RIDGE_PENALTY = 0.8
INVERSE_TEMPERATURE = 3  # of the softmax that turns margins into probabilities
LARGE_CORPUS_POSTS = 10_000  # from this many training posts, a feature must occur in two of them
MIN_SQUARED_NORM = 1e-12  # avoids dividing by zero


@dataclass
class NbSvm:
    """One least-squares SVM (a ridge regression on targets of -1 and 1) for each class, on scaled features.

    X is a DataFrame with each post's cleaned `text` and its prepared `words`.
    """

    n_classes: int

    def fit(self, X: pd.DataFrame, y: Ints) -> Self:
        """Choose the features, and learn each class's feature scales and classifier."""
        views: Sequence[csr_matrix] = extract_views(X)
        min_posts = 2 if len(y) >= LARGE_CORPUS_POSTS else 1
        self.columns_ = [_frequent_columns(view, min_posts) for view in views]
        views = self._select_columns(views)

        one_hot = np.eye(self.n_classes, dtype=np.float32)[y]
        class_fractions = one_hot.mean(axis=0)
        self.scales_ = [_feature_scales(view.T @ one_hot, class_fractions) for view in views]

        self.weights_ = []
        self.intercepts_ = []
        for label in range(self.n_classes):
            report_progress()
            targets = 2 * one_hot[:, label] - 1
            ridge = Ridge(RIDGE_PENALTY, solver="sparse_cg", tol=1e-3)
            ridge.fit(self._scale_for_class(views, label), targets)
            self.weights_.append(ridge.coef_)
            self.intercepts_.append(float(ridge.intercept_))
        return self

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """Return (posts, classes) probabilities."""
        views = self._select_columns(extract_views(X))
        scores_by_class = [self._scale_for_class(views, label) @ weights for label, weights in enumerate(self.weights_)]
        margins = np.transpose(scores_by_class) + self.intercepts_
        return np.asarray(softmax(INVERSE_TEMPERATURE * margins, axis=1))

    def _select_columns(self, views: Sequence[csr_matrix]) -> list[csr_matrix]:
        """Keep the features that `fit` chose. A view without any keeps its first column, so that it is not empty."""
        selected = []
        for view, columns in zip(views, self.columns_, strict=True):
            selected.append(view[:, columns] if len(columns) else view[:, [0]])
        return selected

    def _scale_for_class(self, views: Sequence[csr_matrix], label: int) -> csr_matrix:
        """Scale the features for one class, and put the views side by side.

        Each view's part of a row is normalised, so that its squared length is the view's fraction of `VIEW_WEIGHTS`.
        """
        scaled_views = []
        for view, scales, weight in zip(views, self.scales_, VIEW_WEIGHTS, strict=True):
            class_scales = scales[:, label]
            # The view is binary, so a scaled entry is just its feature's scale.
            squared_norms = (view @ class_scales**2).clip(MIN_SQUARED_NORM)
            row_divisors = np.sqrt(squared_norms * sum(VIEW_WEIGHTS) / weight)
            entries_per_row = np.diff(view.indptr)
            values = class_scales[view.indices] / np.repeat(row_divisors, entries_per_row)
            scaled_views.append(csr_matrix((values, view.indices, view.indptr), shape=view.shape))
        return hstack(scaled_views, format="csr")


def _frequent_columns(view: csr_matrix, min_posts: int) -> Ints:
    """Return the features that at least `min_posts` posts have."""
    posts_with_feature = np.bincount(view.indices, minlength=1)
    return np.flatnonzero(posts_with_feature >= min_posts)


def _feature_scales(post_counts: Floats, class_fractions: Floats) -> Floats:
    """Return how strongly each feature speaks for or against each class: the size of its log-count ratio.

    `post_counts` is the number of posts of each class that have each feature. It and the result are
    (features, classes).
    """
    # The pseudo-counts are divided between a class and the rest in proportion to their sizes.
    total_smoothing = SMOOTHING * len(class_fractions)
    class_smoothing = total_smoothing * class_fractions.clip(MIN_CLASS_FRACTION, 1 - MIN_CLASS_FRACTION)
    in_class = post_counts + class_smoothing
    in_rest = post_counts.sum(axis=1, keepdims=True) - post_counts + total_smoothing - class_smoothing

    # The feature's relative frequency in the class, over that in the rest.
    log_ratios = np.log(in_class / in_class.sum(axis=0) * in_rest.sum(axis=0) / in_rest)
    scales = np.where(log_ratios > 0, log_ratios, -NEGATIVE_RATIO_WEIGHT * log_ratios)
    return np.asarray(scales, np.float32)

"""The best model of the fan study: tf-idf with subreddit embeddings, blended with naive Bayes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from tastemill.engine.task import report_progress
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.blending import blend_weights, class_margins
from tastemill.learn.logistic import logistic_regression, penalty_params
from tastemill.learn.splits import Split

DIMENSIONS = 128
MAX_EMBEDDED_AUTHORS = 50_000  # of the fans, and as many others
PENALTIES = (0.3, 1.5)  # as C, the strongest first
PRIOR_FANS = 8  # a subreddit's leaning is drawn toward none, as by so many fans


class TasteBlend(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """On comment counts. The classes weigh the same, however many fans each has."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, splits: Sequence[Split] = (), others: Any = None) -> Self:
        """`splits` choose the penalty and the blend. `others` are the counts of people who are no fans."""
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_non_negative(X, "TasteBlend")
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        self.tfidf_ = TfidfTransformer().fit(X)
        authors = scipy.sparse.csr_matrix(X[:MAX_EMBEDDED_AUTHORS])
        self.embeddings_ = self._embed(authors if others is None else scipy.sparse.vstack([authors, others]))
        features, used = self._features(X)
        self.weights_: Floats
        C, self.weights_ = _tune(features, used, y, splits) if splits else (PENALTIES[0], np.ones(2))
        self.logistic_, self.leanings_ = _logistic(C).fit(features, y), _leanings(used, y)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        features, used = self._features(validate_data(self, X, accept_sparse="csr", reset=False))
        members = [class_margins(self.logistic_.decision_function(features)), _bayes(used, self.leanings_)]
        return np.asarray(softmax(np.tensordot(self.weights_, members, 1), axis=1))

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _embed(self, counts: Any) -> Floats:
        """Vectors whose products are the leading part of the subreddits' cosine similarities by who posts in them."""
        weighted = self._weighted(counts)
        unit = weighted.multiply(1 / np.sqrt(weighted.multiply(weighted).sum(axis=0) + 1)).tocsr().astype(np.float32)
        dimensions = min(DIMENSIONS, *unit.shape)
        _, strengths, axes = randomized_svd(unit, dimensions, n_iter=3, random_state=self.random_state)
        return np.asarray(axes.T * np.sqrt(strengths**2 - strengths[-1] ** 2))

    def _weighted(self, counts: Any) -> Any:
        damped = scipy.sparse.csr_matrix(counts, dtype=np.float64, copy=True)
        damped.data = 1 + np.log(damped.data.clip(1))
        return self.tfidf_.transform(damped)

    def _features(self, counts: Any) -> tuple[Any, Any]:
        """For the logistic regression, and whether a fan uses each subreddit."""
        weighted = self._weighted(counts)
        embedded = scipy.sparse.csr_matrix(normalize(weighted @ self.embeddings_))
        return scipy.sparse.hstack([weighted, embedded], format="csr"), weighted.sign()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags


def _tune(features: Any, used: Any, y: Ints, splits: Sequence[Split]) -> tuple[float, Floats]:
    margins: dict[float, list[Floats]] = {C: [] for C in PENALTIES}
    for train, check in splits:
        report_progress()
        model, rows = _logistic(PENALTIES[0]).set_params(warm_start=True), features[train]
        for C in PENALTIES:
            model.set_params(**penalty_params(C)).fit(rows, y[train])
            margins[C].append(class_margins(model.decision_function(features[check])))
    bayes = np.vstack([_bayes(used[check], _leanings(used[train], y[train])) for train, check in splits])
    truth = np.concatenate([y[check] for _, check in splits])
    balance = compute_sample_weight("balanced", truth)
    C = max(PENALTIES, key=lambda C: balance @ np.log(softmax(np.vstack(margins[C]), axis=1)[range(len(truth)), truth]))
    return C, blend_weights(np.array([np.vstack(margins[C]), bayes]), truth, balance)


def _logistic(C: float) -> LogisticRegression:
    return logistic_regression(C=C, class_weight="balanced", max_iter=1000)


def _leanings(used: Any, y: Ints) -> Floats:
    """(subreddits, classes): the log of each subreddit's share of a class's activity, less its mean."""
    fans = used.T @ np.eye(y.max() + 1)[y]
    totals = fans.sum(axis=0) + 1
    shares = np.log((fans + PRIOR_FANS * totals / totals.sum()) / totals)
    return np.asarray(shares - shares.mean(axis=1, keepdims=True))


def _bayes(used: Any, leanings: Floats) -> Floats:
    """A fan's subreddits are far from independent, so their evidence grows only as the root of their number."""
    return np.asarray(normalize(used) @ leanings)

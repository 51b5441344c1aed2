"""The estimator of the fan study's model `best`, which blends two classifiers of comment counts by subreddit.

One is a logistic regression on the tf-idf of the counts and on subreddit embeddings. The other is naive Bayes on
whether a fan comments in each subreddit. A weighted sum of their scores gives the logits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse
from scipy.sparse import csr_matrix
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

EMBEDDING_DIMENSIONS = 128
MAX_EMBEDDING_FANS = 50_000  # the embeddings are learned from this many fans, besides the unlabelled people
C_CANDIDATES = (0.3, 1.5)  # the strongest penalty first, since each fit starts from the one before
PRIOR_FANS = 8  # naive Bayes adds this many fans to each subreddit, divided among the classes by their activity


class TasteBlend(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies people by their comment counts, (people, subreddits). Classes weigh the same, whatever their size."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, splits: Sequence[Split] = (), unlabelled: Any = None) -> Self:
        """Fit the embeddings and both classifiers.

        `splits` of the examples choose the penalty and the blend's weights. Without any, the penalty is the strongest
        and the weights are equal. `unlabelled` holds the counts of further people, which only the embeddings use.
        """
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_non_negative(X, "TasteBlend")
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        self.tfidf_ = TfidfTransformer().fit(X)
        self.embeddings_ = self._learn_embeddings(X, unlabelled)

        features, presence = self._features(X)
        self.blend_weights_: Floats
        if splits:
            C, self.blend_weights_ = _tune(features, presence, y, splits)
        else:
            C = C_CANDIDATES[0]
            self.blend_weights_ = np.ones(2)
        self.logistic_ = _balanced_logistic(C).fit(features, y)
        self.log_ratios_ = _fit_naive_bayes(presence, y)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        features, presence = self._features(X)
        logistic_scores = class_margins(self.logistic_.decision_function(features))
        bayes_scores = _naive_bayes_scores(presence, self.log_ratios_)
        logits = np.tensordot(self.blend_weights_, [logistic_scores, bayes_scores], 1)
        return np.asarray(softmax(logits, axis=1))

    def predict(self, X: Any) -> Any:
        """Return the most likely class."""
        most_likely = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_likely]

    def _learn_embeddings(self, X: Any, unlabelled: Any) -> Floats:
        """Return (subreddits, dimensions): vectors whose dot products follow the cosine similarities of the columns."""
        counts = csr_matrix(X[:MAX_EMBEDDING_FANS])
        if unlabelled is not None:
            counts = scipy.sparse.vstack([counts, unlabelled])
        tfidf = self._tfidf(counts)
        # Adding 1 shrinks the columns of rare subreddits, and keeps an empty column from dividing by zero.
        column_norms = np.sqrt(tfidf.multiply(tfidf).sum(axis=0) + 1)
        scaled = tfidf.multiply(1 / column_norms).tocsr().astype(np.float32)

        dimensions = min(EMBEDDING_DIMENSIONS, *scaled.shape)
        _, singular_values, components = randomized_svd(scaled, dimensions, n_iter=3, random_state=self.random_state)
        # A dimension counts by how much more variance it has than the weakest one.
        excess_variances = singular_values**2 - singular_values[-1] ** 2
        return np.asarray(components.T * np.sqrt(excess_variances))

    def _tfidf(self, counts: Any) -> csr_matrix:
        """Return the tf-idf of the counts, with the term frequency 1 + log(count)."""
        frequencies = csr_matrix(counts, dtype=np.float64, copy=True)
        frequencies.data = 1 + np.log(frequencies.data.clip(1))
        return self.tfidf_.transform(frequencies)

    def _features(self, counts: Any) -> tuple[csr_matrix, csr_matrix]:
        """Return the features of the logistic regression, and those of naive Bayes: 1 wherever there is a comment."""
        tfidf = self._tfidf(counts)
        person_embeddings = csr_matrix(normalize(tfidf @ self.embeddings_))
        return scipy.sparse.hstack([tfidf, person_embeddings], format="csr"), tfidf.sign()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # on the data of scikit-learn's checks, which are not counts
        return tags


def _tune(features: csr_matrix, presence: csr_matrix, y: Ints, splits: Sequence[Split]) -> tuple[float, Floats]:
    """Choose the logistic regression's C, and then the blend's weights, by the log loss on the validation examples."""
    logistic_scores = _validation_scores_by_penalty(features, y, splits)
    bayes_scores = []
    for train, validation in splits:
        log_ratios = _fit_naive_bayes(presence[train], y[train])
        bayes_scores.append(_naive_bayes_scores(presence[validation], log_ratios))
    y_validation = np.concatenate([y[validation] for _, validation in splits])
    sample_weight = compute_sample_weight("balanced", y_validation)

    def log_likelihood(C: float) -> float:
        probabilities = softmax(logistic_scores[C], axis=1)
        of_true_class = probabilities[np.arange(len(y_validation)), y_validation]
        return float(sample_weight @ np.log(of_true_class))

    best_C = max(C_CANDIDATES, key=log_likelihood)
    scores = np.array([logistic_scores[best_C], np.vstack(bayes_scores)])
    return best_C, blend_weights(scores, y_validation, sample_weight)


def _validation_scores_by_penalty(features: csr_matrix, y: Ints, splits: Sequence[Split]) -> dict[float, Floats]:
    """Return for each C the logistic regression's scores, (validation examples of all splits, classes)."""
    scores: dict[float, list[Floats]] = {C: [] for C in C_CANDIDATES}
    for train, validation in splits:
        report_progress()
        regression = _balanced_logistic(C_CANDIDATES[0]).set_params(warm_start=True)
        training_features = features[train]
        for C in C_CANDIDATES:
            regression.set_params(**penalty_params(C)).fit(training_features, y[train])
            scores[C].append(class_margins(regression.decision_function(features[validation])))
    return {C: np.vstack(scores_by_split) for C, scores_by_split in scores.items()}


def _balanced_logistic(C: float) -> LogisticRegression:
    return logistic_regression(C=C, class_weight="balanced", max_iter=1000)


def _fit_naive_bayes(presence: csr_matrix, y: Ints) -> Floats:
    """Return (subreddits, classes): the log of a subreddit's fraction of a class's activity, centred over classes."""
    one_hot = np.eye(y.max() + 1)[y]
    fans = presence.T @ one_hot
    class_totals = fans.sum(axis=0) + 1
    prior_fans = PRIOR_FANS * class_totals / class_totals.sum()
    log_fractions = np.log((fans + prior_fans) / class_totals)
    return np.asarray(log_fractions - log_fractions.mean(axis=1, keepdims=True))


def _naive_bayes_scores(presence: csr_matrix, log_ratios: Floats) -> Floats:
    """Sum the log ratios of each fan's subreddits, and divide by the square root of their number.

    A fan's subreddits are far from independent, so the plain sum would overstate the evidence.
    """
    return np.asarray(normalize(presence) @ log_ratios)

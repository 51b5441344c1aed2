"""Restricted Boltzmann machines (RBMs) for sparse binary features: one transformer and one classifier.

Both train in float32 for speed, and compute their outputs in float64.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tastemill.engine.task import report_progress
from tastemill.learn.arrays import Bools, Floats, Ints

BATCH_SIZE = 256
MIN_STEPS = 400  # a small data set gets further epochs, to reach this many steps
STEPS_PER_PROGRESS_REPORT = 100

# Settings of SparseRBM.
N_CHAINS = 24
INITIAL_WEIGHT_STD = 0.05
INITIAL_HIDDEN_BIAS = -2  # the hidden units start mostly off
MIN_FEATURE_RATE = 1e-4  # keeps the logit of a constant feature finite

# Settings of DiscriminativeRBM.
INITIAL_FEATURE_WEIGHT_STD = 0.01
INITIAL_LABEL_WEIGHT_STD = 0.3
MOMENTUM = 0.9


class _SparseInputEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of estimators that take a sparse matrix, and work on it in float32."""

    def _validate_new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SparseRBM(TransformerMixin, _SparseInputEstimator):  # type: ignore[misc]
    """A Bernoulli RBM, trained by persistent contrastive divergence.

    scikit-learn's `BernoulliRBM` runs a dense Gibbs chain for each row of a batch, and spends its first epochs learning
    that most features are off. This one runs a few chains beside a large sparse batch, and fixes the visible biases
    at the logits of the features' rates.
    """

    def __init__(
        self, hidden: int = 100, epochs: int = 10, learning_rate: float = 2.0, random_state: int | None = None
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the weights, (features, hidden), and the hidden biases. The labels are not used."""
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float32)
        rng = check_random_state(self.random_state)
        gibbs_rng = np.random.default_rng(rng.randint(2**31))  # unlike a RandomState, it can draw float32
        weights = rng.normal(0, INITIAL_WEIGHT_STD, (X.shape[1], self.hidden)).astype(np.float32)
        feature_rates = np.asarray(X.mean(axis=0)).ravel().clip(MIN_FEATURE_RATE, 1 - MIN_FEATURE_RATE)
        visible_bias = logit(feature_rates).astype(np.float32)
        hidden_bias = np.full(self.hidden, INITIAL_HIDDEN_BIAS, np.float32)
        chain_states = np.zeros((N_CHAINS, self.hidden), np.float32)  # of the hidden units

        for batch in _reporting_progress(_minibatches(X, self.epochs, rng)):
            sampled = _sample_bernoulli(chain_states @ weights.T + visible_bias, gibbs_rng)
            # Most features are off in every chain, so the negative phase works on the others alone.
            active_features = np.flatnonzero(sampled.any(axis=0))
            negative_visible = sampled[:, active_features].astype(np.float32)
            positive_hidden = _sigmoid(batch.X @ weights + hidden_bias)
            negative_hidden = _sigmoid(negative_visible @ weights[active_features] + hidden_bias)

            positive_rate = self.learning_rate / len(batch.rows)
            negative_rate = self.learning_rate / N_CHAINS
            weights += batch.X.T @ (positive_rate * positive_hidden)
            weights[active_features] -= negative_visible.T @ (negative_rate * negative_hidden)
            hidden_bias += positive_rate * positive_hidden.sum(axis=0) - negative_rate * negative_hidden.sum(axis=0)

            uniform = gibbs_rng.random(negative_hidden.shape, np.float32)
            chain_states = (uniform < negative_hidden).astype(np.float32)

        self.weights_ = weights
        self.hidden_bias_ = hidden_bias
        return self

    def transform(self, X: Any) -> Floats:
        """Return the probability that each hidden unit is on."""
        X = self._validate_new_data(X)
        return np.asarray(expit(X @ self.weights_.astype(np.float64) + self.hidden_bias_))


class DiscriminativeRBM(ClassifierMixin, _SparseInputEstimator):  # type: ignore[misc]
    """Larochelle and Bengio's RBM over features and label, trained on the exact gradient of log p(label | features).

    `C` is the inverse strength of the L2 penalty on the features' weights.
    """

    def __init__(
        self,
        hidden: int = 32,
        epochs: int = 10,
        learning_rate: float = 0.2,
        C: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.C = C
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit by gradient ascent with momentum, at a learning rate that falls linearly to zero."""
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32)
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        rng = check_random_state(self.random_state)
        self._initialise(X.shape[1], rng)

        parameters = [self.weights_, self.label_weights_, self.label_bias_]  # updated in place
        velocities = [np.zeros_like(parameter) for parameter in parameters]
        weight_decay = min(1 / (self.C * len(y)), 1)
        batches = _minibatches(X, self.epochs, rng)
        for step, batch in enumerate(_reporting_progress(batches)):
            gradients = self._gradients(batch.X, y[batch.rows], weight_decay)
            learning_rate = self.learning_rate * (1 - step / len(batches))
            for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
                velocity *= MOMENTUM
                velocity += gradient
                parameter += learning_rate * velocity
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        X = self._validate_new_data(X)
        _, probabilities = self._forward(X, self.weights_.astype(np.float64))
        return probabilities

    def predict(self, X: Any) -> Any:
        """Return the most likely class."""
        most_likely = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_likely]

    def _initialise(self, n_features: int, rng: np.random.RandomState) -> None:
        n_classes = len(self.classes_)
        self.weights_ = rng.normal(0, INITIAL_FEATURE_WEIGHT_STD, (n_features, self.hidden)).astype(np.float32)
        # Exactly one label is on, so the labels' weights also serve as the hidden biases.
        self.label_weights_ = rng.normal(0, INITIAL_LABEL_WEIGHT_STD, (n_classes, self.hidden)).astype(np.float32)
        # These biases make all classes equally likely for an example without features.
        self.label_bias_ = (-_softplus(self.label_weights_).sum(axis=1)).astype(np.float32)

    def _forward(self, X: Any, weights: Floats) -> tuple[Floats, Floats]:
        """Return the hidden units' inputs, (examples, classes, hidden), and the probability of each class."""
        hidden_inputs = (X @ weights)[:, np.newaxis] + self.label_weights_
        logits = _softplus(hidden_inputs).sum(axis=2) + self.label_bias_
        return hidden_inputs, softmax(logits, axis=1)

    def _gradients(self, X: Any, y: Ints, weight_decay: float) -> list[Floats]:
        """Return the gradients of a batch's mean log likelihood for `weights_`, `label_weights_` and `label_bias_`."""
        hidden_inputs, probabilities = self._forward(X, self.weights_)
        one_hot = np.eye(len(self.classes_), dtype=np.float32)[y]
        logit_gradients = (one_hot - probabilities) / len(y)
        input_gradients = logit_gradients[:, :, np.newaxis] * _sigmoid(hidden_inputs)
        return [
            X.T @ input_gradients.sum(axis=1) - weight_decay * self.weights_,
            input_gradients.sum(axis=0),
            logit_gradients.sum(axis=0),
        ]


class _Batch(NamedTuple):
    X: Any
    rows: Ints  # the examples' positions in the training data


def _minibatches(X: Any, epochs: int, rng: np.random.RandomState) -> list[_Batch]:
    """Return the batch for each training step. All epochs use the same ones, since slicing costs more than a step."""
    order = rng.permutation(X.shape[0])
    batches = []
    for positions in gen_batches(len(order), BATCH_SIZE, min_batch_size=BATCH_SIZE // 2):
        rows = order[positions]
        batches.append(_Batch(X[rows], rows))
    min_epochs = math.ceil(MIN_STEPS / len(batches))
    return batches * max(epochs, min_epochs)


def _reporting_progress(batches: list[_Batch]) -> Iterator[_Batch]:
    """Yield the batches, and report from time to time that the task is still making progress."""
    for step, batch in enumerate(batches):
        if step % STEPS_PER_PROGRESS_REPORT == 0:
            report_progress()
        yield batch


def _sample_bernoulli(logits: Floats, rng: np.random.Generator) -> Bools:
    """Draw booleans, each true with the probability expit(logit)."""
    # This is `expit(logits) > uniform`, rearranged to use the faster tanh.
    return np.tanh(logits / 2) > 2 * rng.random(logits.shape, np.float32) - 1


def _sigmoid(x: Floats) -> Floats:
    """Compute `expit`, several times as fast as SciPy does on float32."""
    return np.asarray(np.tanh(x / 2) / 2 + 0.5)


def _softplus(x: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, x))

"""Restricted Boltzmann machines for sparse booleans."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tastemill.engine.task import report_progress
from tastemill.learn.arrays import Floats

BATCH = 256
CHAINS = 24
MIN_STEPS = 400  # few examples are gone through more often
MOMENTUM = 0.9


class _Machine(BaseEstimator):  # type: ignore[misc]
    def _batches(self, X: Any, epochs: int, rng: np.random.RandomState) -> list[tuple[Any, Any]]:
        """The rows of each step, and their numbers. They are cut once, since slicing costs more than a step."""
        order = rng.permutation(X.shape[0])
        batches = [(X[order[rows]], order[rows]) for rows in gen_batches(len(order), BATCH, min_batch_size=BATCH // 2)]
        return batches * max(epochs, -(-MIN_STEPS // len(batches)))

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SparseRBM(TransformerMixin, _Machine):  # type: ignore[misc]
    """A Bernoulli RBM, trained by persistent contrastive divergence.

    scikit-learn's runs a dense Gibbs chain for each row of a batch, and spends its first epochs learning that most
    features are off. This one runs a few chains beside a large sparse batch, and starts from the features' rates.
    """

    def __init__(self, hidden: int = 100, epochs: int = 10, rate: float = 2.0, random_state: int | None = None) -> None:
        self.hidden, self.epochs, self.rate, self.random_state = hidden, epochs, rate, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X, rng = validate_data(self, X, accept_sparse="csr", dtype=np.float32), check_random_state(self.random_state)
        draws = np.random.default_rng(rng.randint(2**31))
        weights = rng.normal(0, 0.05, (X.shape[1], self.hidden)).astype(np.float32)
        visible_bias = logit(np.asarray(X.mean(axis=0)).ravel().clip(1e-4, 1 - 1e-4)).astype(np.float32)
        hidden_bias, chains = np.full(self.hidden, -2, np.float32), np.zeros((CHAINS, self.hidden), np.float32)
        for step, (batch, _) in enumerate(self._batches(X, self.epochs, rng)):
            if step % 100 == 0:
                report_progress()
            # An event has the probability expit(x) if x exceeds logistic noise; tanh is the quickest way there.
            dreamt = np.tanh((chains @ weights.T + visible_bias) / 2) > 2 * draws.random((CHAINS, X.shape[1]), "f") - 1
            on = np.flatnonzero(dreamt.any(axis=0))
            dream = dreamt[:, on].astype(np.float32)
            seen, imagined = _sigmoid(batch @ weights + hidden_bias), _sigmoid(dream @ weights[on] + hidden_bias)
            up, down = self.rate / batch.shape[0], self.rate / CHAINS
            weights += batch.T @ (up * seen)
            weights[on] -= dream.T @ (down * imagined)
            hidden_bias += up * seen.sum(axis=0) - down * imagined.sum(axis=0)
            chains = (draws.random(imagined.shape, "f") < imagined).astype(np.float32)
        self.weights_, self.hidden_bias_ = weights, hidden_bias
        return self

    def transform(self, X: Any) -> Floats:
        return np.asarray(expit(self._checked(X) @ self.weights_.astype(np.float64) + self.hidden_bias_))


class DiscriminativeRBM(ClassifierMixin, _Machine):  # type: ignore[misc]
    """Larochelle and Bengio's RBM over features and label, trained on the exact gradient of log p(label | features)."""

    def __init__(
        self, hidden: int = 32, epochs: int = 10, rate: float = 0.2, C: float = 0.1, random_state: int | None = None
    ) -> None:
        self.hidden, self.epochs, self.rate, self.C, self.random_state = hidden, epochs, rate, C, random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32)
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        rng, classes = check_random_state(self.random_state), len(self.classes_)
        self.weights_ = rng.normal(0, 0.01, (X.shape[1], self.hidden)).astype(np.float32)
        self.label_weights_ = rng.normal(0, 0.3, (classes, self.hidden)).astype(np.float32)  # with the hidden biases
        self.label_bias_ = (-np.logaddexp(0, self.label_weights_).sum(axis=1)).astype(np.float32)
        parameters = [self.weights_, self.label_weights_, self.label_bias_]
        velocities, batches = list(map(np.zeros_like, parameters)), self._batches(X, self.epochs, rng)
        for step, (batch, rows) in enumerate(batches):
            if step % 100 == 0:
                report_progress()
            inputs, p = self._forward(batch, self.weights_)
            surprise = (np.eye(classes, dtype=np.float32)[y[rows]] - p) / len(rows)
            pull = surprise[:, :, None] * _sigmoid(inputs)
            decay = min(1 / (self.C * len(y)), 1)
            slopes = [batch.T @ pull.sum(axis=1) - decay * self.weights_, pull.sum(axis=0), surprise.sum(axis=0)]
            for parameter, velocity, slope in zip(parameters, velocities, slopes, strict=True):
                velocity *= MOMENTUM
                velocity += slope
                parameter += self.rate * (1 - step / len(batches)) * velocity
        return self

    def predict_proba(self, X: Any) -> Floats:
        return self._forward(self._checked(X), self.weights_.astype(np.float64))[1]

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _forward(self, X: Any, weights: Floats) -> tuple[Floats, Floats]:
        """The hidden units' inputs, (examples, classes, hidden), and the probability of each class."""
        inputs = (X @ weights)[:, None] + self.label_weights_
        return inputs, softmax(np.logaddexp(0, inputs).sum(axis=2) + self.label_bias_, axis=1)


def _sigmoid(x: Floats) -> Floats:
    """Several times as fast as `expit` on float32."""
    return np.asarray(np.tanh(x / 2) / 2 + 0.5)

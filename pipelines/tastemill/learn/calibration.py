"""Temperature scaling: one power for all of a model's probabilities, fitted to its out-of-fold predictions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tastemill.learn.arrays import Floats
from tastemill.learn.metrics import MIN_PROBABILITY, Outcome
from tastemill.learn.predictions import Predictions

MAX_LABELS = 200_000  # more are subsampled: this is plenty to fit one parameter
INVERSE_TEMPERATURE_BOUNDS = (0.01, 4)


def fit_inverse_temperature(outcomes: list[Outcome]) -> float:
    """Find the power of the probabilities that gives these held-out examples the least log loss."""
    from scipy.optimize import minimize_scalar

    y = np.concatenate([outcome.y[outcome.y >= 0] for outcome in outcomes])
    probabilities = np.concatenate([outcome.p[outcome.y >= 0] for outcome in outcomes])
    answered = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    stride = len(y) // MAX_LABELS + 1
    rows = answered[::stride]
    y = y[rows]
    probabilities = probabilities[rows]

    def log_loss(inverse_temperature: float) -> float:
        of_true_class = _scale(probabilities, inverse_temperature)[np.arange(len(y)), y]
        return float(-np.log(of_true_class).mean())

    optimum = minimize_scalar(log_loss, bounds=INVERSE_TEMPERATURE_BOUNDS, options={"xatol": 1e-3})
    return round(float(optimum.x), 3)


def calibrate(predictions: Predictions, inverse_temperature: float) -> Predictions:
    """Scale the probabilities. The predicted classes stay as they are."""
    scaled = _scale(predictions.outcome.p, inverse_temperature)
    return replace(predictions, outcome=predictions.outcome._replace(p=scaled))


def _scale(probabilities: Floats, inverse_temperature: float) -> Floats:
    powers = probabilities.astype(np.float64).clip(MIN_PROBABILITY) ** inverse_temperature
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))

"""Scores of out-of-fold predictions, with bootstrapped intervals."""

from __future__ import annotations

import msgspec
import numpy as np

from tastemill.learn.examples import Floats

RESAMPLES = 1000
MOST_UNITS = 5000  # beyond this, examples are resampled in interleaved bundles
CONFIDENCE = 0.95


class Score(msgspec.Struct, frozen=True):
    model: str
    metric: str
    value: float  # the mean over folds
    low: float
    high: float
    folds: list[float]


def summarise(model: str, metric: str, by_fold: list[Floats], seed: int) -> Score:
    """`by_fold` holds the metric's value for each held-out example."""
    means = [float(values.mean()) for values in by_fold]
    value = float(np.mean(means))
    low, high = _bootstrap(np.concatenate(by_fold), seed)
    return Score(model, metric, value, max(value + low, 0), value + high, means)


def _bootstrap(values: Floats, seed: int) -> tuple[float, float]:
    """How far the mean strays, down and up, when the examples are drawn again."""
    unit = np.arange(len(values)) % MOST_UNITS
    sums, sizes = np.bincount(unit, values), np.bincount(unit)
    draws = np.random.default_rng(seed).integers(len(sums), size=(RESAMPLES, len(sums)), dtype=np.int32)
    means = sums[draws].sum(axis=1) / sizes[draws].sum(axis=1)
    low, high = np.quantile(means - values.mean(), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)

"""Scores of out-of-fold predictions, with bootstrapped intervals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tastemill.learn.examples import Floats, Ints
from tastemill.learn.metrics import ForEachClass, Metric, Outcome
from tastemill.learn.model import one_blas_thread
from tastemill.learn.predictions import Predictions, fit_sharpness
from tastemill.learn.splits import stable_hash

RESAMPLES = 1000
UNITS = 4096  # groups are hashed into so many, and these are resampled: every model then meets the same draws
TAILS = [0.025, 0.975]
ALL = "all"


class Score(msgspec.Struct, frozen=True):
    model: str
    metric: str
    value: float  # the mean over folds
    low: float
    high: float
    folds: list[float | None]  # None where a fold lacks what the metric needs. Empty if it is measured across folds
    subset: str = ALL


class Evaluation(msgspec.Struct, frozen=True):
    scores: list[Score]
    sharpness: float
    # By subset: how far each resample of the first metric strays. Two models' differences are paired.
    draws: dict[str, list[float]]
    chosen: list[Any]  # of a swept model, the value that each fold chose

    def first(self, subset: str = ALL) -> Score:
        return next(score for score in self.scores if score.subset == subset)

    def less(self, other: Evaluation, subset: str = ALL) -> tuple[float, float, float]:
        """The paired difference in the first metric, and the ends of its interval."""
        difference = self.first(subset).value - other.first(subset).value
        return difference, *interval(difference, np.subtract(self.draws[subset], other.draws[subset]))


@dataclass(frozen=True)
class Scoring:
    metrics: list[Metric | ForEachClass]  # the first is the headline
    # Further subsets of a fold, as the rows of each by its name.
    subsets: Callable[[Predictions, int], dict[str, Ints]] | None = None


class Measured(NamedTuple):
    """A metric on one fold."""

    values: Floats
    units: Ints


def score(model: str, folds: Sequence[Predictions], scoring: Scoring, classes: list[str], seed: int) -> Evaluation:
    folds = list(folds)
    measured: dict[tuple[str, str], dict[int, Measured]] = {}
    for number, fold in enumerate(folds):
        for key, values in _measure(fold, scoring, classes, seed):
            measured.setdefault(key, {})[number] = values
    scores, draws = [], {}
    for (subset, metric), by_fold in measured.items():
        strays = bootstrap(list(by_fold.values()), seed)
        means = {number: float(values.mean()) for number, (values, _) in by_fold.items()}
        value = float(np.mean(list(means.values())))
        low, high = interval(value, strays)
        span = max(low, 0), min(high, max(float(values.max()) for values, _ in by_fold.values()))
        scores.append(Score(model, metric, value, *span, list(map(means.get, range(len(folds)))), subset))
        if metric == scores[0].metric:
            draws[subset] = strays.round(6).tolist()
    if folds[0].noted("weights"):
        spread = float(np.std([fold.noted("weights") for fold in folds], axis=0, ddof=1).mean())
        scores.append(Score(model, "instability", spread, spread, spread, []))
    chosen = [value for fold in folds if (value := fold.noted("value")) is not None]
    return Evaluation(scores, fit_sharpness([fold.outcome for fold in folds]), draws, chosen)


def bootstrap(folds: list[Measured], seed: int) -> Floats:
    """How far the mean strays each time that the groups are drawn again. A group is one unit in all repeats."""
    values, units = (np.concatenate(column) for column in zip(*folds, strict=True))
    totals = np.column_stack([np.bincount(units, values - values.mean(), UNITS), np.bincount(units, minlength=UNITS)])
    with one_blas_thread():
        sums, sizes = (_times_drawn(seed) @ totals.astype(np.float32)).T
    return np.asarray(sums / sizes.clip(1), np.float64)


def interval(value: float, strays: Floats) -> tuple[float, float]:
    low, high = np.quantile(strays, TAILS)
    return value + float(low), value + float(high)


@lru_cache(1)
def _times_drawn(seed: int) -> Floats:
    draws = np.random.default_rng(seed).integers(UNITS, size=(RESAMPLES, UNITS), dtype=np.uint16)
    return np.array([np.bincount(draw, minlength=UNITS) for draw in draws], np.float32)


def _measure(
    fold: Predictions, scoring: Scoring, classes: list[str], seed: int
) -> Iterator[tuple[tuple[str, str], Measured]]:
    """By subset and metric. A model is scored only on the subsets that it answers in full."""
    units, answered = (stable_hash(fold.groups, 0, purpose="resampling") % np.uint64(UNITS)), fold.answered
    subsets = {ALL: np.arange(len(units)), **(scoring.subsets(fold, seed) if scoring.subsets else {})}
    for subset, rows in subsets.items():
        if not len(rows) or not answered[rows].all():
            continue
        outcome = Outcome(*(values[rows] for values in fold.outcome))
        for metric in scoring.metrics:
            if not isinstance(metric, ForEachClass):
                found = {(subset, metric.__name__): metric(outcome)}
            else:
                each = enumerate(classes if subset == ALL else [])
                found = {(name, metric.metric.__name__): metric.metric(outcome, label) for label, name in each}
            for key, values in found.items():
                if not np.isnan(values).any():
                    yield key, Measured(values, units[rows].astype(np.int64))

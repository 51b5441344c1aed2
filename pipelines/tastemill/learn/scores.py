"""Scoring a model's out-of-fold predictions: each metric, on all examples and on the study's subsets of them.

A study's first metric is its *headline*. A *subset* names the examples that a score is about, such as all of them or
one class. Intervals come from bootstrap resamples, which are the same for every model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.bootstrap import FoldValues, bootstrap, buckets_of, interval
from tastemill.learn.calibration import fit_inverse_temperature
from tastemill.learn.examples import ALL
from tastemill.learn.metrics import ForEachClass, Metric, Outcome, is_fraction
from tastemill.learn.predictions import Predictions


@dataclass(frozen=True)
class Scoring:
    """What a study measures."""

    metrics: Mapping[str, Metric | ForEachClass]  # by the name that `metrics` shows. The first is the headline
    # subsets(predictions, seed) returns the rows of further subsets of a fold, by name.
    subsets: Callable[[Predictions, int], dict[str, Ints]] | None = None
    version: int | str = 1  # change it whenever the same names come to mean other metrics or subsets

    def cache_key(self) -> dict[str, Any]:
        """Return what decides the scores."""
        return {"metrics": list(self.metrics), "has_subsets": bool(self.subsets), "version": self.version}


class Score(msgspec.Struct, frozen=True):
    """One metric of one model, with its 95% interval."""

    model: str
    metric: str
    value: float  # the mean over folds
    low: float
    high: float
    folds: list[float | None]  # None where a fold lacks what the metric needs. Empty if it is measured across folds
    subset: str = ALL


class Evaluation(msgspec.Struct, frozen=True):
    """All that is learned from a model's out-of-fold predictions."""

    scores: list[Score]
    inverse_temperature: float  # calibrates the refitted model
    deviations: dict[str, list[float]]  # by subset: each resample's headline metric, minus the score

    def headline(self, subset: str = ALL) -> Score:
        """Return the score in the study's first metric."""
        return next(score for score in self.scores if score.subset == subset)

    def difference_from(self, other: Evaluation, subset: str = ALL) -> tuple[float, float, float]:
        """Return this headline score minus the other's, and the ends of the paired 95% interval."""
        difference = self.headline(subset).value - other.headline(subset).value
        low, high = interval(difference, np.subtract(self.deviations[subset], other.deviations[subset]))
        return difference, low, high


class Curve(msgspec.Struct, frozen=True):
    """A model's scores at each value of a parameter that was swept."""

    model: str
    param: str
    axis: str  # the label of the values on a chart's x axis
    points: list[tuple[Any, list[Score]]]
    chosen: list[Any]  # the value that each fold chose on its own training examples


def evaluate(model: str, folds: Sequence[Predictions], scoring: Scoring, classes: list[str], seed: int) -> Evaluation:
    """Score a model's predictions for each fold, and fit its calibration."""
    folds = list(folds)
    measured: dict[tuple[str, str], dict[int, FoldValues]] = {}
    for number, predictions in enumerate(folds):
        for subset, metric, values in _measure_fold(predictions, scoring, classes, seed):
            measured.setdefault((subset, metric), {})[number] = values

    scores = []
    headline_deviations = {}
    for (subset, metric), by_fold in measured.items():
        deviations = bootstrap(list(by_fold.values()), seed)
        fold_means = {number: float(fold.values.mean()) for number, fold in by_fold.items()}
        value = float(np.mean(list(fold_means.values())))
        low, high = interval(value, deviations)
        lowest, highest = _possible_scores(scoring.metrics[metric], list(by_fold.values()))
        each_fold = [fold_means.get(number) for number in range(len(folds))]
        scores.append(Score(model, metric, value, max(low, lowest), min(high, highest), each_fold, subset))
        if metric == scores[0].metric:
            headline_deviations[subset] = deviations.round(6).tolist()

    inverse_temperature = fit_inverse_temperature([predictions.outcome for predictions in folds])
    return Evaluation(scores, inverse_temperature, headline_deviations)


def score_tables(scores: list[Score]) -> dict[str, list[list[str]]]:
    """Lay scores out as a table of text for each subset: a header, and then a row for each model."""
    tables = {}
    for subset in dict.fromkeys(score.subset for score in scores):
        cells = {(score.model, score.metric): _format(score) for score in scores if score.subset == subset}
        metrics = list(dict.fromkeys(metric for _, metric in cells))
        rows = [["model", *metrics]]
        for model in dict.fromkeys(model for model, _ in cells):
            rows.append([model, *(cells.get((model, metric), "") for metric in metrics)])
        tables[subset] = rows
    return tables


def _possible_scores(metric: Metric | ForEachClass, folds: list[FoldValues]) -> tuple[float, float]:
    """Return the range that an interval must stay within. A mean lies between the examples' values."""
    lowest = min(float(fold.values.min()) for fold in folds)
    highest = max(float(fold.values.max()) for fold in folds)
    if is_fraction(metric):
        return 0.0, min(highest, 1.0)
    return lowest, highest


def _format(score: Score) -> str:
    if not score.folds:
        return f"{score.value:.4f}"
    return f"{score.value:.4f} [{score.low:.3f}, {score.high:.3f}]"


def _measure_fold(
    predictions: Predictions, scoring: Scoring, classes: list[str], seed: int
) -> Iterator[tuple[str, str, FoldValues]]:
    """Yield the subset, the metric and its values. A subset is skipped if any of its examples lacks a prediction."""
    buckets = buckets_of(predictions.groups)
    answered = predictions.answered
    subsets: dict[str, Ints] = {ALL: np.arange(len(buckets))}
    if scoring.subsets:
        subsets |= scoring.subsets(predictions, seed)

    for subset, rows in subsets.items():
        if not len(rows) or not answered[rows].all():
            continue
        y, prediction, probabilities = predictions.outcome
        outcome = Outcome(y[rows], prediction[rows], probabilities[rows])
        for name, metric in scoring.metrics.items():
            for scored_subset, values in _apply(metric, outcome, subset, classes).items():
                if not np.isnan(values).any():
                    yield scored_subset, name, FoldValues(values, buckets[rows])


def _apply(metric: Metric | ForEachClass, outcome: Outcome, subset: str, classes: list[str]) -> dict[str, Floats]:
    """Return a metric's values by subset. A per-class metric has a subset for each class, and runs only on `ALL`."""
    if not isinstance(metric, ForEachClass):
        return {subset: metric(outcome)}
    if subset != ALL:
        return {}
    return {name: metric.metric(outcome, label) for label, name in enumerate(classes)}

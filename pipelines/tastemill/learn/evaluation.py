"""Cross-validation as steps: a fit for each model and fold, and a score for each model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tastemill.learn.examples import Examples, Floats
from tastemill.learn.folds import Folded, Folding, draw_folds
from tastemill.learn.metrics import Metric
from tastemill.learn.model import Model, Training, one_blas_thread
from tastemill.learn.scores import Score, summarise
from tastemill.steps.step import Step, step
from tastemill.steps.storage import TABLE, summary


def fold(examples: Step[Examples], folding: Folding) -> Step[Folded]:
    return step(Folded, examples, step(draw_folds, examples, folding, stored_as=TABLE), stored_as=None)


def cross_validate(model: Model, folded: Step[Folded], folding: Folding, metrics: list[Metric]) -> Step[list[Score]]:
    fits = [
        step(fit, model, folded, number, folding.seed, stored_as=TABLE, label=f"{model.name}, fold {number}")
        for number in range(folding.folds)
    ]
    return step(score, model.name, fits, metrics, folding.seed, stored_as=summary(list[Score]), label=model.name)


def fit(model: Model, folded: Folded, fold: int, seed: int) -> pa.Table:
    """Predictions for the examples of one fold, by a model that saw none of them."""
    classes = len(folded.examples.about.classes)
    estimator = model.fit(Training(folded.training(fold), folded.training_size(fold), classes, seed))
    with one_blas_thread():
        return pa.concat_tables(
            pa.table({"id": block.ids, "y": block.y, "p": _to_lists(estimator.predict_proba(block.X))})
            for block in folded.held_out(fold)
            if len(block)
        )


def score(model: str, folds: Sequence[pa.Table], metrics: list[Metric], seed: int) -> list[Score]:
    outcomes = [(fold["y"].to_numpy(), probabilities(fold)) for fold in folds]
    return [summarise(model, metric.__name__, [metric(y, p) for y, p in outcomes], seed) for metric in metrics]


def probabilities(predictions: pa.Table) -> Floats:
    return np.asarray(predictions["p"].combine_chunks().flatten()).reshape(len(predictions), -1)


def _to_lists(p: Floats) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(p.astype(np.float64).ravel(), p.shape[1])

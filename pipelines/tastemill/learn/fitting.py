"""Ways to fit an estimator to a fold's training data: in memory, or streamed block by block.

A *block* is a batch of examples that fits in memory.

A model's `fit` always has the signature `fit(estimator, training, **fit_params)`, and returns the fitted estimator.
An estimator's own `fit` always has scikit-learn's: `fit(X, y)`, with anything further by keyword. One that goes through
the blocks by itself has `fit_blocks(training)` in its place.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tastemill.engine.task import report_progress
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import concat_blocks
from tastemill.learn.fold import TrainingData
from tastemill.learn.threads import IMPORT_LOCK

Estimator = Any  # anything with scikit-learn's interface


def fit_in_memory(estimator: Estimator, training: TrainingData) -> Estimator:
    """Fit on all training examples at once."""
    examples = concat_blocks(training.blocks)
    return estimator.fit(examples.X, examples.y)


def fit_blocks(estimator: Estimator, training: TrainingData) -> Estimator:
    """Fit an estimator that goes through the blocks by itself."""
    return estimator.fit_blocks(training)


def fit_streamed(pipeline: Estimator, training: TrainingData, epochs: int) -> Estimator:
    """Fit a Pipeline whose last step has `partial_fit`. Its other steps learn from the first block alone."""
    transformer = pipeline[:-1].fit(training.blocks[0].X)
    name, learner = pipeline.steps[-1]
    batches = ((transformer.transform(block.X), block.y) for block in training.epochs(epochs))
    pipeline.steps[-1] = (name, partial_fit_batches(learner, batches, training))
    return pipeline


def partial_fit_batches(learner: Estimator, batches: Iterable[tuple[Any, Ints]], training: TrainingData) -> Estimator:
    """Fit a copy of the learner on one batch of X and y after another.

    dask-ml's `Incremental` only forwards each batch to `partial_fit`, so this is one task on one worker.
    """
    with IMPORT_LOCK:
        from dask_ml.wrappers import Incremental

    incremental = Incremental(learner, random_state=training.seed)
    for X, y in batches:
        report_progress()
        incremental.partial_fit(X, y, classes=np.arange(training.n_classes))
    return incremental.estimator_


def averaged_sgd(training: TrainingData, epochs: int, alpha: float, rate: float) -> Estimator:
    """Make a logistic regression to stream, whose weights are averaged over the second half of its updates."""
    from sklearn.linear_model import SGDClassifier

    # Add 2, since scikit-learn takes 0 for "never" and 1 for "from the start".
    average_from = epochs * training.size // 2 + 2
    return SGDClassifier(
        "log_loss", alpha=alpha, learning_rate="constant", eta0=rate, average=average_from, random_state=training.seed
    )

"""What a worker does with a model: fit it for a fold, refit it on everything, apply it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tastemill.engine.storage import LazySequence
from tastemill.learn.examples import Block
from tastemill.learn.model import Decoder, Estimator, Model, TrainingData, one_blas_thread
from tastemill.learn.predictions import Predictions, annotated, decide, model_output, sharpened
from tastemill.learn.scores import Evaluation
from tastemill.learn.splits import CVDataset

Subset = tuple[int, int]  # which, of how many


class Encoder(Protocol):
    """What all models of a fold share, learned from its training examples."""

    def for_training(self, block: Block) -> Block: ...
    def apply(self, block: Block) -> Block: ...


def fit(
    model: Model,
    folded: CVDataset,
    encoder: Encoder | None,
    fold: int,
    subset: Subset,
    seed: int,
    background: Any = None,
) -> pa.Table:
    """What a model gives for the examples of one fold, none of which it saw."""
    estimator = model.fit(training_of(model, folded, encoder, fold, subset, seed, background))
    return held_out_outputs(model, estimator, folded, fold, encoder)


def refit(
    model: Model,
    folded: CVDataset,
    encoder: Encoder | None,
    fold: None,
    subset: Subset,
    seed: int,
    versions: dict[str, str],  # only for the key
    background: Any = None,
) -> Estimator:
    return model.fit(training_of(model, folded, encoder, fold, subset, seed, background))


def held_out_outputs(
    model: Model, estimator: Estimator, folded: CVDataset, fold: int, encoder: Encoder | None = None
) -> pa.Table:
    outputs = pa.concat_tables(model_output(estimator, _encoded(encoder, block)) for block in folded.held_out(fold))
    if not model.linear:
        return outputs
    return annotated(outputs, weights=_weights(estimator, len(folded.examples.metadata.feature_names)))


def apply_model(
    block: Block, estimators: Sequence[Estimator], encoder: Encoder | None, decode: Decoder, scored: Evaluation
) -> Predictions:
    """Predictions for new examples."""
    block = _encoded(encoder, block)
    return calibrated(decide((model_output(estimator, block) for estimator in estimators), decode), scored)


def calibrated(predictions: Predictions, scored: Evaluation) -> Predictions:
    outcome = predictions.outcome
    return replace(predictions, outcome=outcome._replace(p=sharpened(outcome.p, scored.sharpness)))


def training_of(
    model: Model,
    folded: CVDataset,
    encoder: Encoder | None,
    fold: int | None,
    subset: Subset,
    seed: int,
    background: Any = None,
) -> TrainingData:
    if model.draws_on_all:
        blocks, size = folded.outside(fold), folded.outside_size(fold)
    else:
        blocks, size = folded.training(fold, *subset), folded.training_size(fold, *subset)
    if encoder:
        blocks = LazySequence([partial(_for_training, encoder, load) for load in blocks.loaders])
    return TrainingData(blocks, size, len(folded.examples.metadata.classes), seed, background)


def _weights(estimator: Estimator, features: int) -> list[float]:
    """What each feature alone adds to the decision, through whatever grouping comes before the classifier."""
    from scipy.sparse import eye

    with one_blas_thread():
        decisions = estimator.decision_function(eye(features + 1, features, format="csr"))
    weights: list[float] = np.round(decisions[:-1] - decisions[-1], 6).ravel().tolist()
    return weights


def _for_training(encoder: Encoder, load: Callable[[], Block]) -> Block:
    return encoder.for_training(load())


def _encoded(encoder: Encoder | None, block: Block) -> Block:
    return encoder.apply(block) if encoder else block

"""Learning as steps: a fit for each model, fold and subset, a score for each model, and its refit on everything."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import msgspec
import pyarrow as pa

from tastemill.learn.examples import Block, Examples
from tastemill.learn.folds import FOLDS, Folded, Folding, draw_folds
from tastemill.learn.metrics import Metric
from tastemill.learn.model import Decoder, Estimator, Model, Training
from tastemill.learn.predictions import Predictions, decide, fit_sharpness, model_output, sharpened
from tastemill.learn.scores import Score, summarise
from tastemill.learn.stored import MODEL, library_versions
from tastemill.steps.step import Step, step
from tastemill.steps.storage import TABLE, Lazy, summary

Subset = tuple[int, int]  # which, of how many


class Encoder(Protocol):
    """What all models of a fold share, learned from its training examples."""

    def for_training(self, block: Block) -> Block: ...
    def apply(self, block: Block) -> Block: ...


class LearnEncoder(Protocol):
    def __call__(self, folded: Step[Folded], fold: int | None, seed: int, /) -> Step[Any]: ...


class Scored(msgspec.Struct, frozen=True):
    scores: list[Score]
    sharpness: float


@dataclass(frozen=True)
class Learning:
    """The steps of one model."""

    model: Model
    folds: list[Step[Predictions]]
    scored: Step[Scored]
    refits: list[Step[Estimator]]
    subsets: list[Subset]
    encoder: Step[Encoder] | None  # that goes with the refits


@dataclass(frozen=True)
class Experiment:
    examples: Step[Examples]
    folding: Folding
    seed: int
    size: int = 0  # about how many examples there are. Needed only to cut subsets
    learn_encoder: LearnEncoder | None = None

    @property
    def folded(self) -> Step[Folded]:
        folds = step(draw_folds, self.examples, self.folding, self.seed, stored_as=FOLDS)
        return step(Folded, self.examples, folds, stored_as=None)

    def learn(self, model: Model, metrics: list[Metric]) -> Learning:
        folded, seed = self.folded, self.seed
        subsets = model.subsets.chosen(self.size) if model.subsets else [(0, 1)]

        def encoder(fold: int | None) -> Step[Encoder] | None:
            return self.learn_encoder(folded, fold, seed) if self.learn_encoder else None

        def fits(function: Any, fold: int | None, *more: Any, stored_as: Any) -> list[Step[Any]]:
            shared, title = encoder(fold), model.name if fold is None else f"{model.name}, fold {fold}"
            return [
                step(
                    function, model, folded, shared, fold, subset, seed, *more,
                    stored_as=stored_as,
                    label=title + (f", subset {subset[0]}" if subset[1] > 1 else ""),
                    memory=model.memory,
                )
                for subset in subsets
            ]  # fmt: skip

        folds: list[Step[Predictions]] = [
            step(decide, fits(fit, fold, stored_as=TABLE), model.decode, stored_as=None)
            for fold in range(self.folding.folds)
        ]
        scored = step(score, model.name, folds, metrics, seed, stored_as=summary(Scored), label=model.name)
        return Learning(
            model, folds, scored, fits(refit, None, library_versions(), stored_as=MODEL), subsets, encoder(None)
        )


def fit(model: Model, folded: Folded, encoder: Encoder | None, fold: int, subset: Subset, seed: int) -> pa.Table:
    """What a model gives for the examples of one fold, none of which it saw."""
    estimator = model.fit(_training(folded, encoder, fold, subset, seed))
    return pa.concat_tables(model_output(estimator, _encoded(encoder, block)) for block in folded.held_out(fold))


def refit(
    model: Model, folded: Folded, encoder: Encoder | None, fold: None, subset: Subset, seed: int, _: Any
) -> Estimator:
    return model.fit(_training(folded, encoder, fold, subset, seed))


def score(model: str, folds: Sequence[Predictions], metrics: list[Metric], seed: int) -> Scored:
    outcomes = [fold.outcome for fold in folds]
    scores = [summarise(model, metric.__name__, list(map(metric, outcomes)), seed) for metric in metrics]
    return Scored(scores, fit_sharpness(outcomes))


def apply_model(
    block: Block, estimators: Sequence[Estimator], encoder: Encoder | None, decode: Decoder, scored: Scored
) -> Predictions:
    """Predictions for new examples."""
    block = _encoded(encoder, block)
    return calibrated(decide((model_output(estimator, block) for estimator in estimators), decode), scored)


def calibrated(predictions: Predictions, scored: Scored) -> Predictions:
    outcome = predictions.outcome
    return replace(predictions, outcome=outcome._replace(p=sharpened(outcome.p, scored.sharpness)))


def _training(folded: Folded, encoder: Encoder | None, fold: int | None, subset: Subset, seed: int) -> Training:
    blocks = folded.training(fold, *subset)
    if encoder:
        blocks = Lazy([partial(_for_training, encoder, load) for load in blocks.loaders])
    return Training(blocks, folded.training_size(fold, *subset), len(folded.examples.about.classes), seed)


def _for_training(encoder: Encoder, load: Any) -> Block:
    return encoder.for_training(load())


def _encoded(encoder: Encoder | None, block: Block) -> Block:
    return encoder.apply(block) if encoder else block

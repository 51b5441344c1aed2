"""Learning as steps: a fit for each model, fold and subset, a score for each model, and its refit on everything."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE, json_storage
from tastemill.learn.examples import Examples
from tastemill.learn.fitting import Encoder, Subset, fit, refit
from tastemill.learn.model import Estimator, Model
from tastemill.learn.persistence import MODEL, library_versions
from tastemill.learn.predictions import Predictions, decide
from tastemill.learn.scores import Evaluation, Scoring, score
from tastemill.learn.splits import FOLDS, CVDataset, Splitter, draw_folds
from tastemill.learn.sweeping import choose_point, fit_point, refit_chosen
from tastemill.learn.user_models import OWN_MODEL, UserEstimator, restore


class LearnEncoder(Protocol):
    def __call__(self, folded: Step[CVDataset], fold: int | None, seed: int, /) -> Step[Any]: ...


@dataclass(frozen=True)
class ModelSteps:
    """The steps of one model."""

    model: Model
    folds: list[Step[Predictions]]  # those of each repeat in turn
    scored: Step[Evaluation]
    refits: list[Step[Estimator]]
    subsets: list[Subset]
    encoder: Step[Encoder] | None  # that goes with the refits
    curve: dict[Any, Step[Evaluation]]  # of a swept model, by value


@dataclass(frozen=True)
class Experiment:
    examples: Step[Examples]
    folding: Splitter
    seed: int
    repeats: int = 1
    size: int = 0  # about how many examples there are. Needed only to cut subsets
    learn_encoder: LearnEncoder | None = None
    background: Step[Any] | None = None  # data without labels, for the models that draw on all there is
    # The same study on parts of the data, by the subset that their scores get.
    parts: dict[str, Experiment] = field(default_factory=dict)

    @cached_property
    def folded(self) -> Step[CVDataset]:
        return self._folded(self.seed)

    def learn(self, model: Model, scoring: Scoring) -> ModelSteps:
        subsets = model.subsets.chosen(self.size) if model.subsets else [(0, 1)]
        if model.sweep:
            return self._sweep(model, scoring)
        predictions = self._predictions(model, subsets)
        refits = [self._refit(model, subset) for subset in subsets]
        encoder = self._encoder(self.folded, None, self.seed)
        return ModelSteps(model, predictions, self._score(model, predictions, scoring), refits, subsets, encoder, {})

    def on_share(self, model: Model, shares: int, scoring: Scoring) -> Step[Evaluation]:
        """The model's score when it is trained on only one of so many equal shares."""
        return self._score(model, self._predictions(model, [(0, shares)]), scoring)

    def _predictions(self, model: Model, subsets: list[Subset]) -> list[Step[Predictions]]:
        return [
            _decided([self._fit(fit, model, *fold, subset, stored_as=TABLE) for subset in subsets], model)
            for fold in self._folds
        ]

    @cached_property
    def _folds(self) -> list[tuple[Step[CVDataset], int, int]]:
        """The examples, number and seed of each fold of each repeat."""
        by_seed = {seed % 2**32: self._folded(seed % 2**32) for seed in range(self.seed, self.seed + self.repeats)}
        return [(folded, fold, seed) for seed, folded in by_seed.items() for fold in range(self.folding.folds)]

    def _sweep(self, model: Model, scoring: Scoring) -> ModelSteps:
        assert model.sweep

        def point(value: Any, folded: Step[CVDataset], fold: int, seed: int) -> Step[Predictions]:
            label = f"{model.name} at {value}, fold {fold}"
            return _decided(
                [step("fit_point", fit_point, model.at(value), folded, fold, seed, stored_as=TABLE, label=label)], model
            )

        points = {value: [point(value, *fold) for fold in self._folds] for value in model.sweep.values}
        chosen: list[Step[Predictions]] = [
            step("choose_point", choose_point, list(rivals), stored_as=None)
            for rivals in zip(*points.values(), strict=True)
        ]
        scored = self._score(model, chosen, scoring)
        arguments = model, self.folded, scored, (0, 1), self.seed, library_versions()
        final = step("refit_chosen", refit_chosen, *arguments, stored_as=MODEL, label=model.name)
        curve = {value: self._score(model, by_fold, scoring) for value, by_fold in points.items()}
        return ModelSteps(model, chosen, scored, [final], [(0, 1)], None, curve)

    def _folded(self, seed: int) -> Step[CVDataset]:
        folds = step("draw_folds", draw_folds, self.examples, self.folding, seed, stored_as=FOLDS)
        return step("cv_dataset", CVDataset, self.examples, folds, stored_as=None)

    def _encoder(self, folded: Step[CVDataset], fold: int | None, seed: int) -> Step[Encoder] | None:
        return self.learn_encoder(folded, fold, seed) if self.learn_encoder else None

    def _fit(
        self,
        function: Any,
        model: Model,
        folded: Step[CVDataset],
        fold: int | None,
        seed: int,
        subset: Subset,
        *more: Any,
        stored_as: Any,
    ) -> Step[Any]:
        label = model.name + f", fold {fold}" * (fold is not None) + f", subset {subset[0]}" * (subset[1] > 1)
        arguments = [model, folded, self._encoder(folded, fold, seed), fold, subset, seed, *more]
        arguments += [self.background] * model.draws_on_all
        return step(
            "fit" if function is fit else "refit",
            function,
            *arguments,
            stored_as=stored_as,
            label=label,
            memory=model.memory,
        )

    def _refit(self, model: Model, subset: Subset) -> Step[Estimator]:
        own = isinstance(model.make, UserEstimator)
        how = model, self.folded, None, self.seed, subset, library_versions()
        stored = self._fit(refit, *how, stored_as=OWN_MODEL if own else MODEL)
        return step("restore", restore, stored, *stored.arguments, stored_as=None) if own else stored

    def _score(self, model: Model, folds: list[Step[Predictions]], scoring: Scoring) -> Step[Evaluation]:
        classes: Step[list[str]] = step("classes_of", classes_of, self.examples, stored_as=None)
        arguments = model.name, folds, scoring, classes, self.seed
        return step("score", score, *arguments, stored_as=json_storage(Evaluation), label=model.name, version=2)


def classes_of(examples: Examples) -> list[str]:
    return examples.metadata.classes


def _decided(outputs: list[Step[Any]], model: Model) -> Step[Predictions]:
    return step("decide", decide, outputs, model.decode, stored_as=None)

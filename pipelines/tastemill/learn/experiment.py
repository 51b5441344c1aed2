"""Cross-validation as cached steps: for each model a fit in each fold, one evaluation, and a refit on all the data.

A *step* describes a function call without making it, and to *plan* is to build steps. A step's result is cached, unless
it has `stored_as=None`. A step that is an argument of another reaches that function as its result. A *shard* is one of
several equal parts of the training examples.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE, Storage, json_storage
from tastemill.learn.cv_dataset import FOLD_ASSIGNMENT, WHOLE, CVDataset, Shard, draw_folds
from tastemill.learn.examples import Count, DatasetMetadata, Examples
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import Fold, Preprocessor, TrainingData
from tastemill.learn.model import Model
from tastemill.learn.persistence import model_storage
from tastemill.learn.predictions import Predictions, decode_outputs, raw_outputs
from tastemill.learn.scores import Curve, Evaluation, Scoring, evaluate
from tastemill.learn.splits import Splitter

SEED_LIMIT = 2**32  # NumPy and scikit-learn take no larger seed
EVALUATION = json_storage(Evaluation)


@dataclass(frozen=True)
class Preprocessing:
    """The step that learns a fold's preprocessor from its training data."""

    name: str
    fit: Callable[[TrainingData], Preprocessor]
    storage: Storage[Any]
    version: int = 1


@dataclass(frozen=True)
class ModelSteps:
    """The steps of one model."""

    model: Model
    predictions: list[Step[Predictions]]  # for the held-out examples of each fold, repeat after repeat
    evaluation: Step[Evaluation]
    refits: list[Step[Estimator]]  # on all the data. The outputs of several are averaged
    counts: Step[list[Count]] | None = None  # facts about its training, for the table `metrics`
    curve: Step[Curve] | None = None  # for the table `sweeps`

    @property
    def inverse_temperature(self) -> Step[float]:
        """The power that calibrates its probabilities."""
        return step("inverse_temperature", attrgetter("inverse_temperature"), self.evaluation, stored_as=None)


@dataclass(frozen=True)
class Experiment:
    """A study's examples, with the way that they are split and scored. It plans the steps of any model."""

    examples: Step[Examples]
    splitter: Splitter
    scoring: Scoring
    seed: int = 0
    repeats: int = 1  # the folds are drawn this many times, with consecutive seeds
    _: KW_ONLY
    size: int = 0  # the approximate number of examples, for models whose steps depend on it
    preprocessing: Preprocessing | None = None
    # By model name, further keywords for its `fit`. They may be steps, which then run only if that model does.
    model_inputs: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    # The same study on parts of the data, such as single months, by the name under which their scores appear.
    parts: Mapping[str, Experiment] = field(default_factory=dict)

    @cached_property
    def metadata(self) -> Step[DatasetMetadata]:
        """The names of the classes and features."""
        return step("metadata", attrgetter("metadata"), self.examples, stored_as=None)

    @cached_property
    def dataset(self) -> Step[CVDataset]:
        """The examples with the folds of the first repeat."""
        return self._dataset(self.seed)

    @cached_property
    def folds(self) -> list[Step[Fold]]:
        """Each fold of each repeat."""
        folds = []
        for repeat in range(self.repeats):
            seed = (self.seed + repeat) % SEED_LIMIT
            dataset = self._dataset(seed)
            folds += [self._fold(dataset, number, seed) for number in range(self.splitter.folds)]
        return folds

    @cached_property
    def all_data(self) -> Step[Fold]:
        """The fold that holds out nothing, on which the models are refitted."""
        return self._fold(self.dataset, None, self.seed)

    @cached_property
    def final_preprocessor(self) -> Step[Preprocessor] | None:
        """The preprocessor that goes with the refitted models."""
        return self._preprocessor(self.dataset, None, self.seed)

    def cross_validate(self, model: Model, shards: Sequence[Shard] = (WHOLE,)) -> ModelSteps:
        """Plan a model's fits, evaluation and refit. With several shards, a copy is trained on each."""
        predictions = []
        for fold in self.folds:
            outputs = [self._fit(model, fold, shard) for shard in shards]
            predictions.append(decode_step(model, outputs))
        refits = [self.refit(model, shard) for shard in shards]
        return ModelSteps(model, predictions, self.evaluate(model, predictions), refits)

    def evaluate(self, model: Model, predictions: list[Step[Predictions]]) -> Step[Evaluation]:
        """Plan the scoring of a model's predictions for each fold."""
        arguments = (model.name, predictions, self.scoring, self.metadata, self.seed)
        return step("score", _evaluate, *arguments, stored_as=EVALUATION, label=model.name)

    def refit(self, model: Model, shard: Shard = WHOLE) -> Step[Estimator]:
        """Plan a model's fit on all the data, or on one shard of it."""
        arguments = (model, self.all_data, shard, self.model_inputs.get(model.name, {}))
        label = _label(model, self.all_data, shard)
        storage = model_storage(model.user_estimator)
        return step("refit", _fit_estimator, *arguments, stored_as=storage, label=label, memory=model.memory)

    def _fit(self, model: Model, fold: Step[Fold], shard: Shard) -> Step[pa.Table]:
        arguments = (model, fold, shard, self.model_inputs.get(model.name, {}))
        label = _label(model, fold, shard)
        return step("fit", _fit_and_apply, *arguments, stored_as=TABLE, label=label, memory=model.memory)

    def _dataset(self, seed: int) -> Step[CVDataset]:
        assignment = step("draw_folds", draw_folds, self.examples, self.splitter, seed, stored_as=FOLD_ASSIGNMENT)
        return step("cv_dataset", CVDataset, self.examples, assignment, stored_as=None)

    def _fold(self, dataset: Step[CVDataset], number: int | None, seed: int) -> Step[Fold]:
        preprocessor = self._preprocessor(dataset, number, seed)
        return step("fold", Fold, dataset, number, seed, preprocessor, stored_as=None, label=_fold_label(number))

    def _preprocessor(self, dataset: Step[CVDataset], number: int | None, seed: int) -> Step[Preprocessor] | None:
        if not self.preprocessing:
            return None
        return step(
            self.preprocessing.name,
            self.preprocessing.fit,
            step("training_data", _training_data, dataset, number, seed, stored_as=None),
            stored_as=self.preprocessing.storage,
            version=self.preprocessing.version,
            label=_fold_label(number),
        )


def decode_step(model: Model, outputs: list[Step[pa.Table]]) -> Step[Predictions]:
    """Plan the predictions that follow from the raw outputs of one or more fits for the same fold."""
    return step("decode", _decode, model, outputs, stored_as=None)


def _training_data(dataset: CVDataset, number: int | None, seed: int) -> TrainingData:
    return Fold(dataset, number, seed).training()


def _fit_estimator(model: Model, fold: Fold, shard: Shard, inputs: dict[str, Any]) -> Estimator:
    return model.fitted(fold.training(shard), **inputs)


def _fit_and_apply(model: Model, fold: Fold, shard: Shard, inputs: dict[str, Any]) -> pa.Table:
    """Return the raw outputs for a fold's held-out examples, of a model that saw none of them."""
    return raw_outputs(_fit_estimator(model, fold, shard, inputs), fold.held_out())


def _decode(model: Model, outputs: Sequence[pa.Table]) -> Predictions:
    return decode_outputs(outputs, model.decode)


def _evaluate(
    model: str, folds: Sequence[Predictions], scoring: Scoring, metadata: DatasetMetadata, seed: int
) -> Evaluation:
    return evaluate(model, folds, scoring, metadata.classes, seed)


def _fold_label(number: int | None) -> str:
    return "" if number is None else f"fold {number}"


def _label(model: Model, fold: Step[Fold], shard: Shard) -> str:
    """Name a fit in the progress output, as in "best, fold 2, subset 1"."""
    words = [model.name]
    if fold.label:
        words.append(fold.label)
    if shard != WHOLE:
        words.append(f"subset {shard.index}")
    return ", ".join(words)

"""Getting one of a finished run's models ready to predict: as the run stored it, or else by fitting it again.

A *step* is a function call whose result is cached in the *lake*, the folder of outputs. A *refit* is the step that fits
a model on all the data, and a run's *manifest* lists where its refits are stored. Its *sources* are the ingested files
that it was trained on.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

from tastemill.engine.builder import Builder
from tastemill.engine.keys import fingerprint
from tastemill.engine.step import Step, step
from tastemill.engine.storage import Storage
from tastemill.errors import UsageError, suggest
from tastemill.learn.examples import DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment, ModelSteps
from tastemill.learn.frame_blocks import without_features
from tastemill.learn.model import BEST, Model
from tastemill.learn.persistence import UnusableModelError, model_storage
from tastemill.learn.predictor import Predictor, predictor_step
from tastemill.runs.finished import FinishedRun
from tastemill.runs.recording import library_versions

T = TypeVar("T")


@dataclass(frozen=True)
class TrainedModel:
    """The step that loads a model, and the classes and features that it was trained on."""

    predictor: Step[Predictor]
    metadata: DatasetMetadata


def choose_model(run: FinishedRun, name: str | None) -> Model:
    """Return the run's model of that name. The default is `best`, or the only one."""
    models = {model.name: model for model in run.job.models}
    if not models:
        raise UsageError("The run has only models of your own, and the job does not name them.")
    if name is None:
        name = BEST if len(models) > 1 else next(iter(models))
    if name not in models:
        raise UsageError(f"The run has no model {name!r}, so name one with --model. {suggest(name, models)}")
    return models[name]


def stored_model(run: FinishedRun, model: Model) -> TrainedModel:
    """Return the model as the run stored it. Raise UnusableModelError if it is missing or out of date."""
    inference = run.job.study.inference
    manifest = run.manifest
    if manifest is None:
        raise UnusableModelError("the lake does not say where it is")
    if manifest.features_version != inference.features_version:
        raise UnusableModelError("the study's features have changed since the run")
    entry = manifest.models[model.name]
    user_estimator = model.user_estimator
    if user_estimator:
        # A run of release 0.2 has only the hash that includes the libraries' versions.
        recorded_digest = entry.user_digest or run.record.spec.code_digests[model.name]
        if recorded_digest not in (user_estimator.user_digest, user_estimator.digest):
            raise UnusableModelError("its code or its parameters may have changed since the run")

    estimators = [_stored_step(path, model_storage(model.user_estimator)) for path in entry.estimators]
    preprocessor = None
    if manifest.preprocessor and inference.preprocessing:
        preprocessor = _stored_step(manifest.preprocessor, inference.preprocessing.storage)
    predictor = predictor_step(model, preprocessor, estimators, entry.inverse_temperature)
    if not all((run.job.lake / part.path).is_published() for part in predictor.dependencies):
        _raise_gone()
    return TrainedModel(predictor, DatasetMetadata(manifest.classes, manifest.feature_names))


def refitted_model(run: FinishedRun, model: Model, builder: Builder, store: bool) -> TrainedModel:
    """Plan to fit the model again, from the run's sources. Without `store`, each step that uses it fits it anew."""
    experiment = run.plan.experiment
    steps = run.plan.models[model.name]
    # Change the cache key: under the usual one, the lake may hold the file that could not be used.
    libraries = fingerprint(library_versions())
    refits = [replace(refit, version=f"{refit.version} with {libraries}") for refit in steps.refits]

    builder.build([experiment.metadata]).raise_if_failed()
    predictor = _predictor(experiment, replace(steps, refits=refits), store)
    return TrainedModel(predictor, experiment.metadata.load(builder.lake))


def predictor_without(run: FinishedRun, model: Model, missing_features: list[str], store: bool) -> Step[Predictor]:
    """Plan to train the model without some features, for a new file that lacks them."""
    examples: Step[Examples] = step(
        "without_features", without_features, run.plan.experiment.examples, missing_features, stored_as=None
    )
    experiment = replace(run.plan.experiment, examples=examples)
    return _predictor(experiment, model.plan(experiment), store)


def _predictor(experiment: Experiment, steps: ModelSteps, store: bool) -> Step[Predictor]:
    refits = steps.refits if store else [replace(refit, storage=None) for refit in steps.refits]
    return predictor_step(steps.model, experiment.final_preprocessor, refits, steps.inverse_temperature)


def _stored_step(path: str, storage: Storage[T]) -> Step[T]:
    """Refer to a result by its path, whichever release's step stored it. It can be loaded, but not computed."""
    return step("stored", _raise_gone, path, stored_as=storage, path_template=path)


def _raise_gone(*_: Any) -> NoReturn:
    raise UnusableModelError("its files are gone from the lake")

"""The fan study's linear models, and their metric `instability`: how much their weights differ between folds.

An example is a fan, and each feature is a subreddit. A *step* is a planned function call, whose result is cached.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE
from tastemill.learn.examples import DatasetMetadata
from tastemill.learn.experiment import EVALUATION, Experiment, ModelSteps, decode_step
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import Fold
from tastemill.learn.model import Model
from tastemill.learn.predictions import Predictions, raw_outputs, with_fit_info
from tastemill.learn.scores import Evaluation, Score, Scoring, evaluate
from tastemill.learn.threads import one_blas_thread

VERSION = "linear 1"  # gives other cache keys than the usual `fit` and `score` steps, which store no weights


@dataclass(frozen=True)
class LinearModel(Model):
    """A model whose estimator has a `decision_function` that is linear in the features."""

    def plan(self, experiment: Experiment) -> ModelSteps:
        """Plan a cross-validation that keeps each fold's weights, and scores their instability."""
        predictions = []
        for fold in experiment.folds:
            label = f"{self.name}, {fold.label}"
            outputs = step("fit", _fit_and_apply, self, fold, stored_as=TABLE, version=VERSION, label=label)
            predictions.append(decode_step(self, [outputs]))
        return ModelSteps(self, predictions, evaluate_linear(experiment, self, predictions), [experiment.refit(self)])


def outputs_with_weights(estimator: Estimator, fold: Fold) -> pa.Table:
    """Return a fitted linear model's raw outputs for a fold's held-out fans, with its weights attached."""
    n_features = len(fold.dataset.examples.metadata.feature_names)
    return with_fit_info(raw_outputs(estimator, fold.held_out()), weights=_weights(estimator, n_features))


def evaluate_linear(experiment: Experiment, model: Model, predictions: list[Step[Predictions]]) -> Step[Evaluation]:
    """Plan the scoring of predictions that carry their model's weights."""
    arguments = (model.name, predictions, experiment.scoring, experiment.metadata, experiment.seed)
    return step("score", _evaluate, *arguments, stored_as=EVALUATION, version=VERSION, label=model.name)


def _fit_and_apply(model: Model, fold: Fold) -> pa.Table:
    return outputs_with_weights(model.fitted(fold.training()), fold)


def _weights(estimator: Estimator, n_features: int) -> list[float]:
    """Measure what each feature alone adds to the decision, through any grouping that comes before the classifier."""
    from scipy.sparse import eye

    # A row for each feature alone, and a last row of zeros for the intercept.
    probes = eye(n_features + 1, n_features, format="csr")
    with one_blas_thread():
        decisions = estimator.decision_function(probes)
    weights: list[float] = np.round(decisions[:-1] - decisions[-1], 6).ravel().tolist()
    return weights


def _evaluate(
    model: str, folds: Sequence[Predictions], scoring: Scoring, metadata: DatasetMetadata, seed: int
) -> Evaluation:
    """Add `instability` to the usual scores: the mean over the weights of their standard deviation across folds."""
    folds = list(folds)
    evaluation = evaluate(model, folds, scoring, metadata.classes, seed)
    weights = [fold.fit_info("weights") for fold in folds]
    instability = float(np.std(weights, axis=0, ddof=1).mean())
    score = Score(model, "instability", value=instability, low=instability, high=instability, folds=[])
    return msgspec.structs.replace(evaluation, scores=[*evaluation.scores, score])

"""A model: an estimator, which holds all that is learned, and a way to train it.

A *study* is a prediction task, which lists its models. A *step* is a function call whose result is cached.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from tastemill.learn.fitting import Estimator, fit_in_memory
from tastemill.learn.fold import TrainingData
from tastemill.learn.predictions import Decoder, most_likely
from tastemill.learn.threads import IMPORT_LOCK, one_blas_thread
from tastemill.learn.user_estimator import UserEstimator

if TYPE_CHECKING:
    from tastemill.learn.experiment import Experiment, ModelSteps

BEST = "best"  # the name of the model that a study recommends


@dataclass(frozen=True)
class Model:
    """Describes a model of a study. Its fits are cached under its name, version and parameters, not under its code."""

    name: str
    # make(training, **params) returns the unfitted estimator. It runs on a worker, and does the heavy imports.
    make: Callable[..., Estimator]
    params: dict[str, Any] = field(default_factory=dict)  # shown in the table `metrics`
    _: KW_ONLY
    # fit(estimator, training, **fit_params) returns the fitted estimator.
    fit: Callable[..., Estimator] = fit_in_memory
    fit_params: dict[str, Any] = field(default_factory=dict)
    decode: Decoder = most_likely  # from the estimator's output to predictions and class probabilities
    version: int = 1  # raise it whenever the same parameters come to mean another model
    memory: int = 0  # the bytes that one fit needs
    requires: str | None = None  # an optional input of the study, without which the model is not run

    @property
    def user_estimator(self) -> UserEstimator | None:
        """The user's own estimator, if the model is built on one."""
        return self.make if isinstance(self.make, UserEstimator) else None

    @property
    def reported_params(self) -> dict[str, Any]:
        """What `metrics` and a run's record say of the model. A user's estimator is known by a hash of its code."""
        return {"code": self.user_estimator.digest} if self.user_estimator else self.params

    def cache_key(self) -> dict[str, Any]:
        """Return what decides the result of a fit."""
        return {
            "model": self.name,
            "version": self.version,
            "params": self.params,
            "fit_params": self.fit_params,
            "code": self.user_estimator.digest if self.user_estimator else None,
        }

    def plan(self, experiment: Experiment) -> ModelSteps:
        """Plan the steps that fit and score the model. A subclass may plan others, as for a sweep."""
        return experiment.cross_validate(self)

    def unfitted(self, training: TrainingData) -> Estimator:
        """Make the estimator."""
        with IMPORT_LOCK:
            return self.make(training, **self.params)

    def fitted(self, training: TrainingData, **inputs: Any) -> Estimator:
        """Make the estimator and fit it. `inputs` are further keywords for `fit`."""
        estimator = self.unfitted(training)
        with one_blas_thread():
            return self.fit(estimator, training, **self.fit_params, **inputs)


def headline_model(names: Iterable[str]) -> str:
    """Choose a run's main model: `best`, or else the last. Choosing by the highest score would bias it upward."""
    names = list(names)
    return BEST if BEST in names else names[-1]


def _make_majority(_: TrainingData) -> Estimator:
    from sklearn.dummy import DummyClassifier

    return DummyClassifier()


MAJORITY = Model("majority", _make_majority)

"""A user's own estimator, packed as a model's `make`: the factory that a worker calls for an unfitted estimator.

Its code comes from the job or the caller, never from stored results.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tastemill.engine.code_hashing import inspect_code, pickle_by_value
from tastemill.errors import TastemillError, UsageError
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData


def unwrapped(_: TrainingData, estimator: Estimator) -> Estimator:
    """Use an estimator on the study's X as it is."""
    return estimator


@dataclass(frozen=True)
class UserEstimator:
    """Makes a fresh copy of the estimator on a worker, which need not have the user's modules."""

    name: str
    digest: str  # of its parameters, the user's code that it reaches, and the libraries' versions
    user_digest: str  # without those versions
    types: frozenset[str]  # the classes and functions that it reaches, which its stored file may therefore name
    pickled: bytes = field(repr=False)
    # wrap(training, estimator, **params) adapts it to the study's X, as by putting a scaler in front of it.
    wrap: Callable[..., Estimator] = unwrapped

    @classmethod
    def of(cls, name: str, given: Any) -> UserEstimator:
        """Check and pack an estimator, or a function or class that makes one without arguments."""
        from sklearn.base import clone

        try:
            estimator = given() if _is_factory(given) else given
            can_predict = hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")
            if not hasattr(estimator, "fit") or not can_predict:
                raise TypeError(f"a {type(estimator).__name__} has no `fit` and `predict`")
            estimator = clone(estimator, safe=False)  # what it has learned already may be from held-out examples
            code = inspect_code(estimator)
            return cls(name, code.digest, code.user_digest, code.types, pickle_by_value(estimator, code))
        except Exception as error:
            raise UsageError(
                f"The model {name!r} cannot be used: {error}.\n"
                "Give a scikit-learn classifier, or a function without arguments that returns one."
            ) from error

    def __call__(self, training: TrainingData, **params: Any) -> Estimator:
        """Make the unfitted estimator."""
        import cloudpickle

        estimator = cloudpickle.loads(self.pickled)
        _fill_in_seeds(estimator, training.seed)
        return self.wrap(training, ProbabilityAdapter(estimator, self.name, training.n_classes), **params)


def _is_factory(given: Any) -> bool:
    return isinstance(given, type) or (callable(given) and not hasattr(given, "fit"))


def _fill_in_seeds(estimator: Estimator, seed: int) -> None:
    """Set each `random_state` that is None, or the result would depend on more than the job."""
    params = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for part in [estimator, *params.values()]:
        if getattr(part, "random_state", 0) is not None:
            continue
        if hasattr(part, "set_params"):
            part.set_params(random_state=seed)  # LightGBM and its like keep a copy of their parameters
        else:
            vars(part)["random_state"] = seed  # such as a splitter


@dataclass
class ProbabilityAdapter:
    """Gets a probability for each of the study's classes from any classifier, and turns its errors into messages."""

    estimator: Estimator
    name: str
    n_classes: int

    def fit(self, X: Any, y: Ints) -> Self:
        """Fit the classifier, and note which classes it saw."""
        self.labels_ = np.unique(y)
        self._call("fit", X, y)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return (examples, classes), with 0 for a class that the classifier never saw."""
        of_seen_classes = self._probabilities(X)
        expected_shape = (X.shape[0], len(self.labels_))
        if of_seen_classes.shape != expected_shape or not np.isfinite(of_seen_classes).all():
            raise TastemillError(f"The model {self.name!r} does not give a finite probability for each row and class.")
        probabilities = np.zeros((len(of_seen_classes), self.n_classes))
        probabilities[:, self.labels_] = of_seen_classes
        return probabilities

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("classifier", TargetTags(required=True))

    def _probabilities(self, X: Any) -> Floats:
        """Use the first that the classifier has of probabilities, margins and bare predictions."""
        from scipy.special import softmax

        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self._call("predict_proba", X))
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self._call("decision_function", X))
            if margins.ndim != 2:
                margins = np.column_stack([np.zeros_like(margins), margins])
            return np.asarray(softmax(margins, axis=1))
        one_hot = np.asarray(self._call("predict", X)).reshape(-1, 1) == self.labels_
        if not one_hot.any(axis=1).all():
            raise TastemillError(f"The model {self.name!r} predicts values that are no class. Give a classifier.")
        return np.asarray(one_hot)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.estimator, method)(*arguments)
        except Exception as error:
            raise TastemillError(
                f"The model {self.name!r} failed in {method}: {type(error).__name__}: {error}\n"
                "`run.examples()` gives the examples that it gets."
            ) from None

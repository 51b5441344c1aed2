"""Users' own estimators. Their code comes from the job or the caller, and never from the lake."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tastemill.engine.code_hashing import inspect_code, shippable
from tastemill.engine.storage import FOLDER, Storage
from tastemill.errors import TastemillError, UsageError
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Floats, Ints
from tastemill.learn.fitting import refit
from tastemill.learn.model import IMPORT_LOCK, Estimator, Model, TrainingData
from tastemill.learn.persistence import FILE, TRUSTED, skops_io

# The parts of fitted estimators that skops does not know by itself.
FITTED_PARTS = ("sklearn.", "lightgbm.basic.Booster", "collections.OrderedDict")


@dataclass(frozen=True)
class UserEstimator:
    """Makes a fresh copy of the estimator on a worker, which need not have the user's modules."""

    digest: str  # of its parameters and all the user's code that it reaches
    name: str = field(compare=False)
    types: frozenset[str] = field(compare=False)
    pickled: bytes = field(compare=False, repr=False)
    adapt: Callable[[Estimator, TrainingData], Estimator] | None = None

    def __call__(self, training: TrainingData) -> Estimator:
        import cloudpickle

        estimator = cloudpickle.loads(self.pickled)
        params = estimator.get_params() if hasattr(estimator, "get_params") else {}
        # Or the result would depend on more than the job. A splitter's seed is not among the parameters.
        for part in [estimator, *params.values()]:
            if getattr(part, "random_state", 0) is None:
                # LightGBM and its like keep a copy of their parameters.
                getattr(part, "set_params", vars(part).update)(random_state=training.seed)
        wrapped = Probabilities(estimator, self.name, training.classes)
        return self.adapt(wrapped, training) if self.adapt else wrapped


def own_maker(name: str, given: Any, adapt: Callable[[Estimator, TrainingData], Estimator] | None) -> UserEstimator:
    """`given` is an estimator, or a function or class that makes one without arguments."""
    from sklearn.base import clone

    try:
        estimator = given() if isinstance(given, type) or (callable(given) and not hasattr(given, "fit")) else given
        if not hasattr(estimator, "fit") or not any(hasattr(estimator, way) for way in ("predict", "predict_proba")):
            raise TypeError(f"a {type(estimator).__name__} has no `fit` and `predict`")
        estimator = clone(estimator, safe=False)  # what it has learned already may be from held-out examples
        code = inspect_code(estimator)
        return UserEstimator(code.digest, name, code.types, shippable(estimator, code), adapt)
    except Exception as error:
        raise UsageError(
            f"The model {name!r} cannot be used: {error}.\n"
            "Give a scikit-learn classifier, or a function without arguments that returns one."
        ) from error


@dataclass
class Probabilities:
    """A probability for each class from any classifier, and the user's own errors as messages."""

    estimator: Estimator
    name: str
    classes: int

    def fit(self, X: Any, y: Ints) -> Self:
        self.seen_ = np.unique(y)
        self._call("fit", X, y)
        return self

    def predict_proba(self, X: Any) -> Floats:
        from scipy.special import softmax

        if hasattr(self.estimator, "predict_proba"):
            found = self._call("predict_proba", X)
        elif hasattr(self.estimator, "decision_function"):
            margins = self._call("decision_function", X)
            found = softmax(margins if margins.ndim == 2 else np.column_stack([0 * margins, margins]), axis=1)
        else:
            found = self._call("predict", X).reshape(-1, 1) == self.seen_
            if not found.any(axis=1).all():
                raise TastemillError(f"The model {self.name!r} predicts values that are no class. Give a classifier.")
        if found.shape != (X.shape[0], len(self.seen_)) or not np.isfinite(found).all():
            raise TastemillError(f"The model {self.name!r} does not give a finite probability for each row and class.")
        p = np.zeros((len(found), self.classes))
        p[:, self.seen_] = found
        return p

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags("classifier", TargetTags(required=True))

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            result = getattr(self.estimator, method)(*arguments)
        except Exception as error:
            raise TastemillError(
                f"The model {self.name!r} failed in {method}: {type(error).__name__}: {error}\n"
                "`run.examples()` gives the examples that it gets."
            ) from None
        return result if method == "fit" else np.asarray(result)


def restore(stored: StoragePath, model: Model, *training: Any) -> Estimator:
    """The stored model, if it holds only types that the job's estimator brings with it. Else it is fitted again."""
    assert isinstance(model.make, UserEstimator)
    with IMPORT_LOCK, suppress(Exception):
        content = stored.read(FILE)
        types = skops_io().get_untrusted_types(data=content)
        if all(name in model.make.types or name in TRUSTED or _is_fitted_part(name) for name in types):
            return skops_io().loads(content, trusted=types)
    return refit(model, *training)


def _is_fitted_part(name: str) -> bool:
    """Classes only: a stored function would be called."""
    return name.startswith(FITTED_PARTS) and name.rpartition(".")[2].lstrip("_")[:1].isupper()


def _save(estimator: Estimator, draft: Draft) -> None:
    try:
        content = skops_io().dumps(estimator)
    except Exception:  # skops cannot store everything, and a pickle is no choice
        return
    draft.write(FILE, content)


OWN_MODEL: Storage[Any] = Storage(FOLDER.load, _save)

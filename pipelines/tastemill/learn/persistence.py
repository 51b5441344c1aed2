"""Fitted estimators in the lake. They are skops files that may hold only known types, so loading one runs no code.

The *lake* is the folder of outputs. A model is written to a *draft*, a staging folder. What a save function returns
goes into that folder's JSON *receipt*: here, the import path of each of Tastemill's own classes.
"""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

from tastemill.engine.storage import Storage
from tastemill.errors import TastemillError
from tastemill.lake.layout import RECEIPT
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import Receipt, StoragePath
from tastemill.learn.fitting import Estimator
from tastemill.learn.stored_classes import present_paths, with_present_names
from tastemill.learn.threads import IMPORT_LOCK
from tastemill.learn.user_estimator import UserEstimator

MODEL_FILE = "model.skops"
MODEL_LIBRARIES = ("scikit-learn", "lightgbm", "skops")  # an upgrade of these can change what a stored model does
# What Tastemill's models hold besides its own classes and the types that skops trusts. LightGBM's trees are text.
LIBRARY_TYPES = ["sklearn._loss._loss.CyHalfBinomialLoss", "numpy.dtype"]
# Name prefixes of the classes that an estimator may hold only once it is fitted, such as the trees of a forest.
FITTED_PART_PREFIXES = ("sklearn.", "lightgbm.basic.Booster", "collections.OrderedDict")


class UnusableModelError(TastemillError):
    """A stored model cannot be loaded or used. The message is the cause, and the model can be fitted again."""


def model_storage(user_estimator: UserEstimator | None = None) -> Storage[Estimator]:
    """Return the storage for one of Tastemill's models, or for one that is built on a user's estimator."""
    if user_estimator:
        return Storage(partial(_load, user_types=user_estimator.types), _save_if_possible)
    return Storage(_load, _save)


def skops_io() -> Any:
    """Import skops, which takes about a second."""
    with IMPORT_LOCK:
        import skops.io

    return skops.io


def _save(estimator: Estimator, draft: Draft) -> dict[str, str]:
    draft.write(MODEL_FILE, skops_io().dumps(estimator))
    return present_paths()


def _save_if_possible(estimator: Estimator, draft: Draft) -> dict[str, str]:
    """Save a user's estimator, or nothing if skops cannot. A pickle is no fallback: loading one runs code."""
    try:
        content = skops_io().dumps(estimator)
    except Exception:
        return {}
    draft.write(MODEL_FILE, content)
    return present_paths()


def _load(folder: StoragePath, user_types: frozenset[str] | None = None) -> Estimator:
    if not folder.has(MODEL_FILE):
        raise UnusableModelError("the lake has no file for it")
    content = folder.read(MODEL_FILE)
    try:
        paths_when_stored = folder.read_json(RECEIPT, Receipt).summary
        content = with_present_names(content, paths_when_stored)
        with IMPORT_LOCK:  # loading imports the modules that the file names
            return _loads(content, user_types)
    except (TastemillError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")  # skops goes on with advice for developers
        raise UnusableModelError(f"its file in {folder.url} cannot be loaded ({cause})") from None


def _loads(content: bytes, user_types: frozenset[str] | None) -> Estimator:
    from sklearn.exceptions import InconsistentVersionWarning

    trusted = [*LIBRARY_TYPES, *present_paths().values()]
    if user_types is not None:
        named = skops_io().get_untrusted_types(data=content)
        trusted += [name for name in named if name in user_types or _is_fitted_part(name)]
    with warnings.catch_warnings():
        # `predict` says once that the versions differ. scikit-learn would say it for each part of the model.
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        return skops_io().loads(content, trusted=trusted)


def _is_fitted_part(qualified_name: str) -> bool:
    """Accept only classes, known by their capital letter, since a stored function would be called."""
    name = qualified_name.rpartition(".")[2].lstrip("_")
    return qualified_name.startswith(FITTED_PART_PREFIXES) and name[:1].isupper()

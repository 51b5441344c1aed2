"""Fitted estimators in the lake: skops files that may hold only known types, so that loading one runs no code."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version
from typing import Any

from tastemill.engine.storage import Storage
from tastemill.errors import TastemillError
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath
from tastemill.learn.model import IMPORT_LOCK, Estimator
from tastemill.learn.stored_classes import present_paths, with_present_names

FILE = "model.skops"
# Besides what skops trusts by itself. LightGBM's models stand inside these as text.
TRUSTED = [
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "numpy.dtype",
    *present_paths().values(),
]


@cache
def library_versions() -> dict[str, str]:
    """A stored model is known by these too, so one that an upgrade could misread is fitted again."""
    return {name: ".".join(version(name).split(".")[:2]) for name in ("lightgbm", "scikit-learn", "skops")}


def skops_io() -> Any:
    with IMPORT_LOCK:
        import skops.io

    return skops.io


def _save(estimator: Estimator, draft: Draft) -> dict[str, str]:
    draft.write(FILE, skops_io().dumps(estimator))
    return present_paths()


def _load(folder: StoragePath) -> Estimator:
    content = folder.read(FILE)
    with IMPORT_LOCK:  # it imports the modules that the file names
        try:
            return skops_io().loads(
                with_present_names(content, folder.read_json(RECEIPT, Receipt).summary), trusted=TRUSTED
            )
        except TastemillError:
            raise
        except Exception as error:
            raise TastemillError(
                f"The model in {folder.url} is damaged or not Tastemill's: {error}\n"
                "Run `tastemill clean --damaged`, or delete that folder. It is then fitted again."
            ) from None


MODEL = Storage(_load, _save)

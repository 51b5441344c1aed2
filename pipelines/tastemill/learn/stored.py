"""Fitted estimators in the lake: skops files that may hold only known types, so that loading one runs no code."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version

from tastemill.errors import TastemillError
from tastemill.lake.folder import Folder
from tastemill.lake.publish import Draft
from tastemill.learn.model import IMPORTING, Estimator
from tastemill.steps.storage import Storage

FILE = "model.skops"
# Besides what skops trusts by itself. LightGBM's models stand inside these as text.
TRUSTED = [
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "tastemill.studies.fans.agglomeration.PhiAgglomeration",
    "tastemill.studies.skips.baselines.Baseline",
    "tastemill.studies.skips.boosted.Chained",
    "tastemill.studies.skips.boosted.Pooled",
    "tastemill.studies.skips.linear.Linear",
]


@cache
def library_versions() -> dict[str, str]:
    """A stored model is known by these too, so one that an upgrade could misread is fitted again."""
    return {name: ".".join(version(name).split(".")[:2]) for name in ("lightgbm", "scikit-learn", "skops")}


def _save(estimator: Estimator, draft: Draft) -> None:
    with IMPORTING:
        import skops.io

    draft.write(FILE, skops.io.dumps(estimator))


def _load(folder: Folder) -> Estimator:
    content = folder.read(FILE)
    with IMPORTING:
        import skops.io

        try:
            return skops.io.loads(content, trusted=TRUSTED)
        except Exception as error:
            raise TastemillError(
                f"The model in {folder.url} is damaged or not Tastemill's: {error}\n"
                "Delete that folder and rerun, and it is fitted again."
            ) from None


MODEL = Storage(_load, _save)

"""Fitted estimators in the lake: skops files that may hold only known types, so that loading one runs no code."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version
from typing import Any

from tastemill.errors import TastemillError
from tastemill.lake.folder import Folder
from tastemill.lake.publish import Draft
from tastemill.learn.model import IMPORTING, Estimator
from tastemill.steps.storage import Storage

FILE = "model.skops"
# Besides what skops trusts by itself. LightGBM's models stand inside these as text.
TRUSTED = [
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "numpy.dtype",
    "tastemill.learn.bags.HashedWords",
    "tastemill.learn.bags.WordCounts",
    "tastemill.learn.own.Probabilities",
    "tastemill.learn.trees.BoostedTrees",
    "tastemill.studies.cities.classifiers.OnColumn",
    "tastemill.studies.cities.classifiers.PerLanguage",
    "tastemill.studies.cities.classifiers.Tuned",
    "tastemill.studies.cities.nbsvm.NbSvm",
    "tastemill.studies.hits.likeness.Likeness",
    "tastemill.studies.hits.likeness.NearestHit",
    "tastemill.studies.hits.rankers.Committee",
    "tastemill.studies.hits.rankers.DensityRatio",
    "tastemill.studies.hits.rankers.SingleFeature",
    "tastemill.studies.hits.rankers.SmoothClassifier",
    "tastemill.studies.valence.estimators.OnLyrics",
    "tastemill.studies.valence.estimators.SoundAndWords",
    "tastemill.studies.fans.agglomeration.CoPostingAgglomeration",
    "tastemill.studies.fans.agglomeration.GroupSums",
    "tastemill.studies.fans.agglomeration.PhiRanking",
    "tastemill.studies.fans.blend.TasteBlend",
    "tastemill.studies.fans.boltzmann.DiscriminativeRBM",
    "tastemill.studies.fans.boltzmann.SparseRBM",
    "tastemill.studies.skips.by_play.ByPlay",
    "tastemill.studies.skips.baselines.Baseline",
    "tastemill.studies.skips.boosted.Chained",
    "tastemill.studies.skips.boosted.Pooled",
    "tastemill.studies.skips.linear.Linear",
]


@cache
def library_versions() -> dict[str, str]:
    """A stored model is known by these too, so one that an upgrade could misread is fitted again."""
    return {name: ".".join(version(name).split(".")[:2]) for name in ("lightgbm", "scikit-learn", "skops")}


def skops_io() -> Any:
    with IMPORTING:
        import skops.io

    return skops.io


def _save(estimator: Estimator, draft: Draft) -> None:
    draft.write(FILE, skops_io().dumps(estimator))


def _load(folder: Folder) -> Estimator:
    content = folder.read(FILE)
    with IMPORTING:  # it imports the modules that the file names
        try:
            return skops_io().loads(content, trusted=TRUSTED)
        except TastemillError:
            raise
        except Exception as error:
            raise TastemillError(
                f"The model in {folder.url} is damaged or not Tastemill's: {error}\n"
                "Run `tastemill clean --damaged`, or delete that folder. It is then fitted again."
            ) from None


MODEL = Storage(_load, _save)

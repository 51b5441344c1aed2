"""The figures of the valence study."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tastemill.features.discriminative import discriminative_words
from tastemill.features.songs import CATEGORIES
from tastemill.figures import Figure, Lines, to_columns
from tastemill.learn.examples import Examples, concat_blocks
from tastemill.learn.fitting import Estimator
from tastemill.learn.model import headline_model
from tastemill.learn.predictions import Predictions, raw_output
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.learn.threads import IMPORT_LOCK
from tastemill.studies.valence.dataset import WORDS
from tastemill.studies.valence.models import ValenceOptions

ROC_POINTS = 41
EFFECT_SONGS = 400
QUANTILES = np.linspace(0.02, 0.98, 9)


def figures(results: Results[ValenceOptions]) -> list[FigureStep]:
    learnings = {name: learning for name, learning in results.models.items() if name != "majority"}
    found = [
        figure_step(
            "roc_curves", roc_curves, list(learnings), *(learning.predictions for learning in learnings.values())
        )
    ]
    if on_audio := [learning for name, learning in learnings.items() if not name.startswith("lyrics_")]:
        leading = learnings[headline_model(steps.model.name for steps in on_audio)]
        found.append(
            figure_step(
                "feature_effects", feature_effects, leading.model.name, leading.refits, results.experiment.examples
            )
        )
    return [*found, figure_step("words_of_each_kind", words_of_each_kind, results.experiment.examples)]


def roc_curves(names: list[str], *by_model: Sequence[Predictions]) -> list[Figure]:
    with IMPORT_LOCK:
        from sklearn.metrics import roc_curve

    grid, rows = np.linspace(0, 1, ROC_POINTS) ** 1.5, []
    for name, lazy in zip(names, by_model, strict=True):
        folds = list(lazy)
        y, p = (np.concatenate(part) for part in zip(*((f.outcome.y, f.outcome.p[:, 1]) for f in folds), strict=True))
        lyrics = np.concatenate([fold.tag("has_lyrics") for fold in folds])
        for songs, kept in {"all songs": np.ones(len(y), bool), "songs with lyrics": lyrics}.items():
            if len(np.unique(y[kept])) == 2 and not np.isnan(p[kept]).any():
                false, true, _ = roc_curve(y[kept], p[kept])
                rows += [(songs, name, *point) for point in zip(grid, np.interp(grid, false, true), strict=True)]
    axes = "share of negative songs called positive", "share of positive songs found"
    table = to_columns(["songs", "model", *axes], rows)
    return [
        Figure(
            "roc", "ROC curves", "Of all held-out songs together.", table, Lines(*axes, "model", "songs", diagonal=True)
        )
    ]


def feature_effects(model: str, estimators: Sequence[Estimator], examples: Examples) -> list[Figure]:
    songs, estimator = concat_blocks(examples.blocks), estimators[0]
    some, rows = songs.take(np.arange(0, len(songs), len(songs) // EFFECT_SONGS + 1)), []
    for name in (name for name in examples.metadata.feature_names if name not in CATEGORIES):
        values = np.unique(np.quantile(songs.X[name], QUANTILES))
        varied = some.take(np.tile(np.arange(len(some)), len(values)))
        varied.X[name] = np.repeat(values, len(some))
        p = np.array(raw_output(estimator, varied)["output"].to_pylist())[:, 1].reshape(len(values), -1).mean(axis=1)
        minutes = name == "duration_ms"
        rows += [
            ("duration in minutes" if minutes else name, *point)
            for point in zip(values / (60_000 if minutes else 1), p, strict=True)
        ]
    return [
        Figure(
            "feature_effects",
            f"The effect of each feature on {model}",
            "Partial dependence: the mean probability of a positive song when one feature is set to a value, and the "
            "rest stay as they are. It describes the model, and is no cause.",
            to_columns(["feature", "value", "probability"], rows),
            Lines("value", "probability", panel="feature", same_y=True),
        )
    ]


def words_of_each_kind(examples: Examples) -> list[Figure]:
    songs = concat_blocks(examples.blocks)
    sung = songs.take(np.flatnonzero(songs.tag("has_lyrics")))
    return [discriminative_words(sung.X[WORDS], sung.y, examples.metadata.classes, "song")] if len(sung) else []

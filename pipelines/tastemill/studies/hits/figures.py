"""The figures of the hit study."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tastemill.figures import Figure, Heatmap, Lines, to_columns
from tastemill.learn.examples import Examples, concat_blocks
from tastemill.learn.predictions import Predictions
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.studies.hits.models import HitOptions

TOP_SONGS = 25
CURVE_POINTS = 48
MAX_CURVE_SONGS = 20_000


def figures(results: Results[HitOptions]) -> list[FigureStep]:
    leading, examples = results.headline, results.experiment.examples
    first_repeat = leading.predictions[: results.options.folds]
    return [
        figure_step("sound_of_hits", sound_of_hits, examples),
        figure_step("top_songs", top_songs, leading.model.name, first_repeat),
    ]


def sound_of_hits(examples: Examples) -> list[Figure]:
    songs = concat_blocks(examples.blocks)
    hits, curves = songs.X[songs.y == 1], []
    for name in songs.X:
        lowest, highest = np.quantile(songs.X[name], [0.002, 0.998])
        grid = np.linspace(lowest, highest, CURVE_POINTS)
        width = max(hits[name].std() * len(hits) ** -0.2, 1e-9)
        for label in np.unique(songs.y)[::-1]:
            values = songs.X[name].to_numpy()[songs.y == label]
            values = values[:: len(values) // MAX_CURVE_SONGS + 1]
            density = np.exp(-(((grid[:, None] - values) / width) ** 2) / 2).mean(axis=1)
            kind = examples.metadata.classes[label]
            curves += [(name, kind, *point) for point in zip(grid, density / max(density.max(), 1e-300), strict=True)]
    pairs = hits.corr().fillna(0).stack().items()
    return [
        Figure(
            "correlations",
            "How the hits' features go together",
            "Pearson's correlation over the distinct hits.",
            to_columns(["feature", "other feature", "correlation"], ((*pair, value) for pair, value in pairs)),
            Heatmap("feature", "other feature", "correlation"),
        ),
        Figure(
            "single_features",
            "Each feature alone",
            "A Gaussian on each song, summed, and scaled to a peak of 1. Only where two curves differ can a feature "
            "tell hits from other songs.",
            to_columns(["feature", "songs", "value", "relative density"], curves),
            Lines("value", "relative density", "songs", "feature"),
        ),
    ]


def top_songs(model: str, folds: Sequence[Predictions]) -> list[Figure]:
    names = ["artist", "title", "score", "p_hit", "nearest_hit"]
    catalogue = pa.concat_tables(fold.table.filter(fold.outcome.y == 0).select(names) for fold in folds)
    top = catalogue.sort_by([("score", "descending")])[:TOP_SONGS]
    caption = f"By {model}, each from the fold that held its artist out. So the nearest hit is by another artist."
    rows = (row.values() for row in top.to_pylist())
    return [Figure("top_songs", "The catalogue's songs that are most like hits", caption, to_columns(names, rows))]

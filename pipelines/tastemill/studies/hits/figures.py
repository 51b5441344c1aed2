"""The figures of the hit study: how the hits' features are distributed, and which other songs are most like hits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tastemill.figures import Figure, Heatmap, Lines, to_columns
from tastemill.learn.arrays import Floats
from tastemill.learn.examples import Block, Examples, concat_blocks
from tastemill.learn.predictions import Predictions
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.studies.hits.dataset import CATALOGUE, CLASSES, HIT
from tastemill.studies.hits.options import HitOptions

TOP_SONGS = 25

CURVE_POINTS = 48
CURVE_RANGE = [0.002, 0.998]  # the quantiles of a feature between which its density is drawn
MAX_CURVE_SONGS = 20_000
MIN_BANDWIDTH = 1e-9
MIN_PEAK_DENSITY = 1e-300  # avoids dividing by zero


def plan_figures(results: Results[HitOptions]) -> list[FigureStep]:
    """Plan the figures of a run."""
    headline = results.headline  # the model `best` if it was run, and else the last one
    first_repeat = headline.predictions[: results.options.folds]  # one cross-validation, with each song once
    return [
        figure_step("hit_features", feature_figures, results.experiment.examples),
        figure_step("top_catalogue_songs", top_songs, headline.model.name, first_repeat),
    ]


def feature_figures(examples: Examples) -> list[Figure]:
    """Describe the features: their correlations among the hits, and their density in each class."""
    songs = concat_blocks(examples.blocks)
    return [_correlations(songs), _densities(songs)]


def top_songs(model_name: str, folds: Sequence[Predictions]) -> list[Figure]:
    """List the catalogue songs with the highest held-out scores."""
    columns = ["artist", "title", "score", "p_hit", "nearest_hit"]
    catalogue = pa.concat_tables(fold.table.filter(fold.outcome.y == CATALOGUE).select(columns) for fold in folds)
    top = catalogue.sort_by([("score", "descending")])[:TOP_SONGS]
    figure = Figure(
        name="top_songs",
        title="The catalogue's songs that are most like hits",
        caption=f"Scored by the model {model_name}. Each song's artist was held out of training, so its nearest hit is "
        "by another artist.",
        table=to_columns(columns, (row.values() for row in top.to_pylist())),
    )
    return [figure]


def _correlations(songs: Block) -> Figure:
    hits = songs.X[songs.y == HIT]
    correlations = hits.corr().fillna(0).stack()
    rows = [(feature, other_feature, value) for (feature, other_feature), value in correlations.items()]
    return Figure(
        name="correlations",
        title="Correlations between the hits' features",
        caption="Pearson's correlation over the distinct hits.",
        table=to_columns(["feature", "other feature", "correlation"], rows),
        chart=Heatmap("feature", "other feature", "correlation"),
    )


def _densities(songs: Block) -> Figure:
    hits = songs.X[songs.y == HIT]
    labels = [label for label in (HIT, CATALOGUE) if label in songs.y]
    rows = []
    for feature in songs.X:
        lowest, highest = np.quantile(songs.X[feature], CURVE_RANGE)
        grid = np.linspace(lowest, highest, CURVE_POINTS)
        # Scott's rule for the hits. The catalogue gets the same bandwidth, so that both curves are as smooth.
        bandwidth = max(hits[feature].std() * len(hits) ** -0.2, MIN_BANDWIDTH)
        for label in labels:
            values = songs.X[feature].to_numpy()[songs.y == label]
            density = _relative_density(values, grid, bandwidth)
            rows += [(feature, CLASSES[label], *point) for point in zip(grid, density, strict=True)]
    return Figure(
        name="single_features",
        title="The distribution of each feature",
        caption="Gaussian kernel densities, each scaled to a peak of 1. A feature can tell hits from other songs only "
        "where the two curves differ.",
        table=to_columns(["feature", "songs", "value", "relative density"], rows),
        chart=Lines("value", "relative density", "songs", "feature"),
    )


def _relative_density(values: Floats, grid: Floats, bandwidth: float) -> Floats:
    """Return the Gaussian kernel density of a sample of the values at each point of the grid, with a peak of 1."""
    stride = len(values) // MAX_CURVE_SONGS + 1
    distances = (grid[:, None] - values[::stride]) / bandwidth
    density = np.exp(-(distances**2) / 2).mean(axis=1)
    return np.asarray(density / max(density.max(), MIN_PEAK_DENSITY))

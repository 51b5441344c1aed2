"""The models of the hit study.

Every model is a `HitScorer`, which turns a ranking of songs into the study's outputs. The models differ in the scorer's
ranker: a classifier of known hits against the catalogue of other songs, or None to rank by the nearest hit.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import BEST, Model
from tastemill.learn.sampling import stable_hash
from tastemill.learn.splits import inner_splits
from tastemill.studies.hits.dataset import CATALOGUE, HIT
from tastemill.studies.hits.options import HitOptions

MAX_CATALOGUE_SONGS = 50_000  # that a model is trained on


def models(options: HitOptions) -> list[Model]:
    """Return the built-in models."""
    return [
        baseline(options),
        _model("nearest_hit", make_nearest_hit, options),
        _model("density_ratio", make_density_ratio, options, requires="catalogue"),
        _model("positive_unlabelled", make_positive_unlabelled, options, requires="catalogue"),
        _model(BEST, make_best, options),
    ]


def baseline(options: HitOptions) -> Model:
    """Return the model that the report compares the others with."""
    return _model("single_feature", make_single_feature, options, requires="catalogue")


def user_model(options: HitOptions) -> Model:
    """Return the model that takes a user's classifier as its ranker."""
    return _model("user", make_scorer, options, requires="catalogue")


def _model(name: str, make: Callable[..., Estimator], options: HitOptions, requires: str | None = None) -> Model:
    params = {"prior": options.prior, "top_share": options.top_share}
    return Model(name, make, params, fit=fit_scorer, decode=decode_scores, requires=requires)


def make_scorer(_: TrainingData, ranker: Estimator | None, prior: float, top_share: float) -> Estimator:
    """Make a scorer around any ranker."""
    from tastemill.studies.hits.estimators import HitScorer

    return HitScorer(ranker, prior, top_share)


def make_single_feature(training: TrainingData, **params: float) -> Estimator:
    """Make a scorer that ranks by the one feature that separates the training songs best."""
    from tastemill.studies.hits.rankers import SingleFeature

    return make_scorer(training, SingleFeature(), **params)


def make_nearest_hit(training: TrainingData, **params: float) -> Estimator:
    """Make a scorer that ranks by the distance to the nearest hit."""
    return make_scorer(training, None, **params)


def make_density_ratio(training: TrainingData, **params: float) -> Estimator:
    """Make a scorer that ranks by the ratio of the hits' kernel density to the catalogue's."""
    from tastemill.studies.hits.rankers import DensityRatio

    return make_scorer(training, DensityRatio(), **params)


def make_positive_unlabelled(training: TrainingData, **params: float) -> Estimator:
    """Make a scorer that ranks by a logistic regression on splines."""
    from tastemill.studies.hits.rankers import SplineLogistic

    return make_scorer(training, SplineLogistic(), **params)


def make_best(training: TrainingData, **params: float) -> Estimator:
    """Make a scorer that ranks by an ensemble, or by the nearest hit if there is no catalogue."""
    from tastemill.studies.hits.rankers import Ensemble

    has_catalogue = any((block.y == CATALOGUE).any() for block in training.blocks)
    ranker = Ensemble(training.seed) if has_catalogue else None
    return make_scorer(training, ranker, **params)


def fit_scorer(scorer: Estimator, training: TrainingData) -> Estimator:
    """Fit a `HitScorer` on all hits and a sample of the catalogue."""
    songs = _shuffled_sample(concat_blocks(training.blocks), training.seed)
    return scorer.fit(
        songs.X,
        songs.y,
        artists=songs.groups.dictionary_encode().indices.to_numpy(),
        hit_names=_hit_names(songs),
        splits=inner_splits(songs, training.seed),
    )


def decode_scores(output: Floats) -> tuple[Ints, Floats]:
    """Decode a `HitScorer`'s output, which is (songs, 2): the score, and 1 if that reaches the scorer's threshold."""
    scores, reaches_threshold = output.T
    predictions = (reaches_threshold > 0).astype(np.int8)
    return predictions, np.column_stack([1 - scores, scores])


def _shuffled_sample(songs: Block, seed: int) -> Block:
    """Return all hits and at most `MAX_CATALOGUE_SONGS` others, in an order that their ids and the seed decide."""
    order = np.argsort(stable_hash(songs.ids, seed, purpose="thinning"))
    is_hit = songs.y[order] == HIT
    catalogue_songs_so_far = (~is_hit).cumsum()
    return songs.take(order[is_hit | (catalogue_songs_so_far <= MAX_CATALOGUE_SONGS)])


def _hit_names(songs: Block) -> list[str]:
    """Return "artist - title" for each hit, or as much of that as is known."""
    hit_rows = np.flatnonzero(songs.y == HIT)
    artists = songs.tags["artist"].take(hit_rows).to_pylist()
    titles = songs.tags["title"].take(hit_rows).to_pylist()
    return [" - ".join(filter(None, pair)) for pair in zip(artists, titles, strict=True)]

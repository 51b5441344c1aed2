"""The models of the city study. X is a table of each post's `text`, its prepared `words` and its `language`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.fitting import Estimator, averaged_sgd, fit_streamed
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import Model
from tastemill.learn.splits import SINGLE_SPLIT_EXAMPLES, inner_splits
from tastemill.studies.cities.options import CityOptions

ENOUGH_POSTS = 250_000  # `incremental` goes through fewer several times
MAX_EPOCHS = 20
BEST_SHARE = 3  # `best` has about ten times the features, so it gets one in so many of `most_posts`
BYTES_PER_POST = 25_000  # while `best` is fitted


def fit_on_first(estimator: Estimator, training: TrainingData, max_posts: int, tuned: bool) -> Estimator:
    """The posts stand in a shuffled order, so the first are a sample."""
    blocks: list[Block] = []
    for block in training.blocks:
        blocks.append(block.take(np.arange(min(len(block), max_posts - sum(map(len, blocks))))))
        if sum(map(len, blocks)) == max_posts:
            break
    posts = concat_blocks(blocks)
    return estimator.fit(posts.X, posts.y, *([inner_splits(posts, training.seed)] if tuned else []))


def models(options: CityOptions) -> list[Model]:
    def searched(make: Callable[..., Estimator], grid: tuple[float, ...]) -> Model:
        return Model(
            make.__name__,
            make,
            {"grid": _canonical(grid), "thresholds": options.thresholds},
            fit=fit_on_first,
            fit_params={"max_posts": options.most_posts, "tuned": True},
        )

    grids, most = options.grids, options.most_posts // BEST_SHARE
    return [
        searched(bernoulli_nb, grids.bernoulli_nb),
        searched(logistic, grids.logistic),
        searched(linear_svm, grids.linear_svm),
        searched(sgd_huber, grids.sgd_huber),
        searched(per_language, grids.linear_svm),
        Model("incremental", incremental, fit=_streamed),
        Model(
            "best", best, fit=fit_on_first, fit_params={"max_posts": most, "tuned": False}, memory=BYTES_PER_POST * most
        ),
    ]


def _canonical(grid: tuple[float, ...]) -> list[float]:
    """Spell whole numbers as integers, so that 1 and 1.0 give the same cache key."""
    return [int(value) if value == int(value) else value for value in grid]


def user_model(options: CityOptions) -> Model:
    return Model("user", on_words, fit=fit_on_first, fit_params={"max_posts": options.most_posts, "tuned": False})


def on_words(_: TrainingData, estimator: Estimator) -> Estimator:
    from tastemill.studies.cities.estimators import OnColumn

    return OnColumn(estimator, "words")


def bernoulli_nb(training: TrainingData, **search: Any) -> Estimator:
    from sklearn.naive_bayes import BernoulliNB

    return _tuned(BernoulliNB(), "alpha", training, **search)


def logistic(training: TrainingData, **search: Any) -> Estimator:
    from sklearn.linear_model import LogisticRegression

    return _tuned(LogisticRegression(solver="newton-cg", warm_start=True), "C", training, **search)


def linear_svm(training: TrainingData, **search: Any) -> Estimator:
    from sklearn.svm import LinearSVC

    # The dual solver draws from one generator for the whole process, so threads would change each other's results.
    return _tuned(LinearSVC(dual=False, tol=1e-3), "C", training, **search)


def sgd_huber(training: TrainingData, **search: Any) -> Estimator:
    from sklearn.linear_model import SGDClassifier

    return _tuned(SGDClassifier("modified_huber", random_state=training.seed), "alpha", training, **search)


def per_language(training: TrainingData, **search: Any) -> Estimator:
    from tastemill.studies.cities.estimators import PerLanguage

    return PerLanguage(linear_svm(training, **search))


def incremental(training: TrainingData) -> Estimator:
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.pipeline import make_pipeline

    from tastemill.features.word_counts import HashedWords

    learner = averaged_sgd(training, _epochs(training), alpha=0.3 / training.size, rate=0.5)
    return make_pipeline(
        make_column_transformer((HashedWords(18), "words"), sparse_threshold=1), TfidfTransformer(), learner
    )


def best(training: TrainingData) -> Estimator:
    from tastemill.studies.cities.nbsvm import NbSvm

    return NbSvm(training.n_classes)


def _tuned(classifier: Estimator, param: str, training: TrainingData, grid: list[float], thresholds: bool) -> Estimator:
    from tastemill.studies.cities.estimators import Tuned

    return Tuned(
        classifier, param, grid, thresholds, training.n_classes, least_uses=1 + (training.size > SINGLE_SPLIT_EXAMPLES)
    )


def _epochs(training: TrainingData) -> int:
    return min(-(-ENOUGH_POSTS // training.size), MAX_EPOCHS)


def _streamed(pipeline: Estimator, training: TrainingData) -> Estimator:
    return fit_streamed(pipeline, training, _epochs(training))

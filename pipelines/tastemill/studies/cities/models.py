"""The models of the city study.

Their X is a DataFrame with each post's cleaned `text`, its prepared `words` and its `language`. The `make_` functions
run on a worker, and import scikit-learn only there, so that planning a job stays quick.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.fitting import Estimator, averaged_sgd, fit_streamed
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import BEST, Model
from tastemill.learn.splits import SINGLE_SPLIT_EXAMPLES, inner_splits
from tastemill.studies.cities.options import CityOptions

# `incremental` passes over the posts until it has made this many updates, but at most `MAX_EPOCHS` times.
TARGET_UPDATES = 250_000
MAX_EPOCHS = 20
HASH_BITS = 18

# `best` has about ten times as many features as the other models, so it trains on a third of `most_posts`.
BEST_POSTS_DIVISOR = 3
BEST_BYTES_PER_POST = 25_000  # while it is fitted


def list_models(options: CityOptions) -> list[Model]:
    """Return the four models of the published study, and then the three further ones."""

    def grid_searched(name: str, make: Callable[..., Estimator], grid: Iterable[float]) -> Model:
        return grid_search_model(name, make, grid, options.thresholds, options.most_posts)

    grids = options.grids
    best_posts = options.most_posts // BEST_POSTS_DIVISOR
    return [
        grid_searched("bernoulli_nb", make_bernoulli_nb, grids.bernoulli_nb),
        grid_searched("logistic", make_logistic, grids.logistic),
        grid_searched("linear_svm", make_linear_svm, grids.linear_svm),
        grid_searched("sgd_huber", make_sgd_huber, grids.sgd_huber),
        grid_searched("per_language", make_per_language, grids.linear_svm),
        Model("incremental", make_incremental, fit=fit_incremental),
        Model(
            BEST,
            make_nb_svm,
            fit=fit_on_sample,
            fit_params={"max_posts": best_posts},
            memory=BEST_BYTES_PER_POST * best_posts,
        ),
    ]


def user_model(options: CityOptions) -> Model:
    """Return the model that a user's own estimator is put into. The estimator gets the column `words` as its X."""
    return Model("user", wrap_user_estimator, fit=fit_on_sample, fit_params={"max_posts": options.most_posts})


def grid_search_model(
    name: str, make: Callable[..., Estimator], grid: Iterable[float], thresholds: bool, max_posts: int
) -> Model:
    """Describe a model that tunes one parameter over `grid`, and with `thresholds` also each class's threshold."""
    # Whole numbers are spelled as integers, so that 1 and 1.0 give the same cache key.
    canonical_grid = [int(value) if value == int(value) else value for value in grid]
    params = {"grid": canonical_grid, "thresholds": thresholds}
    return Model(name, make, params, fit=tune_on_sample, fit_params={"max_posts": max_posts})


def make_bernoulli_nb(training: TrainingData, grid: list[float], thresholds: bool) -> Estimator:
    """Make naive Bayes on whether a post has each word, with a search for alpha."""
    from sklearn.naive_bayes import BernoulliNB

    return _grid_search(BernoulliNB(), "alpha", training, grid, thresholds)


def make_logistic(training: TrainingData, grid: list[float], thresholds: bool) -> Estimator:
    """Make a logistic regression on tf-idf, with a search for C."""
    from sklearn.linear_model import LogisticRegression

    classifier = LogisticRegression(solver="newton-cg", warm_start=True)
    return _grid_search(classifier, "C", training, grid, thresholds)


def make_linear_svm(training: TrainingData, grid: list[float], thresholds: bool) -> Estimator:
    """Make a linear SVM on tf-idf, with a search for C."""
    from sklearn.svm import LinearSVC

    # The dual solver draws from one generator for the whole process, so threads would change each other's results.
    classifier = LinearSVC(dual=False, tol=1e-3)
    return _grid_search(classifier, "C", training, grid, thresholds)


def make_sgd_huber(training: TrainingData, grid: list[float], thresholds: bool) -> Estimator:
    """Make a linear classifier with the modified Huber loss on tf-idf, with a search for alpha."""
    from sklearn.linear_model import SGDClassifier

    classifier = SGDClassifier("modified_huber", random_state=training.seed)
    return _grid_search(classifier, "alpha", training, grid, thresholds)


def make_per_language(training: TrainingData, grid: list[float], thresholds: bool) -> Estimator:
    """Make a separate linear SVM for each language."""
    from tastemill.studies.cities.estimators import PerLanguage

    return PerLanguage(make_linear_svm(training, grid, thresholds))


def make_incremental(training: TrainingData) -> Estimator:
    """Make a logistic regression on the tf-idf of hashed words, which can be trained block by block."""
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.pipeline import make_pipeline

    from tastemill.features.word_counts import HashedWords

    hash_words = make_column_transformer((HashedWords(HASH_BITS), "words"), sparse_threshold=1)
    classifier = averaged_sgd(training, _epochs(training), alpha=0.3 / training.size, rate=0.5)
    return make_pipeline(hash_words, TfidfTransformer(), classifier)


def make_nb_svm(training: TrainingData) -> Estimator:
    """Make an NB-SVM on word and character n-grams."""
    from tastemill.studies.cities.nbsvm import NbSvm

    return NbSvm(training.n_classes)


def wrap_user_estimator(_: TrainingData, estimator: Estimator) -> Estimator:
    """Wrap a user's estimator so that it gets only the prepared words."""
    from tastemill.studies.cities.estimators import OnColumn

    return OnColumn(estimator, "words")


def fit_on_sample(estimator: Estimator, training: TrainingData, max_posts: int) -> Estimator:
    """Fit on a random sample of up to `max_posts` training posts."""
    posts = _sample(training, max_posts)
    return estimator.fit(posts.X, posts.y)


def tune_on_sample(estimator: Estimator, training: TrainingData, max_posts: int) -> Estimator:
    """Fit on a random sample of up to `max_posts` training posts, with inner splits of it to tune on."""
    posts = _sample(training, max_posts)
    return estimator.fit(posts.X, posts.y, splits=inner_splits(posts, training.seed))


def fit_incremental(pipeline: Estimator, training: TrainingData) -> Estimator:
    """Stream all training posts through the pipeline's classifier. The idf is learned from the first block."""
    return fit_streamed(pipeline, training, _epochs(training))


def _grid_search(
    classifier: Estimator, param: str, training: TrainingData, grid: list[float], thresholds: bool
) -> Estimator:
    from tastemill.studies.cities.estimators import TfidfGridSearch

    # A large corpus can do without the words that occur only once.
    min_word_count = 2 if training.size > SINGLE_SPLIT_EXAMPLES else 1
    return TfidfGridSearch(classifier, param, grid, thresholds, training.n_classes, min_word_count)


def _sample(training: TrainingData, max_posts: int) -> Block:
    """Load the first `max_posts` training posts. The posts are stored shuffled, so these are a random sample."""
    blocks = []
    remaining = max_posts
    for block in training.blocks:
        n_taken = min(len(block), remaining)
        blocks.append(block.take(np.arange(n_taken)))
        remaining -= n_taken
        if remaining == 0:
            break
    return concat_blocks(blocks)


def _epochs(training: TrainingData) -> int:
    return min(math.ceil(TARGET_UPDATES / training.size), MAX_EPOCHS)

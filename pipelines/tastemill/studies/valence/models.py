"""The models of the valence study: classifiers of the audio features, classifiers of the lyrics, and `best` on both.

X is a DataFrame of audio features, with the stems of each song's lyrics in the column `words`.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import BEST, MAJORITY, Model
from tastemill.learn.sampling import balanced_rows
from tastemill.learn.splits import inner_splits
from tastemill.learn.threads import IMPORT_LOCK
from tastemill.studies.valence.dataset import HAS_LYRICS, MARGIN
from tastemill.studies.valence.options import ValenceOptions

NEIGHBOUR_COUNTS = (15, 50, 150)  # that `knn` chooses from

# By default, a word needs one occurrence per this many training lyrics to enter the vocabulary.
# That minimum count is clipped to the range below.
LYRICS_PER_OCCURRENCE = 100
MIN_WORD_COUNT_RANGE = (2, 200)


def models(options: ValenceOptions) -> list[Model]:
    """Return the built-in models."""
    fit_params = {"balanced": options.balanced}
    # The keys are parameters of the `make_lyrics_` functions, and are shown to users in the table `metrics`.
    vocabulary = {"least": options.min_word_count, "share": options.max_word_share}

    def lyrics_model(name: str, make: Callable[..., Estimator]) -> Model:
        return Model(name, make, vocabulary, fit=fit_on_songs_with_lyrics, fit_params=fit_params, requires="lyrics")

    return [
        MAJORITY,
        Model("logistic", make_logistic, fit=fit_on_labels, fit_params=fit_params),
        Model("gaussian_nb", make_gaussian_nb, fit=fit_on_labels, fit_params=fit_params),
        Model("knn", make_knn, fit=fit_choosing_neighbours, fit_params=fit_params),
        Model("lightgbm", make_lightgbm, fit=fit_on_labels, fit_params=fit_params),
        lyrics_model("lyrics_logistic", make_lyrics_logistic),
        lyrics_model("lyrics_nb", make_lyrics_nb),
        lyrics_model("lyrics_tfidf", make_lyrics_tfidf),
        Model(BEST, make_best, fit=fit_on_margins, fit_params=fit_params),
    ]


def user_model(options: ValenceOptions) -> Model:
    """Return the model that applies a user's classifier to the audio features."""
    return Model("user", make_audio_pipeline, fit=fit_on_labels, fit_params={"balanced": options.balanced})


def make_audio_pipeline(training: TrainingData, classifier: Estimator) -> Estimator:
    """Make a pipeline that gives a classifier the audio features: numbers standardised, and categories one-hot."""
    from sklearn.pipeline import Pipeline

    from tastemill.studies.valence.estimators import audio_encoder

    return Pipeline([("audio", audio_encoder(training.blocks[0].X)), ("classifier", classifier)])


def make_logistic(training: TrainingData) -> Estimator:
    """Make a logistic regression on the audio features."""
    from sklearn.linear_model import LogisticRegression

    return make_audio_pipeline(training, LogisticRegression(solver="newton-cg"))


def make_gaussian_nb(training: TrainingData) -> Estimator:
    """Make a Gaussian naive Bayes classifier on the audio features."""
    from sklearn.naive_bayes import GaussianNB

    # Without strong smoothing, a rare category has almost no variance and would outweigh every other feature.
    return make_audio_pipeline(training, GaussianNB(var_smoothing=0.05))


def make_knn(training: TrainingData) -> Estimator:
    """Make a nearest-neighbours classifier on the audio features."""
    from sklearn.neighbors import KNeighborsClassifier

    return make_audio_pipeline(training, KNeighborsClassifier(algorithm="brute"))


def make_lightgbm(training: TrainingData) -> Estimator:
    """Make boosted trees on the audio features."""
    from tastemill.learn.trees import BoostedTrees

    params = {"learning_rate": 0.04, "num_leaves": 15, "feature_fraction": 0.8}
    return make_audio_pipeline(training, BoostedTrees(trees=300, params=params, random_state=training.seed))


def make_lyrics_logistic(training: TrainingData, least: int | None, share: float) -> Estimator:
    """Make a logistic regression on whether each stem occurs in the lyrics."""
    from sklearn.preprocessing import Binarizer

    from tastemill.learn.logistic import logistic_regression

    steps = [Binarizer(), logistic_regression(C=0.05, solver="newton-cg")]
    return _lyrics_classifier(training, steps, min_count=least, max_fraction=share)


def make_lyrics_nb(training: TrainingData, least: int | None, share: float) -> Estimator:
    """Make a multinomial naive Bayes classifier on the counts of stems."""
    from sklearn.naive_bayes import MultinomialNB

    return _lyrics_classifier(training, [MultinomialNB()], min_count=least, max_fraction=share)


def make_lyrics_tfidf(training: TrainingData, least: int | None, share: float) -> Estimator:
    """Make a logistic regression on the tf-idf of stems."""
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import LogisticRegression

    steps = [TfidfTransformer(sublinear_tf=True), LogisticRegression(solver="newton-cg")]
    return _lyrics_classifier(training, steps, min_count=least, max_fraction=share)


def make_best(training: TrainingData) -> Estimator:
    """Make the ensemble that uses the audio features, and the lyrics where a song has them."""
    from tastemill.studies.valence.estimators import AudioLyricsEnsemble

    return AudioLyricsEnsemble(training.seed)


def _lyrics_classifier(
    training: TrainingData, steps: list[Estimator], min_count: int | None, max_fraction: float
) -> Estimator:
    """Make a classifier that counts the stems of the lyrics, and passes the counts through `steps`."""
    from sklearn.pipeline import make_pipeline

    from tastemill.features.word_counts import WordCounts
    from tastemill.studies.valence.estimators import LyricsClassifier

    if min_count is None:
        n_lyrics = sum(int(block.tag(HAS_LYRICS).sum()) for block in training.blocks)
        min_count = int(np.clip(n_lyrics // LYRICS_PER_OCCURRENCE, *MIN_WORD_COUNT_RANGE))
    return LyricsClassifier(make_pipeline(WordCounts(min_count, max_fraction), *steps))


def fit_on_labels(estimator: Estimator, training: TrainingData, balanced: bool) -> Estimator:
    """Fit a classifier on the training songs and their classes."""
    songs = _training_songs(training, balanced)
    return estimator.fit(songs.X, songs.y)


def fit_on_songs_with_lyrics(estimator: Estimator, training: TrainingData, balanced: bool) -> Estimator:
    """Fit a classifier on only those training songs that have lyrics."""
    songs = _training_songs(training, balanced, only_with_lyrics=True)
    return estimator.fit(songs.X, songs.y)


def fit_on_margins(estimator: Estimator, training: TrainingData, balanced: bool) -> Estimator:
    """Fit an estimator whose target is each song's valence minus the threshold."""
    songs = _training_songs(training, balanced)
    return estimator.fit(songs.X, songs.tag(MARGIN))


def fit_choosing_neighbours(pipeline: Estimator, training: TrainingData, balanced: bool) -> Estimator:
    """Fit `knn` with the number of neighbours that does best on inner splits, or with 1 if the songs are too few."""
    with IMPORT_LOCK:
        from sklearn.model_selection import GridSearchCV

    songs = _training_songs(training, balanced)
    splits = inner_splits(songs, training.seed)
    smallest_training_size = min((len(train) for train, _ in splits), default=0)
    candidates = [count for count in NEIGHBOUR_COUNTS if count <= smallest_training_size]
    if not candidates:
        return pipeline.set_params(classifier__n_neighbors=1).fit(songs.X, songs.y)
    search = GridSearchCV(pipeline, {"classifier__n_neighbors": candidates}, cv=splits)
    return search.fit(songs.X, songs.y).best_estimator_


def _training_songs(training: TrainingData, balanced: bool, only_with_lyrics: bool = False) -> Block:
    """Load the songs to train on. If `balanced`, the larger class is sampled down to the size of the smaller."""
    songs = concat_blocks(training.blocks)
    if only_with_lyrics:
        songs = songs.take(np.flatnonzero(songs.tag(HAS_LYRICS)))
    if balanced:
        songs = songs.take(balanced_rows(songs.ids, songs.y, training.seed, purpose="balancing"))
    return songs

"""The options and models of the valence study. X is a table of audio features, with the lyrics' stems in `words`."""

from __future__ import annotations

from typing import Annotated

import numpy as np
from msgspec import Meta

from tastemill.ingest.kinds.songs import AUDIO
from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import MAJORITY, Model
from tastemill.learn.options import Folds, Options
from tastemill.learn.sampling import balanced_rows
from tastemill.learn.splits import inner_splits
from tastemill.learn.threads import IMPORT_LOCK

NEIGHBOURS = (15, 50, 150)
SONGS_PER_USE = 100  # in a small corpus, a word must be used once for so many songs


class ValenceOptions(Options, frozen=True):
    threshold: Annotated[float, Meta(gt=0, lt=1, description="The valence from which a song is positive.")] = 0.5
    folds: Folds = 5
    balanced: Annotated[bool, Meta(description="Train on as many positive songs as negative ones.")] = False
    genre: Annotated[bool, Meta(description="Use the genre as a feature.")] = False
    popularity: Annotated[bool, Meta(description="Use the popularity as a feature.")] = False
    min_word_count: Annotated[
        Annotated[int, Meta(ge=1)] | None, Meta(description="Of a word in the lyrics. Default: 200, or less if few.")
    ] = None
    max_word_share: Annotated[float, Meta(gt=0, le=1, description="Of the songs that may have a word.")] = 0.7

    def extras(self) -> list[str]:
        return [name for name in ("genre", "popularity") if getattr(self, name)]

    def features(self) -> list[str]:
        audio = [name for name in AUDIO if name != "valence"]
        return [*audio, "duration_ms", "key", "mode", "time_signature", *self.extras()]


def _training_songs(training: TrainingData, balanced: bool, lyrics_only: bool = False) -> Block:
    songs = concat_blocks(training.blocks)
    if lyrics_only:
        songs = songs.take(np.flatnonzero(songs.tag("has_lyrics")))
    if balanced:
        songs = songs.take(balanced_rows(songs.ids, songs.y, training.seed, purpose="balancing"))
    return songs


def models(options: ValenceOptions) -> list[Model]:
    plain = {"balanced": options.balanced}
    vocabulary = {"least": options.min_word_count, "share": options.max_word_share}
    return [
        MAJORITY,
        Model("logistic", logistic, fit=_fit, fit_params=plain),
        Model("gaussian_nb", gaussian_nb, fit=_fit, fit_params=plain),
        Model("knn", knn, fit=_choose_neighbours, fit_params=plain),
        Model("lightgbm", lightgbm, fit=_fit, fit_params=plain),
        *(
            Model(
                make.__name__, make, vocabulary, fit=_fit, fit_params={**plain, "lyrics_only": True}, requires="lyrics"
            )
            for make in (lyrics_logistic, lyrics_nb, lyrics_tfidf)
        ),
        Model("best", best, fit=_fit_margins, fit_params=plain),
    ]


def user_model(options: ValenceOptions) -> Model:
    return Model("user", on_audio, fit=_fit, fit_params={"balanced": options.balanced})


def on_audio(training: TrainingData, classifier: Estimator) -> Estimator:
    """On scaled numbers, and a column for each category."""
    from sklearn.pipeline import Pipeline

    from tastemill.studies.valence.estimators import audio_columns

    return Pipeline([("audio", audio_columns(training.blocks[0].X)), ("classifier", classifier)])


def logistic(training: TrainingData) -> Estimator:
    from sklearn.linear_model import LogisticRegression

    return on_audio(training, LogisticRegression(solver="newton-cg"))


def gaussian_nb(training: TrainingData) -> Estimator:
    from sklearn.naive_bayes import GaussianNB

    # A rare category has next to no variance, and would outweigh all else.
    return on_audio(training, GaussianNB(var_smoothing=0.05))


def knn(training: TrainingData) -> Estimator:
    from sklearn.neighbors import KNeighborsClassifier

    return on_audio(training, KNeighborsClassifier(algorithm="brute"))


def lightgbm(training: TrainingData) -> Estimator:
    from tastemill.learn.trees import BoostedTrees

    params = {"learning_rate": 0.04, "num_leaves": 15, "feature_fraction": 0.8}
    return on_audio(training, BoostedTrees(300, params, training.seed))


def lyrics_logistic(training: TrainingData, least: int | None, share: float) -> Estimator:
    from sklearn.preprocessing import Binarizer

    from tastemill.learn.logistic import logistic_regression

    return _on_lyrics(training, least, share, Binarizer(), logistic_regression(C=0.05, solver="newton-cg"))


def lyrics_nb(training: TrainingData, least: int | None, share: float) -> Estimator:
    from sklearn.naive_bayes import MultinomialNB

    return _on_lyrics(training, least, share, MultinomialNB())


def lyrics_tfidf(training: TrainingData, least: int | None, share: float) -> Estimator:
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import LogisticRegression

    return _on_lyrics(
        training, least, share, TfidfTransformer(sublinear_tf=True), LogisticRegression(solver="newton-cg")
    )


def best(training: TrainingData) -> Estimator:
    from tastemill.studies.valence.estimators import SoundAndWords

    return SoundAndWords(training.seed)


def _on_lyrics(training: TrainingData, least: int | None, share: float, *steps: Estimator) -> Estimator:
    from sklearn.pipeline import make_pipeline

    from tastemill.features.word_counts import WordCounts
    from tastemill.studies.valence.estimators import OnLyrics

    songs = sum(int(block.tag("has_lyrics").sum()) for block in training.blocks)
    return OnLyrics(make_pipeline(WordCounts(least or min(200, max(2, songs // SONGS_PER_USE)), share), *steps))


def _fit(estimator: Estimator, training: TrainingData, **selection: bool) -> Estimator:
    songs = _training_songs(training, **selection)
    return estimator.fit(songs.X, songs.y)


def _fit_margins(estimator: Estimator, training: TrainingData, **selection: bool) -> Estimator:
    songs = _training_songs(training, **selection)
    return estimator.fit(songs.X, songs.tag("margin"))


def _choose_neighbours(pipeline: Estimator, training: TrainingData, balanced: bool) -> Estimator:
    with IMPORT_LOCK:
        from sklearn.model_selection import GridSearchCV

    songs = _training_songs(training, balanced)
    splits = inner_splits(songs, training.seed)
    grid = [k for k in NEIGHBOURS if splits and all(k <= len(train) for train, _ in splits)]
    if not grid:
        return pipeline.set_params(classifier__n_neighbors=1).fit(songs.X, songs.y)
    return GridSearchCV(pipeline, {"classifier__n_neighbors": grid}, cv=splits).fit(songs.X, songs.y).best_estimator_

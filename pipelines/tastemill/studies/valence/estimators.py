"""The valence study's own estimators.

X is a DataFrame of audio features, with the stems of each song's lyrics in the column WORDS, or null if it has none.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tastemill.errors import InputError
from tastemill.features.songs import CATEGORICAL_FEATURES
from tastemill.features.word_counts import WordCounts
from tastemill.learn.arrays import Bools, Floats, Ints
from tastemill.learn.fitting import Estimator
from tastemill.learn.predictions import NOTE
from tastemill.learn.trees import fit_trees, raw_scores
from tastemill.studies.valence.features import WORDS

MAX_CATEGORIES = 128  # of one feature

# The settings of `AudioLyricsEnsemble`.
# These features are skewed toward small values, so each is replaced by the log of itself plus this offset.
LOG_OFFSETS = {
    "acousticness": 0.1,
    "instrumentalness": 1e-4,
    "liveness": 0.01,
    "speechiness": 0.005,
    "duration_ms": 1000,
}
MAX_STANDARD_SCORE = 4  # outliers are clipped to this many standard deviations
CATEGORY_WEIGHT = 0.5  # a category counts less in the kernel's distances than a number does
MARGIN_SCALE = 0.3  # a song with this margin gets a soft label that stands for 73% positive
KERNEL_LANDMARKS = 700
MAX_KERNEL_SONGS = 40_000
KERNEL_BATCH_SONGS = 5000  # bounds the size of the kernel matrix
TREE_PARAMS = {"objective": "l2", "learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.7, "extra_trees": True}
MIN_TREES, MAX_TREES = 50, 1000
MIN_LYRICS = 20  # with fewer to train on, the lyrics are not used
MIN_SLOPE = 0.1


def audio_encoder(X: pd.DataFrame) -> ColumnTransformer:
    """Make a transformer that standardises the numbers in X, one-hot encodes the categories, and drops the lyrics."""
    numbers = [name for name in X if name not in (*CATEGORICAL_FEATURES, WORDS)]
    categories = [name for name in X if name in CATEGORICAL_FEATURES]
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False)
    transformers = [("numbers", StandardScaler(), numbers), ("categories", one_hot, categories)]
    return ColumnTransformer(transformers, verbose_feature_names_out=False)


@dataclass
class LyricsClassifier:
    """Applies a text classifier to the lyrics. It has no answer for a song without lyrics."""

    pipeline: Estimator

    def fit(self, X: pd.DataFrame, y: Ints) -> Self:
        """Fit on songs that all have lyrics."""
        if len(np.unique(y)) < 2:
            raise InputError(
                "Too few songs have lyrics: in a fold, they are all of one class. Add lyrics, or omit them."
            )
        self.pipeline.fit(X[WORDS], y)
        return self

    def predict_with_columns(self, X: pd.DataFrame) -> tuple[Floats, dict[str, Any]]:
        """Return the class probabilities, and a column of notes. A song without lyrics gets NaN and a note."""
        has_lyrics = _has_lyrics(X)
        probabilities = np.full((len(X), 2), np.nan)
        if has_lyrics.any():
            probabilities[has_lyrics] = self.pipeline.predict_proba(X[WORDS][has_lyrics])
        return probabilities, _note_column("it has no lyrics", ~has_lyrics)


@dataclass
class AudioLyricsEnsemble:
    """Averages boosted trees and a kernel regression on the audio, and adds a regression of the residual on the lyrics.

    All three learn a song's margin, which is its valence minus the threshold. That says more than its class does.
    """

    seed: int

    def fit(self, X: pd.DataFrame, y: Floats) -> Self:
        """Fit the three regressions, and the slope that turns their estimate into a logit. `y` holds the margins."""
        target = np.tanh(y / (2 * MARGIN_SCALE))  # a soft label, from -1 to 1
        self.encoder_ = audio_encoder(X).fit(_with_logs(X))
        audio = self._encode(X)

        self.kernel_ = self._fit_kernel_regression(audio, target)
        n_trees = int(np.clip(5 * np.sqrt(len(X)), MIN_TREES, MAX_TREES))
        self.trees_ = fit_trees(audio, target, n_trees, TREE_PARAMS, self.seed)

        # The kernel regression is smooth, so its errors on training songs are nearly those on new ones. That spares
        # inner folds for the residuals and the slope.
        kernel_estimates = self._kernel_estimates(audio)
        self.lyrics_ = _fit_lyrics_regression(X, residuals=target - kernel_estimates)
        self.slope_ = _fit_slope(kernel_estimates, is_positive=y >= 0)
        return self

    def predict_with_columns(self, X: pd.DataFrame) -> tuple[Floats, dict[str, Any]]:
        """Return the class probabilities, and a note for each song that lacks lyrics if the model uses them."""
        audio = self._encode(X)
        estimates = (self._kernel_estimates(audio) + raw_scores(self.trees_, audio)) / 2

        lacks_lyrics = np.zeros(len(X), bool)
        if self.lyrics_ is not None:
            has_lyrics = _has_lyrics(X)
            lacks_lyrics = ~has_lyrics
            if has_lyrics.any():
                estimates[has_lyrics] += self.lyrics_.predict(X[WORDS][has_lyrics])

        p_positive = expit(self.slope_ * estimates)
        notes = _note_column("it has no lyrics, so audio alone decides", lacks_lyrics)
        return np.column_stack([1 - p_positive, p_positive]), notes

    def _encode(self, X: pd.DataFrame) -> Floats:
        audio = self.encoder_.transform(_with_logs(X)).clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        audio[:, self.encoder_.output_indices_["categories"]] *= CATEGORY_WEIGHT
        return np.asarray(audio)

    def _fit_kernel_regression(self, audio: Floats, target: Floats) -> Estimator:
        """Fit an approximate kernel ridge regression on at most `MAX_KERNEL_SONGS` evenly spaced songs."""
        stride = math.ceil(len(audio) / MAX_KERNEL_SONGS)
        sample = audio[::stride]
        kernel = Nystroem(gamma=0.06, n_components=min(KERNEL_LANDMARKS, len(sample)), random_state=self.seed)
        return make_pipeline(kernel, Ridge(alpha=0.5)).fit(sample, target[::stride])

    def _kernel_estimates(self, audio: Floats) -> Floats:
        batches = np.array_split(audio, len(audio) // KERNEL_BATCH_SONGS + 1)
        return np.concatenate([self.kernel_.predict(batch) for batch in batches])


def _fit_lyrics_regression(X: pd.DataFrame, residuals: Floats) -> Estimator | None:
    """Fit a ridge regression of the residuals on the tf-idf of the lyrics. Return None if too few songs have any."""
    has_lyrics = _has_lyrics(X)
    if has_lyrics.sum() < MIN_LYRICS:
        return None
    pipeline = make_pipeline(
        WordCounts(min_count=5), TfidfTransformer(sublinear_tf=True), Ridge(alpha=4, solver="sparse_cg")
    )
    return pipeline.fit(X[WORDS][has_lyrics], residuals[has_lyrics])


def _fit_slope(estimates: Floats, is_positive: Bools) -> float:
    """Return the factor that turns an estimate into the logit of a positive song."""
    # Adding the mirror image of each song makes the intercept 0, so an estimate of 0 keeps a probability of 0.5.
    mirrored_estimates = np.concatenate([estimates, -estimates])
    mirrored_labels = np.concatenate([is_positive, ~is_positive])
    regression = LogisticRegression().fit(mirrored_estimates[:, None], mirrored_labels)
    return max(float(regression.coef_[0, 0]), MIN_SLOPE)


def _with_logs(X: pd.DataFrame) -> pd.DataFrame:
    """Replace each skewed feature by its log."""
    logs = {name: np.log(X[name] + offset) for name, offset in LOG_OFFSETS.items() if name in X}
    return X.assign(**logs)


def _has_lyrics(X: pd.DataFrame) -> Bools:
    return X[WORDS].notna().to_numpy()


def _note_column(text: str, applies: Bools) -> dict[str, Any]:
    """Return the output column NOTE, with the text for each song that it applies to and null for the others."""
    return {NOTE: pc.if_else(applies, text, None)}

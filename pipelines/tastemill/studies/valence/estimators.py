"""The valence study's own estimators, on a table of songs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tastemill.errors import InputError
from tastemill.features.songs import CATEGORIES
from tastemill.features.word_counts import WordCounts
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.fitting import Estimator
from tastemill.learn.predictions import NOTE
from tastemill.learn.trees import fit_trees, raw_scores
from tastemill.studies.valence.dataset import WORDS

MAX_CATEGORIES = 128
# Most songs have next to none of these, so a model sees the log of each, with this added.
SKEWED = {"acousticness": 0.1, "instrumentalness": 1e-4, "liveness": 0.01, "speechiness": 0.005, "duration_ms": 1000}
LANDMARKS = 700
MAX_KERNEL_SONGS = 40_000
SOFTNESS = 0.3  # the distance in valence from the threshold at which a song counts as three quarters of its class
TREES = {"objective": "l2", "learning_rate": 0.05, "num_leaves": 15, "feature_fraction": 0.7, "extra_trees": True}
MIN_LYRICS = 20


def audio_columns(songs: pd.DataFrame) -> ColumnTransformer:
    numbers = [name for name in songs if name not in (*CATEGORIES, WORDS)]
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False)
    steps = [("numbers", StandardScaler(), numbers), ("categories", categories, [n for n in songs if n in CATEGORIES])]
    return ColumnTransformer(steps, verbose_feature_names_out=False)


@dataclass
class OnLyrics:
    """It has no answer for a song without lyrics."""

    pipeline: Estimator

    def fit(self, songs: pd.DataFrame, y: Ints) -> Self:
        if len(np.unique(y)) < 2:
            raise InputError(
                "Too few songs have lyrics: in a fold, they are all of one class. Add lyrics, or omit them."
            )
        self.pipeline.fit(songs[WORDS], y)
        return self

    def predict_with_columns(self, songs: pd.DataFrame) -> tuple[Floats, dict[str, Any]]:
        p, known = np.full((len(songs), 2), np.nan), songs[WORDS].notna().to_numpy()
        if known.any():
            p[known] = self.pipeline.predict_proba(songs[WORDS][known])
        return p, _note("it has no lyrics", ~known)


@dataclass
class SoundAndWords:
    """Boosted trees and a kernel regression on the audio, and a regression of what they miss on the lyrics.

    They learn how far a song's valence lies from the threshold, which says more than on which side it lies.
    """

    seed: int

    def fit(self, songs: pd.DataFrame, margin: Floats) -> Self:
        target = np.tanh(margin / (2 * SOFTNESS))
        self.columns_ = audio_columns(songs).fit(_unskewed(songs))
        audio, some = self._audio(songs), slice(None, None, -(-len(songs) // MAX_KERNEL_SONGS))
        kernel = Nystroem(gamma=0.06, n_components=min(LANDMARKS, len(audio[some])), random_state=self.seed)
        self.kernel_ = make_pipeline(kernel, Ridge(0.5)).fit(audio[some], target[some])
        trees = int(np.clip(5 * np.sqrt(len(songs)), 50, 1000))
        self.trees_ = fit_trees(audio, target, trees, TREES, self.seed)
        # The kernel regression is smooth, so its errors on training songs are nearly those on new ones.
        smooth, known = self._smooth(audio), songs[WORDS].notna().to_numpy()
        self.words_ = None
        if known.sum() >= MIN_LYRICS:
            self.words_ = make_pipeline(
                WordCounts(5), TfidfTransformer(sublinear_tf=True), Ridge(4, solver="sparse_cg")
            )
            self.words_.fit(songs[WORDS][known], (target - smooth)[known])
        both = np.concatenate([smooth, -smooth])[:, None], np.concatenate([margin >= 0, margin < 0])
        self.slope_ = max(float(LogisticRegression().fit(*both).coef_[0, 0]), 0.1)
        return self

    def predict_with_columns(self, songs: pd.DataFrame) -> tuple[Floats, dict[str, Any]]:
        audio, known = self._audio(songs), songs[WORDS].notna().to_numpy()
        estimate = (self._smooth(audio) + raw_scores(self.trees_, audio)) / 2
        if self.words_ and known.any():
            estimate[known] += self.words_.predict(songs[WORDS][known])
        p = expit(self.slope_ * estimate)
        return np.column_stack([1 - p, p]), _note(
            "it has no lyrics, so audio alone decides", ~known & bool(self.words_)
        )

    def _audio(self, songs: pd.DataFrame) -> Floats:
        """A category weighs less in a distance than a number does."""
        columns = self.columns_.transform(_unskewed(songs)).clip(-4, 4)
        columns[:, self.columns_.output_indices_["categories"]] *= 0.5
        return np.asarray(columns)

    def _smooth(self, audio: Floats) -> Floats:
        return np.concatenate([self.kernel_.predict(some) for some in np.array_split(audio, len(audio) // 5000 + 1)])


def _unskewed(songs: pd.DataFrame) -> pd.DataFrame:
    return songs.assign(**{name: np.log(songs[name] + least) for name, least in SKEWED.items() if name in songs})


def _note(text: str, where: Any) -> dict[str, Any]:
    return {NOTE: pa.array(np.where(where, text, None), pa.string())}  # type: ignore[call-overload]

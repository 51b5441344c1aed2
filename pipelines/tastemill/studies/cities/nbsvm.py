"""The best model of the city study: NB-SVM, after Wang and Manning, on several views of a post."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge

from tastemill.engine.task import report_progress
from tastemill.features.text import list_offsets, map_words, split_on_spaces
from tastemill.features.word_counts import count_matrix, to_string_array
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.sampling import stable_hash

BITS = 22
GRAM_LENGTHS = range(2, 6)
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# The weight of each view: prepared words, raw words and their pairs, character n-grams, capitalised words and signs.
VIEWS = (1, 1, 2, 0.5)
SMOOTHING = 0.1
AGAINST = 0.5  # a feature's absence from a class is weaker evidence than its presence
PENALTY = 0.8
SHARPNESS = 3
AMPLE_POSTS = 10_000  # from which a feature must occur twice


@dataclass
class NbSvm:
    """For each class against the rest, a least-squares SVM on features that are scaled by their naive-Bayes ratios."""

    classes: int

    def fit(self, posts: pd.DataFrame, y: Ints) -> Self:
        views, least = _views(posts), 1 + (len(y) >= AMPLE_POSTS)
        self.columns_ = [np.flatnonzero(np.bincount(view.indices, minlength=1) >= least) for view in views]
        views = self._known(views)
        members = np.eye(self.classes, dtype=np.float32)[y]
        self.scales_ = [_ratios(view.T @ members, members.mean(axis=0)) for view in views]
        self.weights_, self.intercepts_ = [], []
        for label in range(self.classes):
            report_progress()
            ridge = Ridge(PENALTY, solver="sparse_cg", tol=1e-3).fit(
                self._scaled(views, label), 2 * members[:, label] - 1
            )
            self.weights_.append(ridge.coef_)
            self.intercepts_.append(float(ridge.intercept_))
        return self

    def predict_proba(self, posts: pd.DataFrame) -> Floats:
        views = self._known(_views(posts))
        margins = [self._scaled(views, label) @ weights for label, weights in enumerate(self.weights_)]
        return np.asarray(softmax(SHARPNESS * (np.transpose(margins) + self.intercepts_), axis=1))

    def _known(self, views: list[Any]) -> list[Any]:
        return [view[:, columns if len(columns) else [0]] for view, columns in zip(views, self.columns_, strict=True)]

    def _scaled(self, views: list[Any], label: int) -> Any:
        """Each view's part of a row has the length that its weight gives it."""
        parts = []
        for view, scales, weight in zip(views, self.scales_, VIEWS, strict=True):
            lengths = np.sqrt((view @ scales[:, label] ** 2).clip(1e-12) * sum(VIEWS) / weight)
            values = scales[:, label][view.indices] / np.repeat(lengths, np.diff(view.indptr))
            parts.append(scipy.sparse.csr_matrix((values, view.indices, view.indptr), shape=view.shape))
        return scipy.sparse.hstack(parts, format="csr")


def _ratios(having: Floats, shares: Floats) -> Floats:
    """(features, classes): how strongly a feature speaks for or against a class."""
    prior = SMOOTHING * len(shares) * shares.clip(1e-3, 1 - 1e-3)
    inside, outside = having + prior, having.sum(axis=1, keepdims=True) - having + SMOOTHING * len(shares) - prior
    ratios = np.log(inside / inside.sum(axis=0) * outside.sum(axis=0) / outside)
    return np.asarray(np.where(ratios > 0, ratios, -AGAINST * ratios), np.float32)


def _views(posts: pd.DataFrame) -> list[Any]:
    """Whether a post has each hashed feature."""
    chunks = split_on_spaces(to_string_array(posts["text"]))
    tokens = map_words(chunks, lambda some: pc.replace_substring_regex(some, r"[^\pL\pN\pM]", r" \0 "))
    marked = map_words(tokens, lambda some: pc.replace_substring_regex(some, r"^(\p{Ll}|\pN|\p{Lo}).*|^\pL$", ""))
    lower = map_words(tokens, pc.utf8_lower)
    words = _hashed(split_on_spaces(to_string_array(posts["words"])), 1)
    return [view.sign().astype(np.float32) for view in (words, _hashed(lower, 2), _grams(chunks), _hashed(marked, 1))]


def _hashed(words: pa.ListArray, longest: int) -> Any:
    encoded = words.flatten().dictionary_encode()
    return _runs(
        stable_hash(encoded.dictionary, 0)[encoded.indices.to_numpy()], list_offsets(words), range(1, longest + 1)
    )


def _grams(chunks: pa.ListArray) -> Any:
    """Runs of characters within a word and the spaces around it, found once for each distinct word."""
    encoded = chunks.flatten().dictionary_encode()
    padded = pc.binary_join_element_wise("", pc.utf8_lower(encoded.dictionary), "", " ")
    characters = np.frombuffer("".join(padded.to_pylist()).encode("utf-32-le"), np.uint32).astype(np.uint64)
    by_word = _runs(characters, np.concatenate([[0], np.cumsum(pc.utf8_length(padded), dtype=np.int64)]), GRAM_LENGTHS)
    uses = count_matrix(encoded.indices.to_numpy(), list_offsets(chunks), len(padded))
    return uses[:, : len(padded)].astype(np.float32) @ by_word.astype(np.float32)


def _runs(items: Any, offsets: Ints, lengths: range) -> Any:
    """A hash of each run of so many items that lies within one row."""
    left = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(len(items))
    state, found = np.zeros(len(items), np.uint64), []
    for length in range(1, lengths.stop):
        state = (state + np.roll(items, 1 - length)) * MULTIPLIER
        state ^= state >> np.uint64(29)
        if length in lengths:
            found.append(np.where(left >= length, (state >> np.uint64(64 - BITS)).astype(np.int32), -1))
    return count_matrix(np.column_stack(found).ravel(), offsets * len(found), 1 << BITS)

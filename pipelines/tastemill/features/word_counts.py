"""Counting prepared words. Arrow does in one call what scikit-learn's vectorisers do word by word in Python."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tastemill.features.text import list_offsets, split_on_spaces
from tastemill.learn.arrays import Ints
from tastemill.learn.sampling import stable_hash


class _OnTexts(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


class WordCounts(_OnTexts):
    """Of the words that are used at least `min_count` times, and in at most `max_fraction` of the texts.

    It takes texts with spaces between their words. Where no word is left, it gives one empty column.
    """

    def __init__(self, min_count: int = 1, max_fraction: float = 1) -> None:
        self.min_count, self.max_fraction = min_count, max_fraction

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        words = split_on_spaces(to_string_array(X))
        encoded = words.flatten().dictionary_encode()
        distinct = encoded.dictionary
        counts = count_matrix(encoded.indices.to_numpy(), list_offsets(words), len(distinct))
        uses, texts = (np.bincount(counts.indices, weights, len(distinct)) for weights in (counts.data, None))
        order = np.asarray(pc.sort_indices(distinct))
        kept = order[((uses >= self.min_count) & (texts <= self.max_fraction * len(words)))[order]]
        self.vocabulary_ = " ".join(distinct.take(kept).to_pylist())  # one string is far quicker to store than many
        return counts[:, kept] if len(kept) else csr_matrix((len(words), 1))

    def transform(self, X: Any) -> csr_matrix:
        check_is_fitted(self)
        words, vocabulary = split_on_spaces(to_string_array(X)), pa.array(self.get_feature_names_out())
        columns = pc.index_in(words.flatten(), vocabulary).fill_null(-1).to_numpy()
        return count_matrix(columns, list_offsets(words), len(vocabulary))

    def get_feature_names_out(self, _: Any = None) -> list[str]:
        return self.vocabulary_.split(" ")


class HashedWords(_OnTexts):
    """Whether a text has a word, by the word's hash. It learns nothing."""

    def __init__(self, bits: int = 20) -> None:
        self.bits = bits

    def fit(self, X: Any, y: Any = None) -> Self:
        self.width_ = 1 << self.bits
        return self

    def transform(self, X: Any) -> csr_matrix:
        words = split_on_spaces(to_string_array(X))
        encoded = words.flatten().dictionary_encode()
        columns = (stable_hash(encoded.dictionary, 0) % np.uint64(self.width_)).astype(np.int32)
        return count_matrix(columns[encoded.indices.to_numpy()], list_offsets(words), self.width_).sign()


def count_matrix(columns: Ints, offsets: Ints, width: int) -> csr_matrix:
    """How often each row, which runs between two offsets, names each column. -1 names none."""
    known = columns >= 0
    starts = np.concatenate([[0], known.cumsum()])[offsets]
    counts = csr_matrix((np.ones(starts[-1]), columns[known], starts), shape=(len(offsets) - 1, max(width, 1)))
    counts.sum_duplicates()
    return counts


def to_string_array(texts: Any) -> pa.Array:
    array = pa.array(texts, from_pandas=True).cast(pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

"""Scikit-learn transformers from texts to bags of words. The texts must be tokenised, with spaces between the words.

They stand in for scikit-learn's own vectorisers, which go word by word in Python where Arrow needs one call.
"""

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

NO_COLUMN = -1  # for `count_matrix`: an item that is not counted


class _TextTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Tells scikit-learn that the input is a sequence of strings."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


class WordCounts(_TextTransformer):
    """Counts how often each text has each word of a learned vocabulary, like `CountVectorizer`.

    The vocabulary is the words that occur at least `min_count` times in all, and in at most `max_fraction` of the
    texts. If no word qualifies, the matrix has one column of zeros, so that later steps can still be fitted.
    """

    def __init__(self, min_count: int = 1, max_fraction: float = 1) -> None:
        self.min_count = min_count
        self.max_fraction = max_fraction

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the vocabulary."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix:
        """Learn the vocabulary, and return the (texts, words) counts with the words in sorted order."""
        words = split_on_spaces(to_string_array(X))
        encoded = words.flatten().dictionary_encode()
        distinct = encoded.dictionary
        counts = count_matrix(encoded.indices.to_numpy(), list_offsets(words), len(distinct))

        occurrences = np.bincount(counts.indices, weights=counts.data, minlength=len(distinct))
        texts_with_word = np.bincount(counts.indices, minlength=len(distinct))
        qualifies = (occurrences >= self.min_count) & (texts_with_word <= self.max_fraction * len(words))
        sorted_columns = np.asarray(pc.sort_indices(distinct))
        kept_columns = sorted_columns[qualifies[sorted_columns]]

        # One string is far quicker to store than many.
        self.vocabulary_ = " ".join(distinct.take(kept_columns).to_pylist())
        if not len(kept_columns):
            return csr_matrix((len(words), 1))
        return counts[:, kept_columns]

    def transform(self, X: Any) -> csr_matrix:
        """Return the (texts, words) counts. Words outside the vocabulary are ignored."""
        check_is_fitted(self)
        words = split_on_spaces(to_string_array(X))
        vocabulary = pa.array(self.get_feature_names_out())
        columns = pc.index_in(words.flatten(), vocabulary).fill_null(NO_COLUMN).to_numpy()
        return count_matrix(columns, list_offsets(words), len(vocabulary))

    def get_feature_names_out(self, _: Any = None) -> list[str]:
        """Return the word of each column."""
        return self.vocabulary_.split(" ")


class HashedWords(_TextTransformer):
    """Marks the words that each text has, hashed into `2**bits` columns, like a binary `HashingVectorizer`."""

    def __init__(self, bits: int = 20) -> None:
        self.bits = bits

    def fit(self, X: Any, y: Any = None) -> Self:
        """Set the number of columns. Nothing is learned from the texts."""
        self.n_features_ = 1 << self.bits
        return self

    def transform(self, X: Any) -> csr_matrix:
        """Return a (texts, columns) matrix of 0 and 1."""
        words = split_on_spaces(to_string_array(X))
        encoded = words.flatten().dictionary_encode()
        hashes = stable_hash(encoded.dictionary, seed=0)
        column_of_distinct = (hashes % np.uint64(self.n_features_)).astype(np.int32)
        columns = column_of_distinct[encoded.indices.to_numpy()]
        return count_matrix(columns, list_offsets(words), self.n_features_).sign()


def count_matrix(columns: Ints, offsets: Ints, n_columns: int) -> csr_matrix:
    """Count how often each column occurs in each row, where row i is `columns[offsets[i] : offsets[i + 1]]`.

    Entries of `NO_COLUMN` are skipped. The matrix has at least one column, even if `n_columns` is 0.
    """
    is_counted = columns >= 0
    row_starts = np.concatenate([[0], is_counted.cumsum()])[offsets]
    ones = np.ones(row_starts[-1])
    shape = (len(offsets) - 1, max(n_columns, 1))
    counts = csr_matrix((ones, columns[is_counted], row_starts), shape=shape)
    counts.sum_duplicates()
    return counts


def to_string_array(texts: Any) -> pa.Array:
    """Convert a list, a NumPy array or a pandas Series of texts to one contiguous Arrow array."""
    array = pa.array(texts, from_pandas=True).cast(pa.string())
    if isinstance(array, pa.ChunkedArray):
        return array.combine_chunks()
    return array

"""Hashed word and character n-grams of posts, which are the features of the NB-SVM in nbsvm.py.

The features come in four *views* of a post, each a sparse (posts, `N_COLUMNS`) matrix. A stored model holds column
numbers, so any change to the hashing makes stored models predict wrongly.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from tastemill.features.text import list_offsets, map_words, split_on_spaces
from tastemill.features.word_counts import NO_COLUMN, count_matrix, to_string_array
from tastemill.learn.arrays import Ints
from tastemill.learn.sampling import stable_hash

HASH_BITS = 22
N_COLUMNS = 1 << HASH_BITS
CHARACTER_NGRAM_LENGTHS = range(2, 6)

# The rolling hash mixes in each item with a multiplication and a shift.
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
HASH_SHIFT = np.uint64(29)

SYMBOL = r"[^\pL\pN\pM]"  # any character but a letter, a digit or an accent
# A token that starts with a lower-case letter, a digit or a letter without case, or that is a single letter.
UNCAPITALISED_WORD = r"^(\p{Ll}|\pN|\p{Lo}).*|^\pL$"


class Views(NamedTuple):
    """Four matrices of 0 and 1, which tell whether each post has each hashed feature."""

    words: csr_matrix  # the prepared words: lemmatised, and without stop words
    token_ngrams: csr_matrix  # the words and symbols as typed but in lower case, and pairs of them
    character_ngrams: csr_matrix
    capitalised: csr_matrix  # the capitalised words, which are often names of places, and the symbols


def extract_views(posts: pd.DataFrame) -> Views:
    """Compute the views from each post's cleaned `text` and its prepared `words`."""
    prepared_words = split_on_spaces(to_string_array(posts["words"]))
    raw_words = split_on_spaces(to_string_array(posts["text"]))  # with their punctuation attached
    tokens = map_words(raw_words, lambda distinct: pc.replace_substring_regex(distinct, SYMBOL, r" \0 "))
    lower_case = map_words(tokens, pc.utf8_lower)
    capitalised = map_words(tokens, lambda distinct: pc.replace_substring_regex(distinct, UNCAPITALISED_WORD, ""))
    return Views(
        words=_binarise(_count_word_ngrams(prepared_words, max_length=1)),
        token_ngrams=_binarise(_count_word_ngrams(lower_case, max_length=2)),
        character_ngrams=_binarise(_count_character_ngrams(raw_words)),
        capitalised=_binarise(_count_word_ngrams(capitalised, max_length=1)),
    )


def _binarise(counts: csr_matrix) -> csr_matrix:
    return counts.sign().astype(np.float32)


def _count_word_ngrams(words: pa.ListArray, max_length: int) -> csr_matrix:
    """Count the n-grams of 1 to `max_length` words in each post."""
    encoded = words.flatten().dictionary_encode()
    word_hashes = stable_hash(encoded.dictionary, seed=0)[encoded.indices.to_numpy()]
    return _count_ngrams(word_hashes, list_offsets(words), range(1, max_length + 1))


def _count_character_ngrams(words: pa.ListArray) -> csr_matrix:
    """Count each post's character n-grams within words padded by spaces, like scikit-learn's analyzer "char_wb".

    The n-grams are found once for each distinct word. A matrix product then adds up those of each post's words.
    """
    encoded = words.flatten().dictionary_encode()
    n_distinct = len(encoded.dictionary)
    padded = pc.binary_join_element_wise("", pc.utf8_lower(encoded.dictionary), "", " ")  # " word "
    utf32 = "".join(padded.to_pylist()).encode("utf-32-le")
    code_points = np.frombuffer(utf32, np.uint32).astype(np.uint64)
    word_offsets = np.concatenate([[0], np.cumsum(pc.utf8_length(padded), dtype=np.int64)])
    ngrams_by_word = _count_ngrams(code_points, word_offsets, CHARACTER_NGRAM_LENGTHS)

    words_by_post = count_matrix(encoded.indices.to_numpy(), list_offsets(words), n_distinct)
    words_by_post = words_by_post[:, :n_distinct]  # without any word, `count_matrix` still gives one column
    return words_by_post.astype(np.float32) @ ngrams_by_word.astype(np.float32)


def _count_ngrams(items: NDArray[np.uint64], offsets: Ints, lengths: range) -> csr_matrix:
    """Count the hashed n-grams of each length in each row, where row i is `items[offsets[i] : offsets[i + 1]]`."""
    row_ends = np.repeat(offsets[1:], np.diff(offsets))
    items_left_in_row = row_ends - np.arange(len(items))

    # After the pass for a length, hashes[i] is the hash of the n-gram of that length that starts at item i.
    hashes = np.zeros(len(items), np.uint64)
    columns_by_length = []
    for length in range(1, lengths.stop):
        hashes = (hashes + np.roll(items, 1 - length)) * HASH_MULTIPLIER
        hashes ^= hashes >> HASH_SHIFT
        if length in lengths:
            columns = (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int32)
            fits_in_row = items_left_in_row >= length
            columns_by_length.append(np.where(fits_in_row, columns, NO_COLUMN))

    # Interleaving the lengths keeps all n-grams of a row together.
    interleaved = np.column_stack(columns_by_length).ravel()
    return count_matrix(interleaved, offsets * len(lengths), N_COLUMNS)

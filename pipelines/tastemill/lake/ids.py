"""Recognising a comment that was seen before, at about a bit for each."""

from __future__ import annotations

import array

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from pyroaring import BitMap64

ALPHABET = b"0123456789abcdefghijklmnopqrstuvwxyz"
# Digits count from 1, so that "0a" and "a" differ. Any other character becomes 0.
DIGITS = bytes(ALPHABET.find(byte) + 1 for byte in range(256))
LONGEST = 12  # characters that fit in 63 bits


def id_numbers(ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    """A number for each id that is not null: consecutive for Reddit's base 36, and a hash for any other."""
    text = ids.drop_null().combine_chunks()
    if not len(text):
        return np.empty(0, np.uint64)
    offsets = np.frombuffer(text.buffers()[1], np.int32)[text.offset :][: len(text) + 1]
    characters = text.buffers()[2].to_pybytes()
    digits = np.frombuffer(characters.translate(DIGITS), np.uint8)
    starts, lengths = offsets[:-1], np.diff(offsets)

    numbers = np.zeros(len(text), np.uint64)
    foreign = lengths > LONGEST
    for place in range(min(lengths.max(), LONGEST)):
        digit, within = digits.take(starts + place, mode="clip"), lengths > place
        numbers = np.where(within, numbers * np.uint64(36) + digit, numbers)
        foreign |= within & (digit == 0)
    for row in np.flatnonzero(foreign):
        numbers[row] = xxhash.xxh3_64_intdigest(characters[offsets[row] : offsets[row + 1]]) | 1 << 63
    return numbers


def id_set(numbers: NDArray[np.uint64]) -> BitMap64:
    return BitMap64(array.array("Q", numbers.tobytes()))


def distinct_ids(comments: pa.Table) -> BitMap64 | None:
    """The comments' ids, or None if one of them repeats."""
    numbers = id_numbers(comments["id"])
    return ids if len(ids := id_set(numbers)) == len(numbers) else None


def drop_seen(comments: pa.Table, seen: BitMap64, ids: BitMap64 | None = None) -> pa.Table:
    """The first comment with each id that is not in `seen`, and those with no id. Adds the ids to `seen`.

    Given the `distinct_ids`, which another thread can find, the usual case takes no time.
    """
    if ids is None or seen.intersect(ids):
        numbers = id_numbers(comments["id"])
        ids = id_set(numbers)
        first = np.zeros(len(numbers), bool)
        first[np.unique(numbers, return_index=True)[1]] = True
        keep = comments["id"].is_null().to_numpy(zero_copy_only=False).copy()
        keep[~keep] = first & ~np.isin(numbers, np.asarray((seen & ids).to_array(), np.uint64))
        comments = comments.filter(keep)
    seen |= ids
    return comments

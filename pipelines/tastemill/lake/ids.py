"""Dropping rows whose `id` was seen before.

Reddit's ids are consecutive numbers written in base 36. They are turned back into numbers and kept in a compressed
bitmap, which takes about one bit for each.
"""

from __future__ import annotations

import array

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from pyroaring import BitMap64

ALPHABET = b"0123456789abcdefghijklmnopqrstuvwxyz"
BASE = np.uint64(len(ALPHABET))
# A table for `bytes.translate`. Digits count from 1, so that "0a" and "a" differ. Any other character becomes 0.
DIGIT_VALUES = bytes(ALPHABET.find(byte) + 1 for byte in range(256))
MAX_DIGITS = 12  # that fit in 63 bits
HASHED_BIT = 1 << 63  # set in the hash of an id that is not in base 36, so that it equals no id that is


def id_numbers(ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Return a number for each id that is not null: consecutive ones for Reddit's ids, and a hash for any other."""
    strings = ids.drop_null().combine_chunks()
    if len(strings) == 0:
        return np.empty(0, np.uint64)

    # Arrow keeps all the strings in one buffer, in which string i spans offsets[i]:offsets[i + 1].
    _, offset_buffer, character_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[strings.offset :][: len(strings) + 1]
    characters = character_buffer.to_pybytes()
    digits = np.frombuffer(characters.translate(DIGIT_VALUES), np.uint8)
    starts = offsets[:-1]
    lengths = np.diff(offsets)

    # Parse all ids at once, a digit at a time.
    numbers = np.zeros(len(strings), np.uint64)
    needs_hash = lengths > MAX_DIGITS
    for position in range(min(lengths.max(), MAX_DIGITS)):
        digit = digits.take(starts + position, mode="clip")
        has_digit = lengths > position
        numbers = np.where(has_digit, numbers * BASE + digit, numbers)
        needs_hash |= has_digit & (digit == 0)

    for row in np.flatnonzero(needs_hash):
        text = characters[offsets[row] : offsets[row + 1]]
        numbers[row] = xxhash.xxh3_64_intdigest(text) | HASHED_BIT
    return numbers


def id_set(numbers: NDArray[np.uint64]) -> BitMap64:
    """Return the numbers from `id_numbers` as a bitmap."""
    return BitMap64(array.array("Q", numbers.tobytes()))


def distinct_ids(rows: pa.Table) -> BitMap64 | None:
    """Return the ids of the rows as a bitmap, or None if any id occurs twice."""
    numbers = id_numbers(rows["id"])
    ids = id_set(numbers)
    return ids if len(ids) == len(numbers) else None


def drop_seen(rows: pa.Table, seen: BitMap64, ids: BitMap64 | None = None) -> pa.Table:
    """Drop each row whose id is in `seen` or in an earlier row, and add the new ids to `seen`. Keep rows with no id.

    Pass `distinct_ids(rows)` as `ids` if another thread has computed it. The usual case, in which nothing is
    dropped, then takes almost no time.
    """
    if ids is not None and not seen.intersect(ids):
        seen |= ids
        return rows

    numbers = id_numbers(rows["id"])
    ids = id_set(numbers)
    _, first_occurrences = np.unique(numbers, return_index=True)
    is_first = np.zeros(len(numbers), bool)
    is_first[first_occurrences] = True
    seen_before = np.asarray((seen & ids).to_array(), np.uint64)
    is_new = is_first & ~np.isin(numbers, seen_before)  # for each row that has an id

    has_id = rows["id"].is_valid().to_numpy(zero_copy_only=False)
    keep = np.ones(len(rows), bool)
    keep[has_id] = is_new
    new_rows = rows.filter(keep)
    seen |= ids
    return new_rows

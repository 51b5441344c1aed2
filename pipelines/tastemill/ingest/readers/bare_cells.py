"""Listening logs as programs write them: short cells with no quotes, most of them flags.

A general CSV parser finds the lines, then the cells, and then converts them. This does it all in one pass, eight
bytes at a time, and leaves to that parser whatever is not plainly right.
"""

from __future__ import annotations

import mmap
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.ingest.readers.lines import content_of

F = TypeVar("F", bound=Callable[..., Any])
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = Longs  # the eight bytes from each position on, the first in the lowest bits
FLAG, COUNT, TEXT = range(3)
TRUE, FALSE, LOWER_CASE = (int.from_bytes(word, "little") for word in (b"true", b"false", b"     "))
ONES = np.uint64(0x0101010101010101)

_scratch = threading.local()


def read_bare(
    content: NDArray[np.uint8], types: list[pa.DataType], separator: str
) -> tuple[list[pa.Array], Ints] | None:
    """A column for each type, and the offsets of the lines.

    None unless each line has just these cells, all filled, and ends as the last one does.
    """
    line_end = b"\r\n" if bytes(content[-2:]) == b"\r\n" else b"\n"
    if len(content) < 8:
        return None
    kinds = np.array([FLAG if t == pa.bool_() else COUNT if pa.types.is_integer(t) else TEXT for t in types])
    stops = np.array([*separator.encode() * (len(types) - 1), line_end[0]])
    starts = (np.cumsum(kinds == TEXT) - (kinds == TEXT)) * (len(content) + 8)
    texts = _memory("texts", int(starts[-1]) + len(content) + 8)
    shape = len(types) + 1, len(content) // (2 * len(types)) + 2  # a cell takes two bytes at least
    values = np.ndarray(shape, np.int32, _memory("values", 4 * shape[0] * shape[1]))
    values[:, 0] = 0
    if not (lines := _scan(_words(content), kinds, stops, len(line_end) > 1, values, _words(texts), starts)):
        return None
    *cells, offsets = values[:, : lines + 1]
    columns = [_array(kind, row, texts[start:]) for kind, row, start in zip(kinds, cells, starts, strict=True)]
    if kinds[-1] == TEXT and (content_of(columns[-1]) == ord(separator)).any():  # a line has further cells
        return None
    try:
        return [column.cast(kind) for column, kind in zip(columns, types, strict=True)], offsets.copy()
    except pa.ArrowInvalid:
        return None


def _memory(name: str, size: int) -> memoryview:
    """Room for the worst case, of which only the pages that get used are real. Fresh ones would cost page faults."""
    if len(getattr(_scratch, name, b"")) < size:
        setattr(_scratch, name, mmap.mmap(-1, size + size // 8, flags=mmap.MAP_PRIVATE))
    return memoryview(getattr(_scratch, name))


def _words(content: Any) -> Words:
    return np.ndarray(len(content) - 7, "<i8", content, strides=1)


def _array(kind: int, values: Ints, text: memoryview) -> pa.Array:
    """Always a copy."""
    if kind == FLAG:
        bits = np.packbits(values[1:].astype(np.uint8), bitorder="little")
        return pa.Array.from_buffers(pa.bool_(), len(values) - 1, [None, pa.py_buffer(bits)])
    if kind == COUNT:
        return pa.array(values[1:].copy())
    return pa.concat_arrays(
        [pa.Array.from_buffers(pa.string(), len(values) - 1, [None, *map(pa.py_buffer, (values, text))])]
    )


def _compiled(function: F) -> F:
    try:
        compiled: F = numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # no folder can be written, as in some containers
        compiled = numba.njit(function, nogil=True)
    return compiled


@_compiled
def _scan(words: Words, kinds: Longs, stops: Longs, crlf: bool, values: Ints, texts: Words, starts: Longs) -> int:
    """The number of lines, or 0 if one is not as expected.

    `values` is (columns + 1, 1 + lines): a flag, a count, or where the cell ends in `texts`, from its column's start.
    Its last row gets the ends of the lines.
    """
    at, line, end = 0, 0, len(words) + 7
    while at < end:
        for column in range(len(kinds)):
            word, stop = _word(words, at), stops[column]
            if kinds[column] == FLAG:
                value, size = _flag(word, stop)
            elif kinds[column] == COUNT:
                value, size = _count(word, stop)
            else:
                size, before = 0, values[column, line]
                while at + size < end:  # a cell's last word runs over, and the next cell writes over that
                    texts[np.uint64(starts[column] + before + size)] = word
                    some = _bytes_before(stop, word)
                    if some < 8:
                        size += some
                        break
                    size += 8
                    word = _word(words, at + size)
                value = before + size
            at += size + 1
            if not size or at > end:
                return 0
            values[column, line + 1] = value
        if crlf and _word(words, at) & 0xFF != ord("\n"):
            return 0
        at, line = at + crlf, line + 1
        values[-1, line] = at
    return line


@_compiled
def _word(words: Words, at: int) -> Any:
    """Past the end, all bytes are zero. An unsigned index spares the test for a negative one."""
    beyond = at - len(words) + 1
    if beyond <= 0:
        return words[np.uint64(at)]
    return np.int64(np.uint64(words[-1]) >> np.uint64(8 * beyond)) if beyond < 8 else 0


@_compiled
def _flag(word: int, stop: int) -> tuple[int, int]:
    """Its value and size, which is 0 for no flag. No branch depends on the value, which could not be foreseen."""
    if word & 0xFFFE == ord("0") | stop << 8:
        return word & 1, 1
    true = (word | LOWER_CASE >> 8) & 0xFF_FFFF_FFFF == TRUE | stop << 32
    false = (word | LOWER_CASE) & 0xFFFF_FFFF_FFFF == FALSE | stop << 40
    return 1 * true, 4 * true + 5 * false


@_compiled
def _count(word: int, stop: int) -> tuple[int, int]:
    count = size = 0
    while size < 7 and ord("0") <= word & 0xFF <= ord("9"):
        word, count, size = word >> 8, 10 * count + (word & 0xF), size + 1
    return count, size if word & 0xFF == stop else 0


@_compiled
def _bytes_before(stop: int, word: int) -> Any:
    """All eight, if none of them is `stop`. Unsigned, since Numba takes it that signed numbers never overflow."""
    differences = np.uint64(word) ^ np.uint64(stop) * ONES
    marks = (differences - ONES) & ~differences & ONES << 7  # the lowest is the top bit of the first zero byte
    below = (marks - np.uint64(1)) & ~marks
    return np.int64((below >> 7 & ONES) * ONES >> 56)

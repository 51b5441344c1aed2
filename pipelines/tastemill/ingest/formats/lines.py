"""Cutting a stream into blocks of whole records, in buffers that are used again."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.errors import UnreadableError
from tastemill.ingest.formats.inflate import DamagedStream, Stream, fill

BLOCK_BYTES = 32 << 20
LONGEST_RECORD = 64 << 20
SLICE_BYTES = 256 << 10  # small enough to be searched for line ends while it is still in the cache


@dataclass(frozen=True)
class Records:
    text: pa.BinaryArray  # with their line ends; only the stream's last may lack one
    lines: NDArray[np.int64]  # the line on which each starts, from 1

    def __getitem__(self, rows: slice) -> Records:
        return Records(self.text[rows], self.lines[rows])

    def take(self, rows: NDArray[np.intp]) -> Records:
        return Records(self.text.take(rows), self.lines[rows])

    @property
    def spans_lines(self) -> bool:
        return bool(self.lines[-1] - self.lines[0] >= len(self.lines)) or b"\n" in self.text[-1].as_py()[:-1]

    @property
    def content(self) -> NDArray[np.uint8]:
        return content_of(self.text)


def content_of(text: pa.BinaryArray) -> NDArray[np.uint8]:
    """All the bytes of the values, without a copy."""
    if not len(text):
        return np.empty(0, np.uint8)
    _, offsets, content = text.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return np.frombuffer(content, np.uint8)[start:stop]


def too_long(what: str) -> UnreadableError:
    return UnreadableError(
        f"has a record that is too long: {what} is longer than the limit of {LONGEST_RECORD >> 20} MiB",
        "Check that each record ends with its line, and that no quote is left open.",
    )


def record_blocks(
    stream: Stream,
    buffers: int,
    newline: int = ord("\n"),
    ends_record: Callable[[pa.BinaryArray], NDArray[np.bool_] | None] = lambda lines: None,
    first: int = 1,
) -> Iterator[Records]:
    """A block is overwritten once `buffers` more have been asked for. Fresh memory would cost page faults.

    `ends_record` says which lines end a record, or None if they all do.
    """
    ring = (np.empty(LONGEST_RECORD + BLOCK_BYTES, np.uint8) for _ in range(buffers))
    unfinished = b""
    for buffer in itertools.cycle(ring):
        buffer.data[: len(unfinished)] = unfinished
        ends, filled = _fill_and_find_ends(stream, buffer, len(unfinished), newline)
        ended = filled < len(unfinished) + BLOCK_BYTES
        offsets = np.concatenate([[0], ends], dtype=np.int32)
        if ended and filled > offsets[-1]:
            offsets = np.concatenate([offsets, [filled]], dtype=np.int32)
        starts = np.arange(len(offsets))
        if (complete := ends_record(_view(buffer, offsets))) is not None:
            starts = np.concatenate([[0], np.flatnonzero(complete) + 1])
            offsets = offsets[starts]
        if (offsets[1] if len(offsets) > 1 else filled) > LONGEST_RECORD:
            raise too_long(f"line {first:,}")
        yield Records(_view(buffer, offsets), first + starts[:-1])
        unfinished, first = buffer[offsets[-1] : filled].tobytes(), first + int(starts[-1])
        if ended and unfinished:
            raise DamagedStream(f"ends inside a quote that opens in line {first:,}")
        if ended:
            return


def _view(buffer: NDArray[np.uint8], offsets: NDArray[np.int32]) -> pa.BinaryArray:
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(buffer)])


def _fill_and_find_ends(
    stream: Stream, buffer: NDArray[np.uint8], start: int, newline: int
) -> tuple[NDArray[np.int64], int]:
    ends, filled = [np.flatnonzero(buffer[:start] == newline) + 1], start
    while filled < start + BLOCK_BYTES:
        size = fill(stream, buffer.data[filled : filled + SLICE_BYTES])
        ends.append((buffer[filled : filled + size] == newline).nonzero()[0] + (filled + 1))
        filled += size
        if size < SLICE_BYTES:
            break
    return np.concatenate(ends), filled

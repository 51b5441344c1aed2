"""Cutting a stream into blocks of whole records, in buffers that are used again."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.errors import UnreadableError
from tastemill.ingest.readers.decompress import DamagedStream, Stream, read_fully

MAX_RECORD_LENGTH = 64 << 20
SLICE_BYTES = 1 << 20  # searched at once: small enough for the cache


@dataclass(frozen=True)
class Records:
    text: pa.BinaryArray  # with their line ends; only the stream's last may lack one
    lines: NDArray[np.int64]  # the line on which each starts, from 1

    def __getitem__(self, rows: slice) -> Records:
        return Records(self.text[rows], self.lines[rows])

    def take(self, rows: NDArray[np.intp]) -> Records:
        return Records(self.text.take(rows), self.lines[rows])

    @staticmethod
    def concat(several: list[Records]) -> Records:
        texts, lines = [some.text for some in several], [some.lines for some in several]
        return Records(pa.concat_arrays(texts), np.concatenate(lines))

    @property
    def spans_lines(self) -> bool:
        return bool(self.lines[-1] - self.lines[0] >= len(self.lines)) or b"\n" in self.text[-1].as_py()[:-1]

    @property
    def content(self) -> NDArray[np.uint8]:
        return value_bytes(self.text)


def value_bytes(text: pa.BinaryArray) -> NDArray[np.uint8]:
    """All the bytes of the values, without a copy."""
    if not len(text):
        return np.empty(0, np.uint8)
    _, offsets, content = text.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return np.frombuffer(content, np.uint8)[start:stop]


def record_too_long(what: str) -> UnreadableError:
    return UnreadableError(
        f"has a record that is too long: {what} is longer than the limit of {MAX_RECORD_LENGTH >> 20} MiB",
        "Check that each record ends with its line, and that no quote is left open.",
    )


def record_blocks(
    stream: Stream,
    block_bytes: int,
    newline: bytes,
    ends_record: Callable[[pa.BinaryArray], NDArray[np.bool_] | None] | None = None,
) -> Iterator[Block]:
    """Where there are quotes, `ends_record` says which lines end a record, or None if they all do."""
    unfinished = np.empty(0, np.uint8)
    first: Future[int] = Future()
    first.set_result(1)
    for memory, buffer in _buffers(MAX_RECORD_LENGTH + block_bytes):
        buffer[: len(unfinished)] = unfinished
        size = read_fully(stream, buffer.data[len(unfinished) : len(unfinished) + block_bytes])
        content, ended, starts = buffer[: len(unfinished) + size], size < block_bytes, None
        end = len(content) if ended else memory.rfind(newline, 0, len(content)) + 1
        if ends_record and memory.find(b'"', 0, end) >= 0:
            offsets = _line_offsets(content[:end], newline)
            if (complete := ends_record(_view(content, offsets))) is not None:
                starts = np.concatenate([[0], np.flatnonzero(complete) + 1])
                end = int(offsets[starts[-1]])
        if len(content) - end > MAX_RECORD_LENGTH:
            raise record_too_long(f"line {first.result():,}")
        block = Block(content[:end], newline, starts, first, Future())
        unfinished, first = content[end:].copy(), block.following
        yield block
        if ended and len(unfinished):
            raise DamagedStream(f"ends inside a quote that opens in line {first.result():,}")
        if ended:
            return


def _buffers(size: int) -> Iterator[tuple[mmap.mmap, NDArray[np.uint8]]]:
    """Memory comes round again once nothing views it: fresh memory would cost page faults."""
    free: list[mmap.mmap] = []
    while True:
        memory = free.pop() if free else mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        buffer = np.frombuffer(memory, np.uint8)
        weakref.finalize(buffer, free.append, memory)
        yield memory, buffer


@dataclass(frozen=True)
class Block:
    """Its lines are found by the thread that parses it, to spare the one that inflates. Blocks start in order."""

    content: NDArray[np.uint8]
    newline: bytes
    starts: NDArray[np.intp] | None  # the lines that start a record, if not all do
    first: Future[int]  # the number of its first line
    following: Future[int]  # and that of the next block's

    def records(self) -> Records:
        """Without the empty lines. To be called once."""
        try:
            offsets = _line_offsets(self.content, self.newline)
            self.following.set_result((first := self.first.result()) + len(offsets) - 1)
        except BaseException as error:
            self.following.set_exception(error)
            raise
        ends = offsets if self.starts is None else offsets[self.starts]
        lengths = np.diff(ends)
        if len(lengths) and lengths[0] > MAX_RECORD_LENGTH:
            raise record_too_long(f"line {first:,}")
        text = _view(self.content, ends)
        if lengths.min(initial=3) > 2:
            return Records(text, first + (np.arange(len(text)) if self.starts is None else self.starts[:-1]))
        filled = np.flatnonzero((lengths > 2) | ~np.isin(self.content[ends[:-1]], list(b"\r\n")))
        return Records(text.take(filled), first + (filled if self.starts is None else self.starts[filled]))


def _view(content: NDArray[np.uint8], offsets: NDArray[np.int32]) -> pa.BinaryArray:
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(content)])


def _line_offsets(content: NDArray[np.uint8], newline: bytes) -> NDArray[np.int32]:
    starts, byte = range(0, len(content), SLICE_BYTES), ord(newline)
    ends = [_where(content[start : start + SLICE_BYTES] == byte) + start for start in starts]
    unended = [[len(content) - 1]] if len(content) and content[-1] != byte else []
    return np.concatenate([[-1], *ends, *unended], dtype=np.int32) + 1


def _where(marks: NDArray[np.bool_]) -> NDArray[np.intp]:
    """`flatnonzero`, but faster where no two of eight are set."""
    packed = np.packbits(marks, bitorder="little")
    found = np.flatnonzero(packed != 0)
    bits = packed[found]
    return np.flatnonzero(marks) if (bits & bits - 1).any() else found * 8 + np.bitwise_count(bits - 1)

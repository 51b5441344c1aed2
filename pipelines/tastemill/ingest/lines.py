"""Cutting a stream into blocks of whole lines, in buffers that are used again."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.ingest.inflate import Stream, fill

BLOCK_BYTES = 32 << 20
LONGEST_RECORD = 64 << 20
SLICE_BYTES = 256 << 10  # small enough to be searched for line ends while it is still in the cache


class RecordTooLong(Exception):
    pass


@dataclass(frozen=True)
class Lines:
    text: pa.BinaryArray  # with their line ends; only the stream's last line may lack one
    first: int  # the number of the first line, from 1


def line_blocks(stream: Stream, buffers: int) -> Iterator[Lines]:
    """A block is overwritten once `buffers` more have been asked for. Fresh memory would cost page faults."""
    ring = (np.empty(LONGEST_RECORD + BLOCK_BYTES, np.uint8) for _ in range(buffers))
    unfinished, first = b"", 1
    for buffer in itertools.cycle(ring):
        view = buffer.data
        view[: len(unfinished)] = unfinished
        ends, filled = _fill_and_find_ends(stream, view, len(unfinished))
        ended = filled < len(unfinished) + BLOCK_BYTES
        if (ends[0] if len(ends) else filled) > LONGEST_RECORD:
            raise RecordTooLong(f"line {first:,} is longer than the limit of {LONGEST_RECORD >> 20} MiB")
        offsets = np.concatenate([[0], ends], dtype=np.int32)
        if ended and filled > offsets[-1]:
            offsets = np.concatenate([offsets, [filled]], dtype=np.int32)
        unfinished = bytes(view[offsets[-1] : filled])
        count = len(offsets) - 1
        yield Lines(pa.Array.from_buffers(pa.binary(), count, [None, pa.py_buffer(offsets), pa.py_buffer(view)]), first)
        first += count
        if ended:
            return


def _fill_and_find_ends(stream: Stream, view: memoryview, start: int) -> tuple[NDArray[np.int64], int]:
    content = np.frombuffer(view, np.uint8)
    ends, filled = [], start
    while filled < start + BLOCK_BYTES:
        size = fill(stream, view[filled : filled + SLICE_BYTES])
        ends.append((content[filled : filled + size] == ord("\n")).nonzero()[0] + (filled + 1))
        filled += size
        if size < SLICE_BYTES:
            break
    return np.concatenate(ends), filled

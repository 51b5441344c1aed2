"""Writes the files of a sample.

Samples have the names of real data files, so they must never replace a file, nor be seen half written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
from isal import igzip
from numpy.typing import NDArray

from tastemill.errors import UsageError


def refuse_existing(paths: list[Path]) -> None:
    """Raise `UsageError` if any of the paths exists."""
    for path in paths:
        if path.exists():
            raise UsageError(f"{path} exists, and may be real data. Remove it, or choose another folder.")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, and rename it to `path` if the writing succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}")
    unfinished.unlink(missing_ok=True)
    yield unfinished
    unfinished.rename(path)


def gzip_writer(file: BinaryIO) -> Any:
    """Wrap a file in a gzip stream. Its header has no name or time, so that the bytes are reproducible."""
    return igzip.IGzipFile("", "wb", fileobj=file, mtime=0)


def row_blocks(start: int, stop: int, block_rows: int) -> Iterator[NDArray[np.int64]]:
    """Yield the row numbers from `start` up to `stop`, in blocks of at most `block_rows`."""
    for first in range(start, stop, block_rows):
        yield np.arange(first, min(first + block_rows, stop))


def write_csv(path: Path, blocks: Iterable[pa.Table], quoting: str = "none") -> None:
    """Write blocks of rows to one CSV file, with gzip if its name ends in `.gz`. `quoting` is Arrow's style."""
    with ExitStack() as stack:
        unfinished = stack.enter_context(atomic_path(path))
        stream = stack.enter_context(unfinished.open("wb"))
        if path.suffix == ".gz":
            stream = stack.enter_context(gzip_writer(stream))
        for number, block in enumerate(blocks):
            options = pyarrow.csv.WriteOptions(include_header=number == 0, quoting_style=quoting, quoting_header="none")
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(block, text, options)
            stream.write(text.getvalue())


def write_csv_shards(
    folder: Path,
    name: str,
    format: str,
    make_block: Callable[[NDArray[np.int64]], pa.Table],
    *,
    rows: int,
    files: int,
    block_rows: int,
) -> list[Path]:
    """Divide a table evenly among CSV files, and return them. `make_block` generates the rows with given numbers."""
    if files == 1:
        paths = [folder / f"{name}.{format}"]
    else:
        paths = [folder / f"{name}-{shard:04}.{format}" for shard in range(files)]
    refuse_existing(paths)
    for shard, path in enumerate(paths):
        start = rows * shard // files
        stop = rows * (shard + 1) // files
        blocks = map(make_block, row_blocks(start, stop, block_rows))
        write_csv(path, blocks, quoting="needed")
    return paths

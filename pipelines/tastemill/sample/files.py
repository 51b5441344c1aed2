"""Samples bear the names of real files, so they must never replace one, nor be seen half written."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
from isal import igzip

from tastemill.errors import UsageError


def vacant(paths: list[Path]) -> list[Path]:
    for path in paths:
        if path.exists():
            raise UsageError(f"{path} exists, and may be real data. Remove it, or choose another folder.")
    return paths


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}")
    unfinished.unlink(missing_ok=True)
    yield unfinished
    unfinished.rename(path)


def write_csv(path: Path, tables: Iterator[pa.Table], quoting: str = "none") -> None:
    with ExitStack() as stack:
        stream = stack.enter_context(stack.enter_context(written_aside(path)).open("wb"))
        if path.suffix == ".gz":
            stream = stack.enter_context(igzip.IGzipFile("", "wb", fileobj=stream, mtime=0))
        for number, table in enumerate(tables):
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style=quoting, quoting_header="none")
            pyarrow.csv.write_csv(table, sink, options)
            stream.write(sink.getvalue())


def write_shares(
    folder: Path, name: str, format: str, rows: int, files: int, tables: Callable[[int, int], Iterator[pa.Table]]
) -> list[Path]:
    """`tables` gives the rows from one number up to another."""
    paths = vacant([folder / f"{name}{f'-{number:04}' * (files > 1)}.{format}" for number in range(files)])
    for number, path in enumerate(paths):
        write_csv(path, tables(rows * number // files, rows * (number + 1) // files), quoting="needed")
    return paths

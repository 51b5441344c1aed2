"""Streaming rows to a file outside the lake. It appears whole or not at all."""

from __future__ import annotations

import itertools
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tastemill.errors import UsageError, format_list
from tastemill.lake.storage_path import StoragePath

Format = Callable[[Iterable[pa.Table]], Iterable[bytes]]
FORMULA = r"^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]"
FORMULA_STARTS = b" \t\n\f\r=+-@\xef"  # the first bytes of those


def check_target(target: StoragePath, lake: StoragePath, formats: Iterable[str] = ()) -> None:
    suffixes = [*FORMATS, ".parquet", *formats]
    if suffix_of(target) not in suffixes:
        raise UsageError(f"{target.url} must end in one of {format_list(suffixes)}.")
    check_outside(target, lake)


def check_outside(target: StoragePath, lake: StoragePath) -> None:
    if lake.contains(target):
        raise UsageError(f"{target.url} is inside the lake. Write it somewhere else.")


def suffix_of(target: StoragePath) -> str:
    return os.path.splitext(target.name)[1].lower()


def save(tables: Iterable[pa.Table], target: StoragePath, formats: Mapping[str, Format] = {}) -> int:
    """There must be at least one table, if only an empty one. Returns the number of rows."""
    rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for table in tables:
            rows += len(table)
            yield table

    with _replacing(target) as file:
        if encode := {**FORMATS, **formats}.get(suffix_of(target)):
            for content in encode(counted()):
                file.write(content)
        else:
            _write_parquet(counted(), file)
    return rows


def _csv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    for number, table in enumerate(tables):
        sink = pa.BufferOutputStream()
        safe = pa.table(list(map(_for_spreadsheets, table.columns)), table.column_names)
        pyarrow.csv.write_csv(safe, sink, pyarrow.csv.WriteOptions(include_header=not number))
        yield sink.getvalue()


def _for_spreadsheets(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    if pa.types.is_timestamp(column.type):
        # All times are in UTC. Arrow spells one with a zone ten times as slowly.
        return pc.binary_join_element_wise(column.cast(pa.timestamp("s")).cast(pa.string()), "Z", "")
    if column.type != pa.string() and column.type != pa.binary():
        return column
    column = _as_text(column)
    starts = pc.binary_slice(column.cast(pa.binary()), 0, 1).unique().drop_null().to_pylist()
    if not any(start and start in FORMULA_STARTS for start in starts):  # as in most columns
        return column
    guards = pc.if_else(pc.match_substring_regex(column, FORMULA), "'", "")
    return pc.binary_join_element_wise(guards, column, "")


def _ndjson(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """Times are seconds, as in the dumps."""
    encoder = msgspec.json.Encoder()
    for table in tables:
        columns = [
            column.cast(pa.timestamp("s", "UTC")).cast(pa.int64())
            if pa.types.is_timestamp(column.type)
            else _as_text(column)
            for column in table.columns
        ]
        for batch in pa.table(columns, table.column_names).to_batches(max_chunksize=20_000):
            yield encoder.encode_lines(batch.to_pylist())


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.binary():
        return column
    return pa.chunked_array([[value.decode(errors="backslashreplace") for value in column.to_pylist()]], pa.string())


def _write_parquet(tables: Iterator[pa.Table], file: Any) -> None:
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, compression="zstd", compression_level=1) as writer:
        for table in filter(len, itertools.chain([first], tables)):
            writer.write_table(table)


FORMATS: dict[str, Format] = {".csv": _csv, ".ndjson": _ndjson, ".jsonl": _ndjson}


@contextmanager
def _replacing(target: StoragePath) -> Iterator[Any]:
    fs, parent = target.fs, target.path.rpartition("/")[0]
    aside = f"{parent}/.{target.name}.{uuid.uuid4().hex[:8]}"
    if target.on_disk:
        os.makedirs(parent or "/", exist_ok=True)
    try:
        with fs.open(aside, "wb") as file:
            yield file
        (os.replace if target.on_disk else fs.mv)(aside, target.path)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(aside)
        raise

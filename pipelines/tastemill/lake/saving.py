"""Streaming rows to a CSV, NDJSON or Parquet file outside the lake. The file appears whole or not at all."""

from __future__ import annotations

import itertools
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from tastemill.errors import UsageError, format_list
from tastemill.lake.storage_path import StoragePath

# A file format: a function that encodes a stream of tables as the consecutive chunks of one file.
Format = Callable[[Iterable[pa.Table]], Iterable[bytes]]

NDJSON_BATCH_ROWS = 20_000  # held as Python objects at one time

# Text that a spreadsheet would run as a formula. The code points are the full-width forms of = + - and @.
FORMULA = r"^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]"
FORMULA_FIRST_BYTES = b" \t\n\f\r=+-@\xef"  # every byte with which such text can start, in UTF-8


def suffix_of(target: StoragePath) -> str:
    """Return the suffix of a file's name in lower case, with its dot."""
    return os.path.splitext(target.name)[1].lower()


def check_target(target: StoragePath, lake: StoragePath, formats: Iterable[str] = ()) -> None:
    """Raise UsageError unless `target` is outside the lake, and has a standard suffix or one of those in `formats`."""
    suffixes = [*FORMATS, ".parquet", *formats]
    if suffix_of(target) not in suffixes:
        raise UsageError(f"{target.url} must end in one of {format_list(suffixes)}.")
    check_outside(target, lake)


def check_outside(target: StoragePath, lake: StoragePath) -> None:
    """Raise UsageError if `target` is inside the lake."""
    if lake.contains(target):
        raise UsageError(f"{target.url} is inside the lake. Write it somewhere else.")


def save(tables: Iterable[pa.Table], target: StoragePath, formats: Mapping[str, Format] = {}) -> int:
    """Write the tables to one file, in the format that its suffix names, and return the number of rows.

    There must be at least one table, if only an empty one, to give the columns. `formats` adds formats by suffix.
    Any other suffix gets Parquet.
    """
    row_count = 0

    def counted_tables() -> Iterator[pa.Table]:
        nonlocal row_count
        for table in tables:
            row_count += len(table)
            yield table

    encode = {**FORMATS, **formats}.get(suffix_of(target))
    with _open_atomically(target) as file:
        if encode is None:
            _write_parquet(counted_tables(), file)
        else:
            for chunk in encode(counted_tables()):
                file.write(chunk)
    return row_count


@contextmanager
def _open_atomically(target: StoragePath) -> Iterator[BinaryIO]:
    """Open a hidden file beside `target`, which replaces `target` if the block succeeds and is deleted if not."""
    parent = target.path.rpartition("/")[0]
    temporary = f"{parent}/.{target.name}.{uuid.uuid4().hex[:8]}"
    if target.on_disk:
        os.makedirs(parent or "/", exist_ok=True)
    try:
        with target.fs.open(temporary, "wb") as file:
            yield file
        if target.on_disk:
            os.replace(temporary, target.path)
        else:
            target.fs.mv(temporary, target.path)
    except BaseException:
        with suppress(OSError):
            target.fs.rm_file(temporary)
        raise


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, compression="zstd", compression_level=1) as writer:
        for table in itertools.chain([first], tables):
            if len(table) > 0:
                writer.write_table(table)


def _encode_csv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    for number, table in enumerate(tables):
        columns = [_csv_column(column) for column in table.columns]
        options = pyarrow.csv.WriteOptions(include_header=number == 0)
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(columns, table.column_names), sink, options)
        yield sink.getvalue()


def _csv_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        # All times are in UTC. Arrow formats a time with a zone ten times as slowly, so the Z is appended here.
        without_zone = column.cast(pa.timestamp("s")).cast(pa.string())
        return pc.binary_join_element_wise(without_zone, "Z", "")
    if column.type in (pa.string(), pa.binary()):
        return _escape_formulas(_decode_binary(column))
    return column


def _escape_formulas(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before each text that a spreadsheet would otherwise run as a formula."""
    # First bytes alone rule out formulas in most columns, which avoids running the regular expression.
    first_bytes = pc.binary_slice(texts.cast(pa.binary()), 0, 1).unique().drop_null().to_pylist()
    if not any(byte in FORMULA_FIRST_BYTES for byte in first_bytes if byte != b""):
        return texts
    prefixes = pc.if_else(pc.match_substring_regex(texts, FORMULA), "'", "")
    return pc.binary_join_element_wise(prefixes, texts, "")


def _encode_ndjson(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder()
    for table in tables:
        columns = [_json_column(column) for column in table.columns]
        for batch in pa.table(columns, table.column_names).to_batches(max_chunksize=NDJSON_BATCH_ROWS):
            yield encoder.encode_lines(batch.to_pylist())


def _json_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        # Seconds since 1970, as in Reddit's dumps.
        return column.cast(pa.timestamp("s", "UTC")).cast(pa.int64())
    return _decode_binary(column)


def _decode_binary(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Turn a binary column into text, with backslash escapes for what is not UTF-8. Leave other columns alone."""
    if column.type != pa.binary():
        return column
    texts = [value.decode(errors="backslashreplace") for value in column.to_pylist()]
    return pa.chunked_array([texts], pa.string())


# By suffix. Parquet is not among them, because its writer needs the file itself.
FORMATS: dict[str, Format] = {".csv": _encode_csv, ".ndjson": _encode_ndjson, ".jsonl": _encode_ndjson}

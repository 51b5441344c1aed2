"""Reading a share of the rows of an SQLite table, without ever writing to the database."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from tastemill.errors import InputError
from tastemill.ingest.fields import Batch, Fields, Reject, mend_surrogates
from tastemill.ingest.files import InputFile
from tastemill.ingest.inflate import DamagedStream
from tastemill.ingest.lines import LONGEST_RECORD, RecordTooLong
from tastemill.steps.task import advance

MAGIC = b"SQLite format 3\0"
BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]  # in lower case


def check_settled(file: InputFile) -> None:
    """The file's hash must cover all its rows, and SQLite must be able to open it."""
    if not file.place.on_disk:
        raise InputError(f"{file} is an SQLite database, which can only be read from a disk. Copy it to one.")
    for log in (os.path.realpath(file.place.path) + suffix for suffix in ("-wal", "-journal")):
        if os.path.exists(log) and os.path.getsize(log):
            raise InputError(
                f"{file} has changes that are still in {log}.\n"
                "Close the program that writes to it, or make a copy with `VACUUM INTO` and ingest that."
            )


def find_table(file: InputFile, required: tuple[str, ...]) -> Table:
    """The table with the required columns, or else the one that comes nearest."""
    with _connect(file) as database:
        names = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        query = "SELECT lower(name) FROM pragma_table_info(?)"
        tables = [Table(name, [column for (column,) in database.execute(query, [name])]) for name in names]
    fitting = [table for table in tables if set(required) <= set(table.columns)]
    fitting = [table for table in fitting if "title" not in table.columns or "body" in table.columns] or fitting
    if len(fitting) > 1:
        raise InputError(
            f"{file} has several tables with {', '.join(required)}: {', '.join(table.name for table in fitting)}.\n"
            "Copy each that you want into a database of its own."
        )
    return max(fitting or tables, key=lambda table: len(set(required) & set(table.columns)), default=Table("", []))


def read_share(file: InputFile, table: Table, fields: Fields, share: int, shares: int) -> Iterator[Batch]:
    """The rows in one of `shares` equal ranges of rowids."""
    import adbc_driver_sqlite.dbapi as adbc

    name = '"' + table.name.replace('"', '""') + '"'
    rowids = _rowids(file, name, share, shares)
    if rowids is None and share:
        return
    number = "row_number() OVER ()" if rowids is None else "rowid"
    where = "" if rowids is None else f"WHERE rowid BETWEEN {rowids.start} AND {rowids.stop - 1}"
    names = fields.schema.names
    texts = ", ".join(f'CAST("{column}" AS TEXT)' if column in table.columns else "NULL" for column in names)
    # ADBC guesses types from the first rows, where a column may be all NULL, so a typed row leads.
    leader = ", ".join(["0", *["''"] * len(names)])
    try:
        with adbc.connect(_uri(file), autocommit=True) as database, database.cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(BATCH_ROWS)})
            cursor.execute(f"SELECT {leader} UNION ALL SELECT {number}, {texts} FROM {name} {where}")
            for index, batch in enumerate(cursor.fetch_record_batch()):
                advance(file.size // shares * len(batch) // (len(rowids or ()) + len(batch)))
                yield _convert(batch[0 if index else 1 :], fields)
    except (adbc.Error, OSError, pa.ArrowException) as error:
        raise DamagedStream(f"is a damaged SQLite database ({error})") from None


def _rowids(file: InputFile, name: str, share: int, shares: int) -> range | None:
    """None for a table WITHOUT ROWID, which the first share reads whole."""
    with _connect(file) as database:
        try:
            low, high = (database.execute(f"SELECT {end}(rowid) FROM {name}").fetchone()[0] for end in ("min", "max"))
        except sqlite3.OperationalError:
            return None
    count = 0 if low is None else high - low + 1
    return range((low or 0) + count * share // shares, (low or 0) + count * (share + 1) // shares)


def _convert(batch: pa.RecordBatch, fields: Fields) -> Batch:
    rowids, *columns = batch.columns
    if batch.nbytes > LONGEST_RECORD:
        lengths = sum(np.diff(np.frombuffer(column.buffers()[1], np.int32)) for column in columns)
        if np.max(lengths) > LONGEST_RECORD:
            rowid = rowids[int(np.argmax(lengths)) - rowids.offset]
            raise RecordTooLong(f"row {rowid} is longer than the limit of {LONGEST_RECORD >> 20} MiB")
    reasons: dict[int, str] = {}
    labels = [f"c{n}" for n in range(len(columns))]
    rows, fault = fields.convert(pa.Table.from_arrays([_utf8(c, reasons) for c in columns], labels), labels)
    if fault.null_count < len(fault):
        reasons = {row: fields.reasons[n] for row, n in enumerate(fault.to_pylist()) if n is not None} | reasons
    if not reasons:
        return Batch(rows, [])
    rejects = [
        Reject(rowids[row].as_py(), reason, _record(fields.schema.names, columns, row))
        for row, reason in sorted(reasons.items())
    ]
    return Batch(rows.take(np.delete(np.arange(len(rows)), list(reasons))), rejects)


def _utf8(column: pa.StringArray, reasons: dict[int, str]) -> pa.StringArray:
    """SQLite stores any bytes as text, and ADBC passes them on."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        values = column.view(pa.binary()).to_pylist()
        for row, value in enumerate(values):
            try:
                values[row] = value and mend_surrogates(value, escaped=False)
            except UnicodeDecodeError:
                values[row], reasons[row] = None, "not UTF-8"
        return pa.array(values, pa.string())
    return column


def _record(names: list[str], columns: list[pa.StringArray], row: int) -> bytes:
    values = [column.view(pa.binary())[row].as_py() for column in columns]
    texts = [None if value is None else value.decode(errors="surrogateescape") for value in values]
    return json.dumps(dict(zip(names, texts, strict=True)), ensure_ascii=False).encode(errors="surrogateescape")


def _uri(file: InputFile) -> str:
    return f"{Path(file.place.path).as_uri()}?mode=ro&immutable=1"


@contextmanager
def _connect(file: InputFile) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(_uri(file), uri=True)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        raise DamagedStream(f"is a damaged SQLite database ({error})") from None

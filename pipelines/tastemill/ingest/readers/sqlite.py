"""Reading a share of the rows of an SQLite table, without ever writing to the database."""

from __future__ import annotations

import itertools
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.task import report_progress
from tastemill.errors import InputError, UnreadableError
from tastemill.ingest.columns import check_columns, find_columns
from tastemill.ingest.convert import batch_from_text, decode_utf8, detect_locale, records_as_json
from tastemill.ingest.discovery import InputFile
from tastemill.ingest.fields import Batch, InputTable, ReadSpec
from tastemill.ingest.readers.decompress import DamagedStream
from tastemill.ingest.readers.lines import MAX_RECORD_LENGTH, record_too_long

MAGIC = b"SQLite format 3\0"
FETCHED_ROWS = 4096
FETCHES_PER_BLOCK = 25


def check_readable(file: InputFile) -> None:
    """The file's hash must cover all its rows, and SQLite must be able to open it."""
    if not file.place.on_disk:
        raise InputError(f"{file} is an SQLite database, which can only be read from a disk. Copy it to one.")
    for log in (os.path.realpath(file.place.path) + suffix for suffix in ("-wal", "-journal")):
        if os.path.exists(log) and os.path.getsize(log):
            raise InputError(
                f"{file} has changes that are still in {log}.\n"
                "Close the program that writes to it, or make a copy with `VACUUM INTO` and ingest that."
            )


def read_piece(file: InputFile, wanted: ReadSpec, share: int, shares: int) -> InputTable:
    """The rows in one of `shares` equal ranges of rowids."""
    check_readable(file)
    table, names = _find_table(file, wanted)
    columns = {field: _quoted(names[position]) for field, position in check_columns(names, wanted).items()}
    return InputTable(str(file), frozenset(columns), _blocks(file, _quoted(table), columns, wanted, share, shares))


def _find_table(file: InputFile, wanted: ReadSpec) -> tuple[str, list[str]]:
    """The table with the most of the wanted fields, and its columns."""
    with _connect(file) as database:
        tables = {
            table: [column for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [table])]
            for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        }
    fitting = [table for table, names in tables.items() if _fits(names, wanted)]
    if len(fitting) > 1:
        raise UnreadableError(
            f"has several tables of {wanted.fields.kind}: {', '.join(fitting)}",
            "Copy each that you want into a database of its own.",
        )
    table = max(fitting or tables, key=lambda table: len(find_columns(tables[table], wanted)), default="")
    return table, tables.get(table, [])


def _fits(names: list[str], wanted: ReadSpec) -> bool:
    try:
        return bool(check_columns(names, wanted))
    except UnreadableError:
        return False


def _blocks(
    file: InputFile, table: str, columns: dict[str, str], wanted: ReadSpec, share: int, shares: int
) -> Iterator[Callable[[], Batch]]:
    import adbc_driver_sqlite.dbapi as adbc

    rowids = _rowids(file, table, share, shares)
    if rowids is None and share:
        return
    number = "row_number() OVER ()" if rowids is None else "_rowid_"
    where = "" if rowids is None else f"WHERE _rowid_ BETWEEN {rowids.start} AND {rowids.stop - 1}"
    selection = ", ".join([number, *(f"CAST({column} AS TEXT)" for column in columns.values())])
    # ADBC guesses types from the first rows, where a column may be all NULL, so a typed row leads.
    leader = ", ".join(["0", *["''"] * len(columns)])
    fields, spelling = wanted.fields, None
    try:
        with adbc.connect(_uri(file), autocommit=True) as database, database.cursor() as cursor:
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(FETCHED_ROWS)})
            cursor.execute(f"SELECT {leader} UNION ALL SELECT {selection} FROM {table} {where}")
            for index, batch in enumerate(_gathered(cursor.fetch_record_batch())):
                report_progress(
                    file.size // shares * len(batch) // (rowids.stop - rowids.start + 1 if rowids else 1 << 40)
                )
                lines, *values = batch[0 if index else 1 :].columns
                raw = pa.table([column.cast(pa.binary()) for column in values], list(columns))
                _check_lengths(raw, lines)
                texts, reasons = decode_utf8(raw)
                spelling = spelling or detect_locale(texts, wanted)
                needed = None if spelling.plain_dates and fields.from_dumps else spelling
                yield partial(batch_from_text, texts, fields, needed, records_as_json(raw, lines.to_numpy()), reasons)
    except (adbc.Error, OSError, pa.ArrowException) as error:
        raise DamagedStream(f"is a damaged SQLite database ({error})") from None


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Each is copied at once, so that the driver's next one gets the same memory. Fresh memory costs page faults."""
    copies = (pa.concat_batches([batch]) for batch in batches)
    while some := list(itertools.islice(copies, FETCHES_PER_BLOCK)):
        yield pa.Table.from_batches(some)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _rowids(file: InputFile, name: str, share: int, shares: int) -> range | None:
    """None for a table WITHOUT ROWID, which the first share reads whole."""
    with _connect(file) as database:
        try:
            low, high = (database.execute(f"SELECT {end}(_rowid_) FROM {name}").fetchone()[0] for end in ("min", "max"))
        except sqlite3.OperationalError:
            return None
    count = 0 if low is None else high - low + 1
    return range((low or 0) + count * share // shares, (low or 0) + count * (share + 1) // shares)


def _check_lengths(rows: pa.Table, rowids: pa.Array) -> None:
    if rows.nbytes > MAX_RECORD_LENGTH:
        lengths = reduce(pc.add, (pc.binary_length(column).fill_null(0) for column in rows.columns)).to_numpy()
        if lengths.max() > MAX_RECORD_LENGTH:
            raise record_too_long(f"row {rowids[int(lengths.argmax())]}")


def _uri(file: InputFile) -> str:
    return f"{Path(file.place.path).as_uri()}?mode=ro&immutable=1"


@contextmanager
def _connect(file: InputFile) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(_uri(file), uri=True)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        raise DamagedStream(f"is a damaged SQLite database ({error})") from None

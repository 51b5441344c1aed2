"""From the text of fields to typed columns, and the reason why a row has none. The same for every format."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.ingest.fields import Batch, Fields, ReadSpec, RowIndices
from tastemill.ingest.locale_format import LocaleFormat, judge_spelling
from tastemill.ingest.readers.lines import Records
from tastemill.lake.schemas import TIME

if TYPE_CHECKING:
    import duckdb

# A time outside 2000 to 2099 is in another unit, or a placeholder.
MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS = 946_684_800, 4_102_444_799
_WHOLE = "CASE WHEN NOT contains({0}, '.') OR try_cast({0} AS DOUBLE) % 1 = 0 THEN try_cast({0} AS TYPE) END"
CASTS = {
    pa.string(): ("{0}", "text"),
    pa.int8(): (_WHOLE.replace("TYPE", "TINYINT"), "a whole number below 128"),
    pa.int16(): (_WHOLE.replace("TYPE", "SMALLINT"), "a whole number below 32,768"),
    pa.int32(): (_WHOLE.replace("TYPE", "INTEGER"), "a whole number"),
    pa.int64(): ("coalesce(try_cast({0} AS BIGINT), try_cast({0} AS BOOLEAN)::BIGINT)", "a number"),
    pa.float32(): ("try_cast({0} AS FLOAT)", "a number"),
    pa.bool_(): ("try_cast({0} AS BOOLEAN)", "true or false"),
    pa.date32(): ("CASE WHEN {0} LIKE '20__-%' THEN try_cast({0} AS DATE) END", "a date from 2000 to 2099"),
    TIME: (
        "coalesce(try_cast(floor(try_cast({0} AS DOUBLE)) AS BIGINT), try(epoch_ms({0}::TIMESTAMPTZ) // 1000))",
        "a time from 2000 to 2099, as a date or in seconds",
    ),
}
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.", re.DOTALL)


def convert(records: pa.Table, fields: Fields, texts: str = "records") -> tuple[pa.Table, dict[int, str]]:
    """The typed rows, and why each bad one is bad. `texts` is SQL on `records`, with a column for each field."""
    casts, values, faults = [], [], []
    # Text is most of the bytes. It is spared the copy back from DuckDB, and into it where it needs no check.
    passed = {
        field.name: records[field.name]
        for field in fields.schema
        if texts == "records" and field.type == pa.string() and field.name != "id"
    }
    for name in (name for name in passed if fields.required and name not in fields.required):
        records = records.set_column(records.column_names.index(name), name, pa.nulls(len(records), pa.string()))
    for n, field in enumerate(fields.schema):
        cast, meaning = CASTS[field.type]
        casts.append(f"{cast.format(f't{n}')} AS v{n}")
        value = f"nullif(v{n}, '')" if field.name == "id" else f"v{n}"
        if field.type == TIME:
            value = f"CASE WHEN v{n} BETWEEN {MIN_EPOCH_SECONDS} AND {MAX_EPOCH_SECONDS} THEN v{n} * 1000 END"
        values.append("NULL" if field.name in passed else value)
        if required := field.name in fields.required:
            faults.append((f"t{n} IS NULL OR t{n} = ''", f"no {field.name}"))
        if required and field.type == pa.string():
            faults.append((f"""t{n} LIKE '{{"%' OR t{n} LIKE '["%'""", f"{field.name} is not text"))
        if field.type != pa.string():
            # An optional time outside the range, such as 0 for "never", is only left empty.
            faults.append(
                (f"{value if required else f'v{n}'} IS NULL AND t{n} != ''", f"{field.name} is not {meaning}")
            )
    if not fields.required:
        faults.append((f"coalesce({', '.join(f't{n}' for n in range(len(casts)))}) IS NULL", "no value in any field"))
    cases = " ".join(f"WHEN {condition} THEN {n}" for n, (condition, _) in enumerate(faults))
    source = f"{texts} AS texts({', '.join(f't{n}' for n in range(len(casts)))})"
    *columns, fault = query(
        f"SELECT {', '.join(values)}, CASE {cases} END FROM (SELECT *, {', '.join(casts)} FROM {source})", records
    ).columns
    bad = [] if fault.null_count == len(fault) else np.flatnonzero(fault.is_valid()).tolist()
    reasons = {row: faults[n][1] for row, n in zip(bad, fault.drop_null().to_pylist(), strict=True)}
    columns = [passed.get(name, column) for name, column in zip(fields.schema.names, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=fields.schema), reasons


def batch_from_text(
    texts: pa.Table,
    fields: Fields,
    spelling: LocaleFormat | None,
    origin: Callable[[RowIndices], Records],
    reasons: dict[int, str] | None = None,
) -> Batch:
    """`texts` has the fields that the file has. `reasons` names the rows that are known to be bad already."""
    rows, more_reasons = convert(respelled(texts, fields, spelling), fields)
    return Batch(rows, [], origin).reject_rows(more_reasons | (reasons or {}))


def respelled(texts: pa.Table, fields: Fields, spelling: LocaleFormat | None) -> pa.Table:
    """A column of text for each field."""
    columns = {}
    for field in fields.schema:
        if field.name not in texts.column_names:
            columns[field.name] = pa.nulls(len(texts), pa.string())
        else:
            columns[field.name] = spelling.respell(field, texts[field.name]) if spelling else texts[field.name]
    return pa.table(columns)


def detect_locale(sample: pa.Table, wanted: ReadSpec, decimal: str = ".") -> LocaleFormat:
    """`sample` has the text of the fields that the file has."""
    fields = wanted.fields
    return judge_spelling(respelled(sample, fields, None), fields.schema, wanted.hints.date_format, decimal)


def records_as_json(texts: pa.Table, lines: NDArray[np.int64]) -> Callable[[RowIndices], Records]:
    """The origin of rows that were never lines of text: their fields as JSON."""

    def origin(rows: RowIndices) -> Records:
        values = texts.take(rows).cast(pa.schema((name, pa.binary()) for name in texts.column_names)).to_pylist()
        records = [
            json.dumps(row, ensure_ascii=False, default=_as_it_is).encode(errors="surrogateescape") for row in values
        ]
        return Records(pa.array(records, pa.binary()), lines[rows])

    return origin


def _as_it_is(value: bytes) -> str:
    return value.decode(errors="surrogateescape")


def decode_utf8(texts: pa.Table) -> tuple[pa.Table, dict[int, str]]:
    """Columns of any bytes as text, and the rows that are not UTF-8."""
    columns = {}
    reasons: dict[int, str] = {}
    for name in texts.column_names:
        raw = texts[name].cast(pa.binary())
        try:
            columns[name] = raw.cast(pa.string())
        except pa.ArrowInvalid:
            values: Sequence[bytes | None] = raw.to_pylist()
            mended = [value and mend_surrogates(value, escaped=False) for value in values]
            reasons |= {row: NOT_UTF8 for row, value in enumerate(values) if value and mended[row] is None}
            columns[name] = pa.array(mended, pa.string())
    return pa.table(columns), reasons


NOT_UTF8 = "not UTF-8 (`encoding` names another)"


def mend_surrogates(text: bytes, escaped: bool) -> bytes | None:
    """Put U+FFFD for half a surrogate pair, which is what remains of an emoji in a comment that was cut short.

    None if the text is not UTF-8 for another reason.
    """
    try:
        wide = text.decode(errors="surrogatepass").encode("utf-16", "surrogatepass")
    except UnicodeDecodeError:
        return None
    text = wide.decode("utf-16", "replace").encode()
    return _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text) if escaped else text


def query(sql: str, records: pa.Table) -> pa.Table:
    with _database().cursor() as cursor:
        return cursor.register("records", records).sql(sql).to_arrow_table()


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Only a parser: it starts no thread, and touches neither files nor the network."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config={"threads": 1, "temp_directory": "", **offline})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")
    return database

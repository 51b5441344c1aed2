"""From the text of fields to typed columns, and the reason why a row has none. The same for every format."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from tastemill.lake.schemas import TIME

if TYPE_CHECKING:
    import duckdb

# A time outside these years is in another unit, or a placeholder.
EARLIEST, LATEST = 946_684_800, 4_102_444_800
CASTS = {
    pa.string(): ("{0}", "text"),
    pa.int32(): ("try_cast({0} AS INTEGER)", "a number"),
    pa.int64(): ("coalesce(try_cast({0} AS BIGINT), try_cast({0} AS BOOLEAN)::BIGINT)", "a number"),
    pa.bool_(): ("try_cast({0} AS BOOLEAN)", "true or false"),
    TIME: (
        "coalesce(try_cast(floor(try_cast({0} AS DOUBLE)) AS BIGINT), epoch_ms(try_cast({0} AS TIMESTAMPTZ)) // 1000)",
        "a time from 2000 to 2099, as a date or in seconds",
    ),
}
_ESCAPE = re.compile(rb"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..)|\\.", re.DOTALL)


class Reject(NamedTuple):
    line: int
    reason: str
    record: bytes


class Batch(NamedTuple):
    rows: pa.Table
    rejects: list[Reject]


@dataclass(frozen=True)
class Fields:
    schema: pa.Schema
    required: tuple[str, ...]

    def convert(self, records: pa.Table, texts: list[str], extract: str = "*") -> tuple[pa.Table, pa.ChunkedArray]:
        """The typed rows, and for each an index into `reasons`, or null if it is good.

        `extract` is SQL on `records`, and `texts` is SQL on its result for the text of each field.
        """
        named = ", ".join(f"{text} AS t{n}" for n, text in enumerate(texts))
        casts = ", ".join(f"{CASTS[field.type][0].format(f't{n}')} AS v{n}" for n, field in enumerate(self.schema))
        faults = " ".join(f"WHEN {condition} THEN {n}" for n, (condition, _) in enumerate(self._faults))
        query = f"""
            SELECT {", ".join(self._values)}, CASE {faults} END
            FROM (SELECT *, {casts} FROM (SELECT {named} FROM (SELECT {extract} FROM records)))"""
        with _database().cursor() as cursor:
            *values, fault = cursor.register("records", records).sql(query).to_arrow_table().columns
        return pa.Table.from_arrays(values, schema=self.schema), fault

    @cached_property
    def reasons(self) -> list[str]:
        return [reason for _, reason in self._faults]

    @cached_property
    def _values(self) -> list[str]:
        in_range = "CASE WHEN v{0} BETWEEN " + f"{EARLIEST} AND {LATEST - 1}" + " THEN v{0} * 1000 END"
        special = {"id": "nullif(v{0}, '')"}
        return [
            (in_range if field.type == TIME else special.get(field.name, "v{0}")).format(n)
            for n, field in enumerate(self.schema)
        ]

    @cached_property
    def _faults(self) -> list[tuple[str, str]]:
        faults = []
        for n, field in enumerate(self.schema):
            if field.name in self.required:
                faults.append((f"t{n} IS NULL OR t{n} = ''", f"no {field.name}"))
            if field.type != pa.string():
                # An optional time outside the range, such as 0 for "never", is only left empty.
                value = self._values[n] if field.name in self.required else f"v{n}"
                faults.append((f"{value} IS NULL AND t{n} != ''", f"{field.name} is not {CASTS[field.type][1]}"))
        return faults


def mend_surrogates(text: bytes, escaped: bool) -> bytes:
    """Put U+FFFD for half a surrogate pair, which is what remains of an emoji in a comment that was cut short.

    Raises UnicodeDecodeError if the text is not UTF-8 for another reason.
    """
    text = text.decode(errors="surrogatepass").encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    return _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text) if escaped else text


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Only a parser: it starts no thread, and touches neither files nor the network."""
    import duckdb

    database = duckdb.connect(
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")
    return database

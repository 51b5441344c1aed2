"""Storing rows that have an `id` and a `created_utc`, as comments do: each id once, in a folder for each month.

A part is one Parquet file of a source, and the draft is the source's folder before it is published.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tastemill.ingest.context import IngestContext
from tastemill.ingest.fields import Batch, InputTable
from tastemill.lake import layout
from tastemill.lake.ids import distinct_ids, drop_seen
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import TIME
from tastemill.lake.sources import Part, TimeSpan

MONTH_PARTITIONS = (layout.SOURCE_COLUMN, layout.MONTH_COLUMN)

# Ids and times count up, and texts hardly repeat. All other columns gain from a dictionary.
ENCODINGS = {"id": "DELTA_BYTE_ARRAY", "body": "DELTA_LENGTH_BYTE_ARRAY", "parent_id": "PLAIN", "permalink": "PLAIN"}
TIME_ENCODING = "DELTA_BINARY_PACKED"
ZSTD_LEVELS = {"body": 2}  # on text, level 2 saves a tenth over level 1
DEFAULT_ZSTD_LEVEL = 1
PAGE_BYTES = 4 << 20
PAGE_ROWS = 1 << 20


def parse_without_repeats(table: InputTable, context: IngestContext) -> Iterator[Batch]:
    """Yield the table's batches without the rows whose id came earlier in the file, and count those rows."""
    # The pool finds each batch's ids, which leaves this thread little to do unless one repeats.
    batches_with_ids = context.parse_blocks(table, lambda batch: (batch, distinct_ids(batch.rows)))
    for batch, ids in batches_with_ids:
        new_rows = drop_seen(batch.rows, context.seen_ids, ids)
        context.writer.tally.repeats += len(batch.rows) - len(new_rows)
        yield Batch(new_rows, batch.rejects)


def write_months(draft: Draft, file_name: str, rows: pa.Table) -> list[Part]:
    """Write the rows of each month to a file of this name in that month's folder."""
    parts = []
    for span, month_rows in _split_by_month(rows):
        path = f"{layout.partition(layout.MONTH_COLUMN, span.month)}/{file_name}"
        _write_parquet(draft, path, month_rows)
        parts.append(Part(path, len(month_rows), span))
    return parts


def _write_parquet(draft: Draft, path: str, rows: pa.Table) -> None:
    encodings = {field.name: TIME_ENCODING for field in rows.schema if field.type == TIME} | ENCODINGS
    draft.write_table(
        path,
        rows,
        use_dictionary=[name for name in rows.column_names if name not in encodings],
        column_encoding=encodings,
        compression_level={name: ZSTD_LEVELS.get(name, DEFAULT_ZSTD_LEVEL) for name in rows.column_names},
        data_page_size=PAGE_BYTES,
        dictionary_pagesize_limit=PAGE_BYTES,
        max_rows_per_page=PAGE_ROWS,
        write_statistics=["created_utc"],
    )


def _split_by_month(rows: pa.Table) -> Iterator[tuple[TimeSpan, pa.Table]]:
    """Yield the rows of each month, with the time that they span. Rows of a single month are not copied."""
    seconds = rows["created_utc"].cast(pa.int64()).to_numpy() // 1000
    first, last = int(seconds.min()), int(seconds.max())
    first_month, last_month = np.array([first, last], "datetime64[s]").astype("datetime64[M]")
    if first_month == last_month:
        yield TimeSpan(str(first_month), first, last, without_id=rows["id"].null_count), rows
        return
    months = seconds.astype("datetime64[s]").astype("datetime64[M]")
    for month in np.unique(months):
        yield from _split_by_month(rows.filter(months == month))

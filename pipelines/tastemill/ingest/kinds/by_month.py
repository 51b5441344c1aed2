"""Storing rows that have an `id` and a `created_utc`, as comments do: each id once, in a folder for each month.

A source is one ingested file, a part is one of its Parquet files, and the draft is its folder before it is published.
Each part records the time that its rows span. From that, readers find the sources that may share rows, and read each
id once across them too.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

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

# Parquet encodings. Ids and times count up, so they are stored as differences.
ID_ENCODING = "DELTA_BYTE_ARRAY"
TIME_ENCODING = "DELTA_BINARY_PACKED"
TEXT_ENCODING = "DELTA_LENGTH_BYTE_ARRAY"
ZSTD_LEVEL = 1
TEXT_ZSTD_LEVEL = 2  # on text, it saves a tenth over level 1
PAGE_BYTES = 4 << 20
PAGE_ROWS = 1 << 20


def store_by_month(
    table: InputTable, context: IngestContext, *, text_columns: tuple[str, ...], plain_columns: tuple[str, ...] = ()
) -> None:
    """Store the first row with each id, in the folder of its month.

    `text_columns` hold free text, and `plain_columns` other values that hardly repeat. Neither gains from a dictionary.
    """
    write_parts = partial(write_months, text_columns=text_columns, plain_columns=plain_columns)
    context.writer.write(table.name, _parse_without_repeats(table, context), write_parts)


def write_months(
    draft: Draft, file_name: str, rows: pa.Table, *, text_columns: tuple[str, ...], plain_columns: tuple[str, ...]
) -> list[Part]:
    """Write the rows of each month to a file of this name in that month's folder."""
    parquet_options = _parquet_options(rows.schema, text_columns, plain_columns)
    parts = []
    for span, month_rows in _split_by_month(rows):
        path = f"{layout.partition(layout.MONTH_COLUMN, span.month)}/{file_name}"
        draft.write_table(path, month_rows, **parquet_options)
        parts.append(Part(path, len(month_rows), span))
    return parts


def _parse_without_repeats(table: InputTable, context: IngestContext) -> Iterator[Batch]:
    """Yield the table's batches without the rows whose id came earlier in the file, and count those rows."""
    # The pool finds each batch's ids, which leaves this thread little to do unless one repeats.
    batches_with_ids = context.parse_blocks(table, lambda batch: (batch, distinct_ids(batch.rows)))
    for batch, ids in batches_with_ids:
        new_rows = drop_seen(batch.rows, context.seen_ids, ids)
        context.writer.tally.repeats += len(batch.rows) - len(new_rows)
        yield Batch(new_rows, batch.rejects)


def _parquet_options(
    schema: pa.Schema, text_columns: tuple[str, ...], plain_columns: tuple[str, ...]
) -> dict[str, Any]:
    """Return the options for PyArrow's writer. A column with no encoding of its own gets a dictionary."""
    time_columns = [field.name for field in schema if field.type == TIME]
    encodings = {
        "id": ID_ENCODING,
        **dict.fromkeys(time_columns, TIME_ENCODING),
        **dict.fromkeys(text_columns, TEXT_ENCODING),
        **dict.fromkeys(plain_columns, "PLAIN"),
    }
    return {
        "use_dictionary": [name for name in schema.names if name not in encodings],
        "column_encoding": encodings,
        "compression_level": {name: TEXT_ZSTD_LEVEL if name in text_columns else ZSTD_LEVEL for name in schema.names},
        "data_page_size": PAGE_BYTES,
        "dictionary_pagesize_limit": PAGE_BYTES,
        "max_rows_per_page": PAGE_ROWS,
        "write_statistics": ["created_utc"],
    }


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

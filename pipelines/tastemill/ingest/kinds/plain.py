"""Storing rows in the order read, for kinds of input that need no deduplication or sorting: tracks and activity.

Each Parquet file, called a part, is written to a draft: the folder that is published once the whole input is stored.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from tastemill.ingest.context import IngestContext
from tastemill.ingest.fields import Batch, InputTable
from tastemill.lake.publish import Draft
from tastemill.lake.sources import Part


def store_plain(
    table: InputTable,
    context: IngestContext,
    *,
    dictionary_columns: list[str],
    transform: Callable[[Batch], Batch] = lambda batch: batch,
) -> None:
    """Store every good row. `dictionary_columns` have values that repeat, and so are dictionary-encoded."""
    batches = context.parse_blocks(table, transform)
    context.writer.write(table.name, batches, partial(_write_part, dictionary_columns=dictionary_columns))


def _write_part(draft: Draft, file_name: str, rows: pa.Table, dictionary_columns: list[str]) -> list[Part]:
    draft.write_table(file_name, rows, use_dictionary=dictionary_columns, write_statistics=False)
    return [Part(file_name, len(rows))]

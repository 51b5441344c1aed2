"""Storing a table with one row for each of the file's, so that predictions can be matched to it by position."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from tastemill.ingest.fields import Batch, InputTable
from tastemill.ingest.source import IngestContext
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import REJECT_REASON
from tastemill.lake.sources import Part

PART_ROWS = 25_000


def store_in_order(
    table: InputTable, intake: IngestContext, settle: Callable[[Batch], Batch] = lambda batch: batch
) -> None:
    """A bad row goes to `rejects` as ever, and leaves an empty row with the reason in its place."""
    batches = intake.parsed(table, lambda batch: _with_gaps(settle(batch)))
    intake.writer.write(table.name, batches, partial(_write_parts, table.member))


def _with_gaps(batch: Batch) -> Batch:
    rows = batch.rows.append_column(REJECT_REASON, pa.nulls(len(batch.rows), pa.string()))
    if not batch.rejects:
        return Batch(rows, [])
    gaps = pa.Table.from_pylist([{REJECT_REASON: reject.reason} for reject in batch.rejects], rows.schema)
    lines = batch.origin(np.arange(len(rows))).lines.tolist() if batch.origin and len(rows) else []
    order = np.argsort([*lines, *(reject.line for reject in batch.rejects)], kind="stable")
    return Batch(pa.concat_tables([rows, gaps]).take(order), batch.rejects)


def _write_parts(member: str, draft: Draft, name: str, rows: pa.Table) -> list[Part]:
    parts = []
    for number, start in enumerate(range(0, len(rows), PART_ROWS)):
        some, file = rows.slice(start, PART_ROWS), name.replace(".", f"-{number:03}.")
        draft.write_table(file, some, write_statistics=False)
        filled = [column for column in some.column_names if some[column].null_count < len(some)]
        parts.append(
            Part(file, len(some), member=member, filled=filled, gaps=len(some) - some[REJECT_REASON].null_count)
        )
    return parts

"""Parsing a block of records in slices, so that a flood of short bad lines costs little time and memory.

A record is the text of one row, and a block is many megabytes of them. Each bad row becomes a Python object (a reject),
and one block can hold millions. Counting them after each slice lets the reader give up early.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tastemill.errors import UnreadableError
from tastemill.ingest.fields import Batch, RowIndices
from tastemill.ingest.readers.lines import Records

MAX_REJECTS = 100_000  # in one block


def parse_in_slices(parse: Callable[[Records], Batch], records: Records, slice_rows: int) -> Batch:
    """Parse the records `slice_rows` at a time, and join the results into one batch.

    Raise `UnreadableError` as soon as there are more than `MAX_REJECTS` bad rows.
    """
    if len(records.text) <= slice_rows:
        return parse(records)

    batches = []
    rejects = []
    for start in range(0, len(records.text), slice_rows):
        batch = parse(records[start : start + slice_rows])
        batches.append(batch)
        rejects += batch.rejects
        if len(rejects) > MAX_REJECTS:
            first = rejects[0]
            raise UnreadableError(
                f"has more bad rows close together than the limit of {MAX_REJECTS:,}, "
                f"from line {first.line:,} on ({first.reason})"
            )

    row_counts = [len(batch.rows) for batch in batches]
    batch_starts = np.cumsum([0, *row_counts[:-1]])

    def origin(rows: RowIndices) -> Records:
        """Return the records that these rows of the joined batch were parsed from. `rows` is in ascending order."""
        rows_by_batch = np.split(rows, rows.searchsorted(batch_starts[1:]))
        found = []
        for batch, batch_rows, batch_start in zip(batches, rows_by_batch, batch_starts, strict=True):
            if batch.origin:
                found.append(batch.origin(batch_rows - batch_start))
        return Records.concat(found)

    return Batch(pa.concat_tables(batch.rows for batch in batches), rejects, origin)

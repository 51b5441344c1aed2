"""Parsing a block in slices, so that a flood of short bad lines costs little time and memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from tastemill.errors import UnreadableError
from tastemill.ingest.fields import Batch, Rows
from tastemill.ingest.readers.lines import Records

MAX_REJECTS = 100_000  # in one block


def parse_in_slices(parse: Callable[[Records], Batch], records: Records, size: int) -> Batch:
    if len(records.text) <= size:
        return parse(records)
    batches: list[Batch] = []
    rejects = []
    for start in range(0, len(records.text), size):
        batches.append(parse(records[start : start + size]))
        rejects += batches[-1].rejects
        if len(rejects) > MAX_REJECTS:
            line, reason, _ = rejects[0]
            raise UnreadableError(
                f"has more bad rows close together than the limit of {MAX_REJECTS:,}, from line {line:,} on ({reason})"
            )
    starts = np.cumsum([0, *(len(batch.rows) for batch in batches)])

    def origin(rows: Rows) -> Records:
        shares = np.split(rows, rows.searchsorted(starts[1:-1]))
        found = [b.origin(share - start) for b, share, start in zip(batches, shares, starts, strict=False) if b.origin]
        return Records.concat(found)

    return Batch(pa.concat_tables(batch.rows for batch in batches), rejects, origin)

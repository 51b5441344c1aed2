"""How comments lie in Parquet: a file for each month, and an encoding to suit each column."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tastemill.lake.publish import Draft
from tastemill.lake.schemas import TIME
from tastemill.lake.sources import Part, Span

FEW_VALUES = {"subreddit", "subreddit_id", "score", "distinguished", "subreddit_type", "subreddit_name_prefixed"}


def write_months(draft: Draft, name: str, comments: pa.Table) -> list[Part]:
    parts = []
    for span, rows in _by_month(comments):
        part = Part(f"month={span.month}/{name}", len(rows), span)
        times = [field.name for field in rows.schema if field.type == TIME]
        draft.write_table(
            part.name,
            rows,
            use_dictionary=sorted(FEW_VALUES.intersection(rows.column_names)),
            column_encoding={"id": "DELTA_BYTE_ARRAY"} | dict.fromkeys(times, "DELTA_BINARY_PACKED"),
            # On text, zstd's level 2 saves a tenth over level 1.
            compression_level={name: 2 if name == "body" else 1 for name in rows.column_names},
            write_statistics=["created_utc"],
        )
        parts.append(part)
    return parts


def _by_month(comments: pa.Table) -> Iterator[tuple[Span, pa.Table]]:
    seconds = (
        np.concatenate(
            [
                np.frombuffer(c.buffers()[1], np.int64)[c.offset :][: len(c)]
                for c in comments["created_utc"].chunks
                if len(c)
            ]
        )
        // 1000
    )
    first, last = np.array([seconds.min(), seconds.max()], "datetime64[s]").astype("datetime64[M]")
    if first == last:
        yield Span(str(first), int(seconds.min()), int(seconds.max()), comments["id"].null_count), comments
        return
    months = seconds.astype("datetime64[s]").astype("datetime64[M]")
    for month in np.unique(months):
        yield from _by_month(comments.filter(months == month))

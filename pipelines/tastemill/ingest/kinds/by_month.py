"""How comments lie in Parquet: a file for each month, and an encoding to suit each column."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tastemill.lake.publish import Draft
from tastemill.lake.schemas import TIME
from tastemill.lake.sources import Part, TimeSpan

ENCODINGS = {"id": "DELTA_BYTE_ARRAY", "body": "DELTA_LENGTH_BYTE_ARRAY", "parent_id": "PLAIN", "permalink": "PLAIN"}
PAGE_BYTES = 4 << 20


def write_months(draft: Draft, name: str, comments: pa.Table) -> list[Part]:
    parts = []
    for span, rows in _by_month(comments):
        part = Part(f"month={span.month}/{name}", len(rows), span)
        # Ids and times count up, texts hardly repeat, and the rest gain from a dictionary.
        encodings = {field.name: "DELTA_BINARY_PACKED" for field in rows.schema if field.type == TIME} | ENCODINGS
        draft.write_table(
            part.name,
            rows,
            use_dictionary=[name for name in rows.column_names if name not in encodings],
            column_encoding=encodings,
            # On text, zstd's level 2 saves a tenth over level 1.
            compression_level={name: 2 if name == "body" else 1 for name in rows.column_names},
            data_page_size=PAGE_BYTES,
            dictionary_pagesize_limit=PAGE_BYTES,
            max_rows_per_page=1 << 20,
            write_statistics=["created_utc"],
        )
        parts.append(part)
    return parts


def _by_month(comments: pa.Table) -> Iterator[tuple[TimeSpan, pa.Table]]:
    seconds = comments["created_utc"].cast(pa.int64()).to_numpy() // 1000
    first, last = np.array([seconds.min(), seconds.max()], "datetime64[s]").astype("datetime64[M]")
    if first == last:
        yield TimeSpan(str(first), int(seconds.min()), int(seconds.max()), comments["id"].null_count), comments
        return
    months = seconds.astype("datetime64[s]").astype("datetime64[M]")
    for month in np.unique(months):
        yield from _by_month(comments.filter(months == month))

"""Rows of cells, as CSV files and spreadsheets hold them: where the header is, and which rows are data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from tastemill.errors import UnreadableError
from tastemill.ingest.columns import TITLE_ROWS, check_columns, header_scores
from tastemill.ingest.fields import ReadSpec

Cells = Sequence[str]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    found: dict[str, int]  # the column of each field
    skipped: int  # rows above the data

    def is_filler(self, cells: Cells) -> bool:
        """An empty row, or the header again where files were joined."""
        filled = (cell.strip().lstrip("\ufeff") for cell in cells if cell.strip())
        if (first := next(filled, None)) is None:
            return True
        return self._header[:1] == [first] and self._header[1:] == list(filled)

    @cached_property
    def _header(self) -> list[str]:
        return [name.strip() for name in self.names if name.strip()]

    def texts(self, rows: Sequence[Cells]) -> tuple[pa.Table, dict[int, str]]:
        """The fields as bytes, and the rows with too few or too many cells."""
        width = len(self.names)
        named = max(column for column, name in enumerate(self.names) if name.strip()) + 1
        ragged = {
            row: f"{len(cells)} values for {named} columns"
            for row, cells in enumerate(rows)
            if len(cells) < named or any(cells[width:])
        }
        columns = {
            field: [
                None if row in ragged else cells[column].encode(errors="surrogateescape") or None
                for row, cells in enumerate(rows)
            ]
            for field, column in self.found.items()
        }
        return pa.table({field: pa.array(values, pa.binary()) for field, values in columns.items()}), ragged


def header_row(rows: Sequence[Cells], wanted: ReadSpec) -> tuple[int, int]:
    """How well the likeliest row fits as a header, and its index. With given names, the first row of their width."""
    if names := wanted.hints.header:
        fitting = [row for row, cells in enumerate(rows[:TITLE_ROWS]) if len(cells) == len(names) and any(cells)]
        return len(fitting), min(fitting, default=0)
    scores = list(zip(header_scores(rows[:TITLE_ROWS], wanted), map(any, rows), strict=False))
    best = max(scores, default=(0, False))
    return best[0], scores.index(best) if scores else 0


def find_layout(rows: Sequence[Cells], wanted: ReadSpec) -> Layout:
    score, row = header_row(rows, wanted)
    if names := wanted.hints.header:
        if not score:
            raise UnreadableError(f"has no row of {len(names)} values", "Give `header` one name for each column.")
        return Layout(names, check_columns(names, wanted), row)
    names = list(rows[row]) if rows else []
    data = [cells for cells in rows[row + 1 :] if any(cells)]
    # R leaves out the header's cell above the row names. A trailing separator adds a cell too, but an empty one.
    if data and all(len(cells) == len(names) + 1 for cells in data) and any(cells[-1] for cells in data):
        names.insert(0, "")
    return Layout(names, check_columns(names, wanted), row + 1)

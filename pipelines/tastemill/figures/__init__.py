"""The figures of a report, as data: each is a table and a description of how to chart it.

Studies make these, and `drawing.py` turns them into SVG. A chart's text fields are names of the table's columns, and
those names also label the axes. Two fields recur: `by` splits the rows into series, each with its own colour, and
`panel` splits them into subplots.

Figures are stored in the lake, under the names of these classes and fields.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

# A table: the values of each column, by its name.
Columns = dict[str, list[Any]]

SIGNIFICANT_DIGITS = 5


class Lines(msgspec.Struct, frozen=True, tag=True):
    """A line chart. If the table has the columns `low` and `high`, each line gets a band between them."""

    x: str
    y: str
    by: str | None = None
    panel: str | None = None
    log_x: bool = False
    diagonal: bool = False  # whether to draw y = x from 0 to 1, as on a ROC curve
    same_y: bool = False  # whether all panels have one y axis


class Points(msgspec.Struct, frozen=True, tag=True):
    """A scatter plot."""

    x: str
    y: str
    by: str | None = None
    panel: str | None = None


class Ranking(msgspec.Struct, frozen=True, tag=True):
    """A horizontal bar for each row or, if the table has the columns `low` and `high`, a point and its interval."""

    label: str
    value: str
    panel: str | None = None
    reference: float | None = None  # a value to mark with a vertical line


class Heatmap(msgspec.Struct, frozen=True, tag=True):
    """A grid with a cell for each row of the table. Floats are coloured as signed values, and integers as counts."""

    row: str
    column: str
    value: str
    panel: str | None = None


class Network(msgspec.Struct, frozen=True, tag=True):
    """A graph, from a table with a row for each edge. A node without edges has one row, whose neighbour is None."""

    node: str
    size: str  # of the node
    by: str
    neighbour: str
    width: str  # of the edge


Chart = Lines | Points | Ranking | Heatmap | Network


class Figure(msgspec.Struct, frozen=True):
    """One figure of a report."""

    name: str  # of its files
    title: str
    caption: str
    table: Columns
    chart: Chart | None = None  # None: the table itself is shown


def to_columns(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> Columns:
    """Turn rows into a figure's table, with NumPy's scalars as Python's, and floats rounded."""
    table: Columns = {name: [] for name in names}
    for row in rows:
        for column, value in zip(table.values(), row, strict=True):
            column.append(_to_cell(value))
    return table


def _to_cell(value: Any) -> Any:
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
    return value

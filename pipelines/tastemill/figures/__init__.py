"""A figure is a table and a way to chart it. The names of its columns label the axes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

Columns = dict[str, list[Any]]


class Lines(msgspec.Struct, frozen=True, tag=True):
    """Columns `low` and `high` give a band."""

    x: str
    y: str
    by: str | None = None
    panel: str | None = None
    log_x: bool = False
    diagonal: bool = False
    same_y: bool = False  # in all panels


class Points(msgspec.Struct, frozen=True, tag=True):
    x: str
    y: str
    by: str | None = None
    panel: str | None = None


class Ranking(msgspec.Struct, frozen=True, tag=True):
    """A row for each label: a bar, or with columns `low` and `high` a point and its interval."""

    label: str
    value: str
    panel: str | None = None
    reference: float | None = None


class Heatmap(msgspec.Struct, frozen=True, tag=True):
    row: str
    column: str
    value: str
    panel: str | None = None


class Network(msgspec.Struct, frozen=True, tag=True):
    """A row for each node and neighbour. A node without any has one row, with none."""

    node: str
    size: str
    by: str
    neighbour: str
    width: str


Chart = Lines | Points | Ranking | Heatmap | Network


class Figure(msgspec.Struct, frozen=True):
    name: str  # of its files
    title: str
    caption: str
    table: Columns
    chart: Chart | None = None  # None: the table is shown


def to_columns(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> Columns:
    """Rows as a figure's table, with NumPy's values as plain ones."""
    table: Columns = {name: [] for name in names}
    for row in rows:
        for column, value in zip(table.values(), row, strict=True):
            plain = value.item() if hasattr(value, "item") else value
            column.append(float(f"{plain:.5g}") if isinstance(plain, float) else plain)
    return table

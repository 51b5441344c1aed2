"""Plotting one panel of each type of chart on Matplotlib axes.

A table is a dict of columns, and a chart's text fields are names of those columns. `series_names` lists the series of
the whole figure in the legend's order, which decides their styles. It is empty if the chart has no `by` column.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from numpy.typing import NDArray

from tastemill.figures import Chart, Columns, Heatmap, Lines, Network, Points, Ranking
from tastemill.figures.style import COLOURS, FONT_SIZE, format_label, series_style

Floats = NDArray[np.float64]

GUIDE_LINE_STYLE: dict[str, Any] = {"color": "grey", "linewidth": 0.8}

MAX_MARKERS_PER_LINE = 25
MIN_RATIO_FOR_DECADE_TICKS = 100  # a narrower log axis has too few powers of ten to go by
MAX_VALUE_TICKS = 6
MAX_CATEGORY_INTERVALS = 8

MAX_ANNOTATED_ROWS = 14  # a larger heatmap gets a colour bar in place of numbers in its cells
DARK_CELL_FRACTION = 0.6  # of the largest value: above it, a cell needs white text
HEATMAP_LABEL_POINTS = 330  # the height that the labels of all rows have between them

# A network's nodes lie on the unit circle.
NODE_LABEL_RADIUS = 1.08
NETWORK_LIMITS = (-1.6, 1.6)  # with room for the labels
MAX_NODE_SIZE = 15
MIN_EDGE_WIDTH = 0.2
EDGE_WIDTH_RANGE = 4
POINTS_PER_EDGE = 12
EDGE_CONTROL_WEIGHT = 0.2  # times the sum of an edge's ends gives its control point: 0 is the centre, 0.5 no bend


def plot_panel(axes: Axes, chart: Chart, table: Columns, series_names: list[Any]) -> None:
    """Plot the rows of one panel."""
    match chart:
        case Lines():
            _plot_lines(axes, chart, table, series_names)
        case Points():
            _plot_points(axes, chart, table, series_names)
        case Ranking():
            _plot_ranking(axes, chart, table)
        case Heatmap():
            _plot_heatmap(axes, chart, table)
        case Network():
            _plot_network(axes, chart, table, series_names)


def group_rows(table: Columns, by: str | None) -> Iterator[tuple[Any, Columns]]:
    """Yield each value of the column `by` with its rows, in order of appearance. With no column, all are one group."""
    if not by:
        yield "", table
        return
    for group in dict.fromkeys(table[by]):
        is_in_group = [value == group for value in table[by]]
        yield group, {name: list(itertools.compress(column, is_in_group)) for name, column in table.items()}


def _plot_lines(axes: Axes, chart: Lines, table: Columns, series_names: list[Any]) -> None:
    for name, line in group_rows(table, chart.by):
        style = series_style(_series_index(name, series_names))
        x = line[chart.x]
        marker_stride = len(x) // MAX_MARKERS_PER_LINE + 1
        axes.plot(x, _to_floats(line[chart.y]), markersize=4, markevery=marker_stride, **style)
        if "low" in line:
            low = _to_floats(line["low"])
            high = _to_floats(line["high"])
            axes.fill_between(x, low, high, color=style["color"], alpha=0.13, linewidth=0)
    if chart.diagonal:
        axes.plot([0, 1], [0, 1], zorder=0, **GUIDE_LINE_STYLE)

    all_x = table[chart.x]
    if chart.log_x:
        _use_log_x_axis(axes, all_x)
    elif all(isinstance(value, int) for value in all_x):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif isinstance(all_x[0], str):  # categories, such as months
        axes.xaxis.set_major_locator(MaxNLocator(MAX_CATEGORY_INTERVALS, integer=True))
    axes.set(xlabel=chart.x, ylabel=chart.y)
    axes.grid()


def _use_log_x_axis(axes: Axes, x: list[Any]) -> None:
    axes.set_xscale("log")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_locator=NullLocator())
    if max(x) < MIN_RATIO_FOR_DECADE_TICKS * min(x):
        distinct_x = sorted(set(x))
        tick_stride = len(distinct_x) // MAX_VALUE_TICKS + 1
        axes.set_xticks(distinct_x[::tick_stride])


def _plot_points(axes: Axes, chart: Points, table: Columns, series_names: list[Any]) -> None:
    for name, points in group_rows(table, chart.by):
        style = series_style(_series_index(name, series_names), with_line=False)
        axes.plot(points[chart.x], points[chart.y], markersize=3, alpha=0.5, markeredgewidth=0, **style)
    axes.set(xlabel=chart.x, ylabel=chart.y)


def _plot_ranking(axes: Axes, chart: Ranking, table: Columns) -> None:
    values = _to_floats(table[chart.value])
    y = np.arange(len(values))
    colour = COLOURS[0]
    if "low" in table:
        axes.hlines(y, _to_floats(table["low"]), _to_floats(table["high"]), color=colour)
        axes.plot(values, y, "o", color=colour, markersize=5)
    else:
        axes.barh(y, values, height=0.7, color=colour)
    if chart.reference is not None:
        axes.axvline(chart.reference, **GUIDE_LINE_STYLE)
    axes.set_yticks(y, map(format_label, table[chart.label]))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.set(xlabel=chart.value, ylim=(len(y) - 0.4, -0.6))  # reversed, so that the first row is on top
    axes.grid(axis="x")


def _plot_heatmap(axes: Axes, chart: Heatmap, table: Columns) -> None:
    rows = _number_distinct(table[chart.row])
    columns = _number_distinct(table[chart.column])
    row_indices = [rows[name] for name in table[chart.row]]
    column_indices = [columns[name] for name in table[chart.column]]
    cells = np.full((len(rows), len(columns)), np.nan)
    cells[row_indices, column_indices] = _to_floats(table[chart.value])

    # Floats, such as correlations, get a scale that diverges from zero. Integers are counts.
    is_signed = isinstance(table[chart.value][0], float)
    largest = np.abs(np.nan_to_num(cells)).max()
    if is_signed:
        mesh = axes.pcolormesh(cells, cmap="RdBu_r", vmin=-largest, vmax=largest)
    else:
        mesh = axes.pcolormesh(cells, cmap="Blues", vmin=0, vmax=largest)

    column_label_style: dict[str, Any]
    if len(rows) <= MAX_ANNOTATED_ROWS:
        _annotate_cells(axes, cells, largest, number_format=".2f" if is_signed else ",.0f")
        column_label_style = {"rotation": 30, "ha": "right"}
    else:
        axes.figure.colorbar(mesh, label=chart.value)
        column_label_style = {"rotation": 90}

    font_size = min(FONT_SIZE, HEATMAP_LABEL_POINTS / len(rows))
    column_centres = np.arange(len(columns)) + 0.5
    row_centres = np.arange(len(rows)) + 0.5
    axes.set_xticks(column_centres, map(format_label, columns), fontsize=font_size, **column_label_style)
    axes.set_yticks(row_centres, map(format_label, rows), fontsize=font_size)
    axes.set(xlabel=chart.column, ylabel=chart.row, ylim=(len(rows), 0))


def _annotate_cells(axes: Axes, cells: Floats, largest: float, number_format: str) -> None:
    for (row, column), value in np.ndenumerate(cells):
        text = format(value, number_format)
        colour = "white" if abs(value) > DARK_CELL_FRACTION * largest else "black"
        axes.text(column + 0.5, row + 0.5, text, color=colour, ha="center", va="center", fontsize=8.5)


def _plot_network(axes: Axes, chart: Network, table: Columns, series_names: list[Any]) -> None:
    """Put the nodes on a circle, anticlockwise from the top, where no name can hide another."""
    rows_by_node = dict(group_rows(table, chart.node))
    node_count = len(rows_by_node)
    degrees = 90 + 360 * (np.arange(node_count) + 0.5) / node_count
    angles = dict(zip(rows_by_node, degrees, strict=True))
    positions = {node: _on_unit_circle(angle) for node, angle in angles.items()}

    _plot_edges(axes, chart, table, positions)
    largest_log_size = math.log1p(max(table[chart.size]))
    for node, rows in rows_by_node.items():
        # Each of a node's rows repeats its size and series.
        marker_size = MAX_NODE_SIZE * math.log1p(rows[chart.size][0]) / largest_log_size
        style = series_style(series_names.index(rows[chart.by][0]))
        axes.plot(*positions[node], markersize=marker_size, **style)
        _label_node(axes, node, positions[node], angles[node])
    axes.set(xlim=NETWORK_LIMITS, ylim=NETWORK_LIMITS, aspect="equal")
    axes.set_axis_off()


def _on_unit_circle(degrees: float) -> Floats:
    radians = np.radians(degrees)
    return np.array([np.cos(radians), np.sin(radians)])


def _plot_edges(axes: Axes, chart: Network, table: Columns, positions: dict[Any, Floats]) -> None:
    """Draw each edge as a quadratic Bézier curve that bends towards the centre."""
    widest = max(width or 1 for width in table[chart.width])
    t = np.linspace(0, 1, POINTS_PER_EDGE)[:, None]
    for node, neighbour, width in zip(table[chart.node], table[chart.neighbour], table[chart.width], strict=True):
        if neighbour is None:
            continue
        start = positions[node]
        end = positions[neighbour]
        control_term = 2 * t * (1 - t) * EDGE_CONTROL_WEIGHT * (start + end)
        curve = (1 - t) ** 2 * start + control_term + t**2 * end  # (points, 2)
        line_width = MIN_EDGE_WIDTH + EDGE_WIDTH_RANGE * width / widest
        axes.plot(*curve.T, color="#555555", alpha=0.4, linewidth=line_width)


def _label_node(axes: Axes, node: Any, position: Floats, degrees: float) -> None:
    """Write a node's name along its radius, outside the circle."""
    x, y = NODE_LABEL_RADIUS * position
    alignment = "left"
    if x < 0:  # on the left half, the text would be upside down
        degrees += 180
        alignment = "right"
    axes.text(x, y, format_label(node), ha=alignment, va="center", rotation=degrees, rotation_mode="anchor")


def _series_index(name: Any, series_names: list[Any]) -> int:
    return series_names.index(name) if series_names else 0


def _number_distinct(values: list[Any]) -> dict[Any, int]:
    """Number the distinct values from 0, in order of appearance."""
    return {value: index for index, value in enumerate(dict.fromkeys(values))}


def _to_floats(values: list[Any]) -> Floats:
    """Convert a column to an array in which None is NaN, which Matplotlib leaves out."""
    return np.array(values, float)

"""Drawing a chart as SVG: the grid of panels, its size, and the legend. `plots.py` draws each panel.

A chart describes how to plot a table, which is a dict of columns. Its field `panel`, if it has one, names the column
that splits the rows into subplots, and `by` the column that splits them into series. Lengths are in inches.
"""

from __future__ import annotations

import io
import math
import threading
import warnings
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.lines import Line2D

from tastemill.figures import Chart, Columns, Heatmap, Lines, Network, Ranking
from tastemill.figures.plots import group_rows, plot_panel
from tastemill.figures.style import RC_PARAMS, format_label, series_style

FIGURE_WIDTH = 8.4
MAX_PANELS = 12
MAX_GRID_COLUMNS = 3
MAX_LEGEND_COLUMNS = 4
MAX_SMALL_HEATMAP_ROWS = 8  # two such heatmaps fit side by side

RANKING_MARGIN = 0.9
RANKING_ROW_HEIGHT = 0.23
HEATMAP_MARGIN = 2
HEATMAP_ROW_HEIGHT = 0.36
MAX_HEATMAP_HEIGHT = 8
NETWORK_HEIGHT = 7
FULL_WIDTH_PANEL_HEIGHT = 3.8
NARROW_PANEL_HEIGHT = 3

_rc_params_lock = threading.Lock()  # Matplotlib's settings are global to the process


def draw(chart: Chart, table: Columns) -> bytes:
    """Draw a table as SVG. The same chart and table always give the same bytes."""
    svg = io.BytesIO()
    with _rc_params_lock, matplotlib.rc_context(RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = _build_figure(chart, table)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _build_figure(chart: Chart, table: Columns) -> matplotlib.figure.Figure:
    panels = list(group_rows(table, by=getattr(chart, "panel", None)))[:MAX_PANELS]
    grid_columns = _count_grid_columns(chart, table, len(panels))
    grid_rows = math.ceil(len(panels) / grid_columns)
    panel_height = max(_panel_height(chart, panel_table, grid_columns) for _, panel_table in panels)
    figure = matplotlib.figure.Figure(figsize=(FIGURE_WIDTH, panel_height * grid_rows), layout="constrained")

    series_names = _series_names(chart, table)
    shares_y_axis = isinstance(chart, Lines) and chart.same_y
    for index, (title, panel_table) in enumerate(panels):
        share_y_with = figure.axes[0] if shares_y_axis and index > 0 else None
        axes = figure.add_subplot(grid_rows, grid_columns, index + 1, title=format_label(title), sharey=share_y_with)
        plot_panel(axes, chart, panel_table, series_names)
    if series_names:
        _add_legend(figure, series_names, with_lines=isinstance(chart, Lines))
    return figure


def _count_grid_columns(chart: Chart, table: Columns, panel_count: int) -> int:
    if isinstance(chart, Heatmap):
        is_small = len(set(table[chart.row])) <= MAX_SMALL_HEATMAP_ROWS
        return min(panel_count, 2) if is_small else 1
    if panel_count == 4:  # two by two leaves no gap
        return 2
    return min(panel_count, MAX_GRID_COLUMNS)


def _panel_height(chart: Chart, table: Columns, grid_columns: int) -> float:
    if isinstance(chart, Ranking):
        return RANKING_MARGIN + RANKING_ROW_HEIGHT * len(table[chart.label])
    if isinstance(chart, Heatmap):
        row_count = len(set(table[chart.row]))
        return min(HEATMAP_MARGIN + HEATMAP_ROW_HEIGHT * row_count, MAX_HEATMAP_HEIGHT)
    if isinstance(chart, Network):
        return NETWORK_HEIGHT
    return FULL_WIDTH_PANEL_HEIGHT if grid_columns == 1 else NARROW_PANEL_HEIGHT


def _series_names(chart: Chart, table: Columns) -> list[Any]:
    """List the series of the whole table, in order of appearance, so that each has one style in all panels."""
    column = getattr(chart, "by", None)
    if not column:
        return []
    return list(dict.fromkeys(table[column]))


def _add_legend(figure: matplotlib.figure.Figure, series_names: list[Any], with_lines: bool) -> None:
    handles = [Line2D([], [], **series_style(index, with_line=with_lines)) for index in range(len(series_names))]
    labels = [format_label(name) for name in series_names]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), MAX_LEGEND_COLUMNS))

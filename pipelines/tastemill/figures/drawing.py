"""The look of a figure. Colours are Okabe and Ito's, and never the only thing that tells two series apart."""

from __future__ import annotations

import io
import itertools
import math
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from tastemill.figures import Chart, Columns, Heatmap, Lines, Network, Points, Ranking

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = "os^DvPX*<"
DASHES = ["-", "--", "-.", ":"]
WIDTH = 8.4  # inches
MAX_PANELS = 12
MAX_LABEL_LENGTH = 34
STYLE: Any = {
    "svg.fonttype": "none",  # the browser then finds glyphs for any script
    "svg.hashsalt": "tastemill",
    "text.parse_math": False,
    "figure.constrained_layout.h_pad": 0.08,
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}
_drawing = threading.Lock()  # the style is one for the whole process


def draw(chart: Chart, table: Columns) -> bytes:
    """As SVG."""
    with _drawing, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        panels = list(_split(table, getattr(chart, "panel", None)))[:MAX_PANELS]
        across = min(len(panels), 2 if len(panels) == 4 else 3)
        if isinstance(chart, Heatmap):
            across = min(len(panels), 2 if len(set(table[chart.row])) <= 8 else 1)
        down = math.ceil(len(panels) / across)
        height = max(_height(chart, part, across) for _, part in panels)
        canvas = Canvas(figsize=(WIDTH, height * down), layout="constrained")
        series = list(dict.fromkeys(table.get(getattr(chart, "by", None) or "", [])))
        for number, (title, part) in enumerate(panels):
            shared = canvas.axes[0] if number and getattr(chart, "same_y", False) else None
            axes = canvas.add_subplot(down, across, number + 1, title=_short(title), sharey=shared)
            DRAWERS[type(chart)](axes, chart, part, series)
        if series:
            handles = [Line2D([], [], **_look(n, isinstance(chart, Lines))) for n in range(len(series))]
            canvas.legend(handles, map(_short, series), loc="outside lower center", ncols=min(len(series), 4))
        canvas.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _lines(axes: Axes, chart: Lines, table: Columns, series: list[Any]) -> None:
    for name, line in _split(table, chart.by):
        look, x = _look(series.index(name) if series else 0), line[chart.x]
        axes.plot(x, _numbers(line[chart.y]), markersize=4, markevery=len(x) // 25 + 1, **look)
        if "low" in line:
            axes.fill_between(x, _numbers(line["low"]), _numbers(line["high"]), color=look["color"], alpha=0.13, lw=0)
    if chart.diagonal:
        axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, zorder=0)
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_locator=NullLocator())
        if max(table[chart.x]) < 100 * min(table[chart.x]):  # too few powers of ten to go by
            axes.set_xticks(sorted(set(table[chart.x]))[:: len(set(table[chart.x])) // 6 + 1])
    elif all(isinstance(x, int) for x in table[chart.x]):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif isinstance(table[chart.x][0], str):
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.set(xlabel=chart.x, ylabel=chart.y)
    axes.grid()


def _points(axes: Axes, chart: Points, table: Columns, series: list[Any]) -> None:
    for name, points in _split(table, chart.by):
        look = _look(series.index(name) if series else 0, joined=False)
        axes.plot(points[chart.x], points[chart.y], markersize=3, alpha=0.5, markeredgewidth=0, **look)
    axes.set(xlabel=chart.x, ylabel=chart.y)


def _ranking(axes: Axes, chart: Ranking, table: Columns, _: list[Any]) -> None:
    values, places = _numbers(table[chart.value]), np.arange(len(table[chart.value]))
    if "low" in table:
        axes.hlines(places, _numbers(table["low"]), _numbers(table["high"]), color=COLOURS[0])
        axes.plot(values, places, "o", color=COLOURS[0], markersize=5)
    else:
        axes.barh(places, values, height=0.7, color=COLOURS[0])
    if chart.reference is not None:
        axes.axvline(chart.reference, color="grey", linewidth=0.8)
    axes.set_yticks(places, map(_short, table[chart.label]))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.set(xlabel=chart.value, ylim=(len(places) - 0.4, -0.6))
    axes.grid(axis="x")


def _heatmap(axes: Axes, chart: Heatmap, table: Columns, _: list[Any]) -> None:
    rows, across = ({name: n for n, name in enumerate(dict.fromkeys(table[key]))} for key in (chart.row, chart.column))
    cells = np.full((len(rows), len(across)), np.nan)
    places = [rows[name] for name in table[chart.row]], [across[name] for name in table[chart.column]]
    cells[places] = _numbers(table[chart.value])
    signed, most = isinstance(table[chart.value][0], float), np.abs(np.nan_to_num(cells)).max()
    mesh = axes.pcolormesh(cells, cmap="RdBu_r" if signed else "Blues", vmin=-most * signed, vmax=most)
    if len(rows) <= 14:
        for (row, column), value in np.ndenumerate(cells):
            text = f"{value:.2f}" if signed else f"{value:,.0f}"
            colour = "white" if abs(value) > 0.6 * most else "black"
            axes.text(column + 0.5, row + 0.5, text, color=colour, ha="center", va="center", fontsize=8.5)
    else:
        axes.figure.colorbar(mesh, label=chart.value)
    size = min(9.5, 330 / len(rows))
    slant: Any = {"rotation": 30, "ha": "right"} if len(rows) <= 14 else {"rotation": 90}
    axes.set_xticks(np.arange(len(across)) + 0.5, map(_short, across), fontsize=size, **slant)
    axes.set_yticks(np.arange(len(rows)) + 0.5, map(_short, rows), fontsize=size)
    axes.set(xlabel=chart.column, ylabel=chart.row, ylim=(len(rows), 0))


def _network(axes: Axes, chart: Network, table: Columns, series: list[Any]) -> None:
    """On a circle, where no name can hide another."""
    nodes = {name: (part[chart.size][0], part[chart.by][0]) for name, part in _split(table, chart.node)}
    angles = dict(zip(nodes, 90 + 360 * (np.arange(len(nodes)) + 0.5) / len(nodes), strict=True))
    place = {name: np.array([np.cos(np.radians(turn)), np.sin(np.radians(turn))]) for name, turn in angles.items()}
    widest, largest = max(width or 1 for width in table[chart.width]), math.log1p(max(table[chart.size]))
    along = np.linspace(0, 1, 12)[:, None]
    for one, other, width in zip(table[chart.node], table[chart.neighbour], table[chart.width], strict=True):
        if other is not None:
            bend = 2 * along * (1 - along) * 0.2 * (place[one] + place[other])
            curve = (1 - along) ** 2 * place[one] + bend + along**2 * place[other]
            axes.plot(*curve.T, color="#555555", alpha=0.4, linewidth=0.2 + 4 * width / widest)
    for name, (size, group) in nodes.items():
        look, left = _look(series.index(group)), place[name][0] < 0
        axes.plot(*place[name], markersize=15 * math.log1p(size) / largest, **look)
        turned: Any = {"rotation": angles[name] + 180 * left, "rotation_mode": "anchor"}
        x, y = 1.08 * place[name]
        axes.text(x, y, _short(name), ha="right" if left else "left", va="center", **turned)
    axes.set(xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), aspect="equal")
    axes.set_axis_off()


DRAWERS: dict[type, Callable[..., None]] = {
    Lines: _lines,
    Points: _points,
    Ranking: _ranking,
    Heatmap: _heatmap,
    Network: _network,
}


def _height(chart: Chart, table: Columns, across: int) -> float:
    if isinstance(chart, Ranking):
        return 0.9 + 0.23 * len(table[chart.label])
    if isinstance(chart, Heatmap):
        return min(2 + 0.36 * len(set(table[chart.row])), 8)
    return 7 if isinstance(chart, Network) else 3.8 if across == 1 else 3


def _split(table: Columns, by: str | None) -> Iterator[tuple[Any, Columns]]:
    for name in dict.fromkeys(table[by]) if by else [""]:
        kept = [value == name for value in table[by]] if by else itertools.repeat(True)
        yield name, {key: list(itertools.compress(column, kept)) for key, column in table.items()}


def _look(number: int, joined: bool = True) -> dict[str, Any]:
    cycles = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES if joined else [""]}
    return {name: values[number % len(values)] for name, values in cycles.items()}


def _numbers(values: list[Any]) -> Any:
    return np.array(values, float)


def _short(label: Any) -> str:
    """Control characters would make the SVG unreadable."""
    text = "".join(filter(str.isprintable, str(label)))
    return text if len(text) <= MAX_LABEL_LENGTH else textwrap.wrap(text, MAX_LABEL_LENGTH - 1)[0] + "…"

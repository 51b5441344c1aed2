"""The look that all figures share: Matplotlib's settings, the style of each series, and the length of labels.

The colours are Okabe and Ito's, which colour-blind readers can tell apart. Series also differ in marker and dash, so
colour is never the only difference.
"""

from __future__ import annotations

import textwrap
from typing import Any

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*", "<"]
DASHES = ["-", "--", "-.", ":"]
FONT_SIZE = 9.5  # points
MAX_LABEL_LENGTH = 34

RC_PARAMS: Any = {
    "svg.fonttype": "none",  # text stays text, so the browser finds glyphs for any script
    "svg.hashsalt": "tastemill",  # the same figure gives the same bytes
    "text.parse_math": False,  # a `$` in a label is no formula
    "figure.constrained_layout.h_pad": 0.08,
    "font.size": FONT_SIZE,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


def series_style(index: int, with_line: bool = True) -> dict[str, Any]:
    """Return the arguments of `Axes.plot` for the series at this position in the legend."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)] if with_line else "",
    }


def format_label(value: Any) -> str:
    """Return a value as a short label, without control characters, which would make the SVG unreadable."""
    text = "".join(filter(str.isprintable, str(value)))
    if len(text) <= MAX_LABEL_LENGTH:
        return text
    first_line = textwrap.wrap(text, MAX_LABEL_LENGTH - 1)[0]
    return first_line + "…"

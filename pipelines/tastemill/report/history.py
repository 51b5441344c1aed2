"""The section "Across runs", which a job's page adds to the report of its latest run.

It charts the metric of the *headline*, the main score of that run.
"""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from tastemill.figures import Figure, Lines, to_columns
from tastemill.learn.scores import Score
from tastemill.report.contents import display_name
from tastemill.report.page import render

PLACEHOLDER = "<!-- history -->"  # in report.html
MAX_RUNS = 60


class PastRun(NamedTuple):
    """A finished run of the job."""

    id: str
    finished: datetime
    scores: list[Score]


def with_history(page: str, runs: list[PastRun], headline: Score) -> str:
    """Add a chart of the headline metric over the job's runs, given oldest first. A single run gets none."""
    from tastemill.figures.drawing import draw

    if len(runs) < 2:
        return page
    rows = []
    numbered_runs = list(enumerate(runs, start=1))
    for number, run in numbered_runs[-MAX_RUNS:]:
        finished = f"{run.finished:%Y-%m-%d %H:%M}"
        for score in run.scores:
            if (score.metric, score.subset) == (headline.metric, headline.subset):
                rows.append((number, run.id, finished, score.model, score.value, score.low, score.high))

    chart = Lines("run of this job", display_name(headline.metric), "model")
    table = to_columns([chart.x, "id", "finished", "model", chart.y, "low", "high"], rows)
    caption = "Given two ids, the command 'tastemill runs' says what differs."
    figure = Figure("history", "Across runs", caption, table, chart)
    return page.replace(PLACEHOLDER, render("history.html", figure=figure, svg=draw(chart, table)), 1)

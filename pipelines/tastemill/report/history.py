"""The page of the run that a job last came to, at a path that stays, with its scores across runs."""

from __future__ import annotations

from tastemill.figures import Figure, Lines, to_columns
from tastemill.lake import publish
from tastemill.lake.storage_path import StoragePath
from tastemill.report import REPORTS, page_of
from tastemill.report.findings import spoken
from tastemill.report.page import render
from tastemill.runs.current import file_stem
from tastemill.runs.record import records

PLACE = "<!-- history -->"
MAX_RUNS = 60


def latest_path(job: str) -> str:
    return f"{REPORTS}/jobs/{file_stem(job)}.html"


def update_latest(lake: StoragePath, run: str) -> None:
    from tastemill.figures.drawing import draw

    finished, report = records(lake), page_of(lake, run)
    subject, lead, page = finished[run].spec, finished[run].headline, report.fs.cat_file(report.path).decode()
    runs = [(id, r) for id, r in finished.items() if (r.spec.job, r.spec.study) == (subject.job, subject.study)]
    rows = [
        (number, id, f"{earlier.finished:%Y-%m-%d %H:%M}", score.model, score.value, score.low, score.high)
        for number, (id, earlier) in list(enumerate(reversed(runs), 1))[-MAX_RUNS:]
        for score in earlier.scores
        if (score.metric, score.subset) == (lead.metric, lead.subset)
    ]
    if len(runs) > 1:
        chart = Lines("run of this job", spoken(lead.metric), "model")
        table = to_columns([chart.x, "id", "finished", "model", chart.y, "low", "high"], rows)
        figure = Figure(
            "history", "Across runs", "Given two ids, the command 'tastemill runs' says what differs.", table, chart
        )
        page = page.replace(PLACE, render("history.html", figure=figure, svg=draw(chart, table)), 1)
    publish.replace(lake, latest_path(subject.job), page.encode())

"""A run's HTML page, with each figure and its table as files beside it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import FOLDER
from tastemill.figures import Figure
from tastemill.lake.publish import Draft
from tastemill.lake.saving import FORMATS
from tastemill.lake.sources import load_source
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath
from tastemill.learn.experiment import ModelSteps
from tastemill.learn.scores import Evaluation
from tastemill.learn.study import Figures
from tastemill.report.anonymity import Anonymiser
from tastemill.report.findings import finding, scores_figures
from tastemill.report.page import render_page
from tastemill.runs.record import RECORD, Record, run_folder

PAGE = "report.html"
REPORTS = "_reports"


@dataclass(frozen=True)
class Provenance:
    run: str
    lake: StoragePath = field(compare=False)
    steps: list[str] = field(compare=False)  # the paths of all that the run was made of


def page_of(lake: StoragePath, run: str) -> StoragePath:
    return lake / REPORTS / f"run={run}" / PAGE


def report_step(
    provenance: Provenance,
    question: str,
    learnings: Sequence[ModelSteps] = (),
    baseline: ModelSteps | None = None,
    figures: Sequence[Figures] = (),
) -> Step[Any]:
    """Without the steps of its study, the page has what the run's record holds."""
    scored = [learning.scored for learning in learnings]
    arguments = provenance, question, scored, baseline and baseline.scored, list(figures)
    return step(
        "write_report", write_report, *arguments, stored_as=FOLDER, path_template=f"{REPORTS}/run={provenance.run}"
    )


def write_report(
    draft: Draft,
    provenance: Provenance,
    question: str,
    scored: Sequence[Evaluation],
    baseline: Evaluation | None,
    of_study: Sequence[list[Figure]],
) -> None:
    from tastemill.figures.drawing import draw

    lake, hidden = provenance.lake, Anonymiser()
    record: Record = RECORD.load(run_folder(lake, provenance.run))
    scored = list(scored)  # each is loaded whenever it is asked for
    figures = [*scores_figures(record, scored, baseline), *(figure for some in of_study for figure in some)]
    shown = []
    for figure in (hidden.figure(figure) for figure in figures if any(figure.table.values())):
        draft.write(f"figures/{figure.name}.csv", b"".join(FORMATS[".csv"]([pa.table(figure.table)])))
        if svg := draw(figure.chart, figure.table) if figure.chart else None:
            draft.write(f"figures/{figure.name}.svg", svg)
        shown.append((figure, svg))
    sources = [
        (name, load_source(folder))
        for name, used in record.spec.inputs.items()
        for key in used.sources
        if (folder := lake / used.table / f"source={key}").is_published()
    ]
    paths = [*provenance.steps, *(f"{source.table}/source={source.key}" for _, source in sources)]
    sentence = finding(record, scored, baseline)
    page = render_page(
        provenance.run, record, question, sentence, baseline, shown, sources, _timings(lake, paths), hidden
    )
    draft.write(PAGE, page.encode())


def _timings(lake: StoragePath, paths: list[str]) -> list[tuple[str, int, float]]:
    """Each kind of step, how many there were, and the seconds that they took when they were first run."""
    receipts = [(lake / path).read_json(RECEIPT, Receipt) for path in paths if (lake / path).is_published()]
    counts = Counter(receipt.step for receipt in receipts)
    timings = [(name, n, sum(r.seconds for r in receipts if r.step == name)) for name, n in counts.items()]
    return sorted(timings, key=lambda timing: -timing[2])

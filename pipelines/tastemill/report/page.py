"""The page itself. It holds no script, and loads nothing."""

from __future__ import annotations

import base64
from typing import Any

import msgspec

from tastemill.figures import Figure
from tastemill.lake.sources import Source
from tastemill.learn.scores import Evaluation
from tastemill.report.anonymity import Anonymiser
from tastemill.report.findings import spoken, with_baseline
from tastemill.runs.record import Record, score_tables

Shown = tuple[Figure, bytes | None]


def render_page(
    run: str,
    record: Record,
    question: str,
    finding: str,
    baseline: Evaluation | None,
    figures: list[Shown],
    sources: list[tuple[str, Source]],
    timings: list[tuple[str, int, float]],
    hidden: Anonymiser,
) -> str:
    subject = record.spec
    job = {"study": subject.study, "name": subject.job, "inputs": msgspec.to_builtins(subject.requests)}
    job = hidden.values(_without_nulls(job | {"options": subject.options}))
    return render(
        "report.html",
        run=run,
        record=record,
        question=question,
        finding=finding,
        baseline=baseline.scores[0].model if baseline and baseline.scores else None,
        scores=hidden.values(score_tables(with_baseline(record, baseline))),
        figures=figures,
        notes=hidden.values(record.notes),
        counts=hidden.values([(spoken(count.metric), count.subset, count.value) for count in record.counts]),
        job=msgspec.toml.encode(job).decode(),
        sources=[(name, hidden.values(source.metadata.file), source.metadata) for name, source in sources],
        timings=timings,
    )


def render(template: str, **values: Any) -> str:
    import jinja2

    loader = jinja2.PackageLoader(__package__, ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.globals["zip"] = zip
    pages.filters |= {"base64": lambda content: base64.b64encode(content).decode(), "cell": _cell}
    return pages.get_template(template).render(values)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _without_nulls(value: Any) -> Any:
    """TOML has none."""
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}

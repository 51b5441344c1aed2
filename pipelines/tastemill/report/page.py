"""Writing a report: one HTML page that holds no script and loads nothing, and its figures as SVG and CSV files."""

from __future__ import annotations

import base64
from typing import Any

import msgspec
import pyarrow as pa

from tastemill.figures import Figure
from tastemill.lake import layout
from tastemill.lake.publish import Draft
from tastemill.lake.saving import FORMATS
from tastemill.learn.scores import score_tables
from tastemill.report.anonymity import Anonymiser
from tastemill.report.contents import ReportContents, display_name
from tastemill.report.findings import finding, score_figures


def write_report(draft: Draft, contents: ReportContents) -> None:
    """Write the page and its figures into `draft`, the report's staging folder, with users' names hidden."""
    anonymiser = Anonymiser()
    figures_with_svg = []
    for figure in [*score_figures(contents), *contents.study_figures]:
        has_rows = any(figure.table.values())
        if has_rows:
            figure = anonymiser.figure(figure)
            figures_with_svg.append((figure, _write_figure(draft, figure)))

    job = anonymiser.values(_without_nulls(contents.job))
    counts = [(display_name(count.metric), count.subset, count.value) for count in contents.counts]
    baseline = contents.baseline
    page = render(
        "report.html",
        contents=contents,
        finding=finding(contents),
        baseline=baseline.scores[0].model if baseline and baseline.scores else None,
        scores=anonymiser.values(score_tables(contents.scores_with_baseline)),
        figures=figures_with_svg,
        notes=anonymiser.values(contents.notes),
        counts=anonymiser.values(counts),
        job=msgspec.toml.encode(job).decode(),
        sources=[(name, anonymiser.values(metadata.file), metadata) for name, metadata in contents.sources],
    )
    draft.write(layout.REPORT_FILE, page.encode())


def render(template: str, **values: Any) -> str:
    """Fill in one of this package's Jinja templates. All values are escaped."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals["zip"] = zip
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["cell"] = _format_cell
    return environment.get_template(template).render(values)


def _write_figure(draft: Draft, figure: Figure) -> bytes | None:
    """Write a figure's table as CSV, and its chart as SVG. Return the SVG, or None if it has no chart."""
    from tastemill.figures.drawing import draw

    encode_csv = FORMATS[".csv"]
    draft.write(f"figures/{figure.name}.csv", b"".join(encode_csv([pa.table(figure.table)])))
    if not figure.chart:
        return None
    svg = draw(figure.chart, figure.table)
    draft.write(f"figures/{figure.name}.svg", svg)
    return svg


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)


def _without_nulls(value: Any) -> Any:
    """Drop the keys whose value is None, since TOML cannot write that."""
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}

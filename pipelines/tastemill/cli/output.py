"""Results on stdout, as text or JSON."""

from __future__ import annotations

import itertools
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tastemill.errors import format_list

if TYPE_CHECKING:
    from tastemill.admin.clean import CleanResult
    from tastemill.admin.export import ExportResult
    from tastemill.admin.status import SourceStatus, TableStatus
    from tastemill.admin.verify import VerifyResult
    from tastemill.api import IngestResult, Run, SavedPredictions
    from tastemill.runs.comparison import Difference
    from tastemill.runs.execute import Work
    from tastemill.runs.listing import ListedRun


def show_run(run: Run, as_json: bool, briefly: bool = False) -> None:
    if as_json:
        return _print_json(_run_json(run))
    if briefly:
        return print(f"Run {run.id} of {run.record.spec.job}: nothing new")
    from tastemill.learn.scores import score_tables

    record = run.record
    print(f"Run {run.id} of {record.spec.job}{'' if run.work else ': nothing new'}\n")
    counts: dict[str, list[str]] = {}
    for count in record.counts:
        if count.subset.partition(" ")[0] in record.spec.parts:
            continue
        subset = "" if count.subset == "all" else f" {count.subset}"
        counts.setdefault(count.metric.replace("_", " "), []).append(f"{count.value:,}{subset}")
    _print_table([[metric, ", ".join(values)] for metric, values in counts.items()])
    print()
    tables = score_tables(record.scores)
    rows = tables.pop(record.headline.subset)
    _print_table(rows)
    if tables:
        print(f"\nAlso scored: {format_list(tables)}.", end="")
    print("\nMeans over the folds, with 95% intervals.", *record.notes, sep="\n")
    print(f"Metrics: {run.lake.url}/metrics/run={run.id}")
    if run.report:
        print(f"Report: {run.report}\nThe job's latest: {run.latest_report}")


def show_detached(id: str, as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "detached", "run": id})
    print(id)


def show_runs(runs: list[ListedRun], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", "runs": runs})
    rows = [["run", "job", "study", "status", "time (UTC)", ""]]
    for run in runs:
        score = f"{run.score.model} {run.score.metric} {run.score.value:.4f}" if run.score else ""
        outcome = run.cause.partition("\n")[0] or score + f", as run {run.run}" * bool(run.run)
        rows.append([run.id, run.job, run.study, run.status, f"{run.time:%Y-%m-%d %H:%M}", outcome])
        rows += [[""] * 5 + [notice] for notice in run.notices]
    _print_table(rows)


def show_verified(verified: VerifyResult, as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "failed" if verified.damage else "done", **msgspec.to_builtins(verified)})
    for (folder, remedy), damage in itertools.groupby(verified.damage, lambda one: (one.folder, one.remedy)):
        print(*(f"{folder}: {one.problem}" for one in damage), f"  {remedy}", sep="\n")
    for note in verified.notes:
        print(note)
    found = f"{len(verified.damage):,} faults" if verified.damage else "no damage"
    print(
        f"Checked {verified.files:,} files ({verified.bytes / 1e6:,.1f} MB) in {verified.folders:,} folders: {found}."
    )


def show_cleaned(cleaned: CleanResult, dry_run: bool, as_json: bool) -> None:
    if as_json:
        status = "unchanged" if not cleaned.removed else "planned" if dry_run else "done"
        return _print_json({"status": status, **msgspec.to_builtins(cleaned)})
    _print_table([[gone.path, f"{gone.bytes / 1e6:,.1f} MB", gone.why] for gone in cleaned.removed])
    total = f"{len(cleaned.removed):,} items, {sum(gone.bytes for gone in cleaned.removed) / 1e6:,.1f} MB."
    print(*cleaned.notes, f"{'Would remove' if dry_run else 'Removed'} {total}", sep="\n")


def show_differences(ids: list[str], differences: list[Difference], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", "runs": ids, "differences": differences})
    if not differences:
        return print("Nothing differs.")
    _print_table([["", "", *ids], *([row.kind, row.name, *map(_spelled, row.values)] for row in differences)])


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return format_list(map(str, value), limit=4)
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def show_report(page: str, as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", "report": page})
    print(page)


def show_demo(runs: dict[Path, Run], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", "generated": True, "runs": [_run_json(run) for run in runs.values()]})
    for job, run in runs.items():
        show_run(run, as_json)
        print(f"Job: {job}\n")


def show_plan(work: list[Work], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "planned" if work else "unchanged", "steps": work})
    if not work:
        return print("Nothing to do: the lake holds this run.")
    alike = Counter((f"{item.step} {item.label}".strip(), item.why) for item in work)
    _print_table(
        [["would run", "because"], *([f"{name} (x{n})" if n > 1 else name, why] for (name, why), n in alike.items())]
    )


def show_ingest(sources: list[IngestResult], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done" if any(s.new for s in sources) else "unchanged", "sources": sources})
    rows = [
        [s.file, s.table, f"{s.rows:,}", f"{s.repeats:,}", f"{s.rejects:,}", "stored" if s.new else "already there"]
        for s in sources
    ]
    _print_table([["file", "table", "rows", "repeats", "rejects", ""], *rows])


def show_saved(saved: SavedPredictions, as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", **msgspec.to_builtins(saved)})
    source = f"{saved.model} of run {saved.run}{', trained on generated data' if saved.generated else ''}"
    print(f"Wrote {saved.rows:,} predictions by {source}, to {saved.file}")
    for count in saved.counts:
        if count.value:
            print(f"{count.metric.replace('_', ' ')}: {count.value:,}")


def show_export(exported: ExportResult, as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", **msgspec.to_builtins(exported)})
    print(f"Wrote {exported.rows:,} rows to {format_list(exported.files, limit=3)}", *exported.notes, sep="\n")


def show_status(tables: list[TableStatus], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", "tables": tables})
    rows = [["table, source", "rows", "months", "size", "rejects", ""]]
    for table in tables:
        rows.append([table.table, *_measures(table), "" if table.holds == table.table else table.holds])
        rows += [[f"  {s.source}", *_measures(s), s.file + " (generated)" * s.generated] for s in table.sources]
    _print_table(rows)
    for table in tables:
        for overlap in table.overlaps:
            found = "overlap, and lack ids" if overlap.shared is None else f"overlap in {overlap.shared:,} comments"
            print(f"In {table.table}, {' and '.join(overlap.sources)} {found}.")


def _measures(held: TableStatus | SourceStatus) -> list[str]:
    months = f"{held.months[0]} to {held.months[-1]} ({len(held.months)})" if held.months[1:] else "".join(held.months)
    return [f"{held.rows:,}", months, f"{held.bytes / 1e6:,.1f} MB", f"{held.rejects:,}"]


def show_files(paths: list[Path], as_json: bool) -> None:
    if as_json:
        return _print_json({"status": "done", "generated": True, "files": list(map(str, paths))})
    print(*paths, sep="\n")


def _run_json(run: Run) -> dict[str, Any]:
    record = run.record
    return {
        "status": "done" if run.work else "unchanged",
        "run": run.id,
        "job": record.spec.job,
        "study": record.spec.study,
        "lake": run.lake.url,
        "report": run.report,
        "latest_report": run.latest_report,
        "notices": run.notices,
        "inputs": record.spec.inputs,
        "generated": record.spec.generated,
        "steps": run.work,
        "counts": record.counts,
        "scores": record.scores,
        "notes": record.notes,
    }


def _print_json(result: dict[str, Any]) -> None:
    print(msgspec.json.encode(result).decode())


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())

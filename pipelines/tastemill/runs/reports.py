"""Finding a run's report, or writing one for a run that has none."""

from __future__ import annotations

from pathlib import Path

from tastemill.cluster import ClusterOptions
from tastemill.engine.builder import Builder
from tastemill.errors import TastemillError
from tastemill.lake.storage_path import StoragePath
from tastemill.report import Provenance, page_of, report_step
from tastemill.runs.job import Job
from tastemill.runs.listing import finished_id
from tastemill.runs.plan import replan
from tastemill.runs.record import records
from tastemill.studies import study_named


def find_report(run: str | None, builder: Builder) -> StoragePath:
    """By default of the newest run."""
    lake = builder.lake
    id = run and finished_id(run, lake)
    if not (finished := records(lake)):
        raise TastemillError(f"The lake {lake.url} has no finished run. Run a job first, or name its lake with --lake.")
    id = id or next(iter(finished))
    subject = finished[id].spec
    study = study_named(subject.study)
    goal = report_step(Provenance(id, lake, []), study.question if study else subject.job)
    if study and not (lake / goal.path).is_published():
        job = Job(subject.job, subject.study, study, {}, study.options(), {}, lake, ClusterOptions(), Path.cwd())
        # Figures of other steps than those that the run had would contradict its scores.
        if (plan := replan(job, finished[id])).record.key == id:
            goal = plan.report
    builder.build([goal]).raise_if_failed()
    return page_of(lake, id)

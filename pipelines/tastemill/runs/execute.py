"""Carrying out a job. It is planned twice: the ingest, and then the study from what the sources hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from tastemill.cluster import Cluster
from tastemill.engine.builder import Builder
from tastemill.engine.scheduler import BuildResult, missing_steps
from tastemill.engine.step import Step
from tastemill.errors import InputError, TastemillError
from tastemill.ingest.notes import overlap_notes, unmatched_notes
from tastemill.ingest.plan import IngestPlan, plan_ingest
from tastemill.lake.publish import check_format, ignore_if_read_only
from tastemill.lake.sources import load_source
from tastemill.learn.study import Inputs
from tastemill.report.history import latest_path, update_latest
from tastemill.runs.current import Current, current, set_current
from tastemill.runs.job import Job
from tastemill.runs.plan import StudyPlan, plan_study
from tastemill.runs.record import RECORD, run_folder


class Work(msgspec.Struct, frozen=True):
    """A step that was run or would be."""

    step: str
    label: str
    why: str


@dataclass(frozen=True)
class Execution:
    plan: StudyPlan
    work: list[Work]
    notices: list[str]  # about this round, and no part of the run


def execute(job: Job, builder: Builder) -> Execution:
    plans = _plan_inputs(job, builder.cluster, dry_run=False)
    notices = [
        f"{file} is still being written, and is left for the next run." for p in plans.values() for file in p.growing
    ]
    notices += _gone(job, plans)
    builder.attempt.notices = notices
    for notice in notices:
        builder.progress.say(notice)
    done = ingest(list(plans.values()), builder).raise_if_failed()
    plan = plan_study(job, _sources(plans))
    for name, part in plan.experiment.parts.items():
        try:
            done += builder.build([part.folded]).raise_if_failed()
        except InputError as error:
            raise InputError(f"In {name}: {error}\nOr leave it out, with `since` or `until`.") from None
    for goals in _stages(plan):
        done += builder.build(goals).raise_if_failed()
    builder.attempt.run = plan.record.key
    _make_current(job, plan.record.key)
    return Execution(plan, _explain(done), notices)


def ingest(plans: list[IngestPlan], builder: Builder) -> BuildResult:
    outcome = builder.build(step for plan in plans for step in plan.steps)
    notes = [note for plan in plans for note in unmatched_notes(plan)] if outcome.done and not outcome.failed else []
    for table in dict.fromkeys(plan.table for plan in plans):
        notes += overlap_notes(builder.lake, table, new={step.key for step in outcome.done})
    for note in notes:
        builder.progress.say(note)
    return outcome


def rehearse(job: Job, cluster: Cluster) -> list[Work]:
    """What `execute` would do. Writes nothing."""
    plans = _plan_inputs(job, cluster, dry_run=True)
    if new := missing_steps([step for plan in plans.values() for step in plan.steps], job.lake):
        models = ", ".join(model.name for model in job.models)
        return [*_explain(new), Work("study", f"{job.study_name}: {models}", "it is planned from the new sources")]
    plan = plan_study(job, _sources(plans))
    return _explain(missing_steps([goal for goals in _stages(plan) for goal in goals], job.lake))


def plan_as_ingested(job: Job, cluster: Cluster) -> StudyPlan | None:
    """None if the job's files are gone, out of reach, or not all in the lake."""
    try:
        plans = _plan_inputs(job, cluster, dry_run=True)
    except TastemillError:
        return None
    if missing_steps([step for plan in plans.values() for step in plan.steps], job.lake):
        return None
    return plan_study(job, _sources(plans))


def _make_current(job: Job, run: str) -> None:
    lake, before = job.lake, current(job.lake, job.name)
    now = Current(run, run if job.report else before.reported)
    with ignore_if_read_only():
        if job.report and (before.reported != run or not lake.has(latest_path(job.name))):
            update_latest(lake, run)
        if now != before:
            set_current(lake, job.name, now)


def _gone(job: Job, plans: dict[str, IngestPlan]) -> Iterator[str]:
    """The files of the job's last run that its patterns no longer find, under any name."""
    run = run_folder(job.lake, current(job.lake, job.name).run)
    last = RECORD.load(run).spec if run.is_published() else None
    for name, plan in plans.items():
        if last and last.requests.get(name) == job.requests[name] and not plan.request.table:
            found = {*plan.growing, *(step.label for step in plan.steps)}
            for key in sorted({*last.inputs[name].sources} - {step.key for step in plan.steps}):
                source = job.lake / last.inputs[name].table / f"source={key}"
                if source.is_published() and (file := load_source(source).metadata.file) not in found:
                    yield f"{file} was in the last run and is gone, so this one lacks it. `table` would keep it."


def _stages(plan: StudyPlan) -> list[list[Step[Any]]]:
    """A run that has a record is finished, with its models stored. The report is made from that record."""
    return [plan.learned, [plan.record], *([[plan.report]] if plan.job.report else [])]


def _plan_inputs(job: Job, cluster: Cluster, dry_run: bool) -> dict[str, IngestPlan]:
    check_format(job.lake)
    return {
        name: plan_ingest(job.study.inputs[name], request, job.lake, job.base, cluster, dry_run, patient=True)
        for name, request in job.inputs.items()
    }


def _sources(plans: dict[str, IngestPlan]) -> Inputs:
    return {name: plan.studied() for name, plan in plans.items()}


def _explain(steps: list[Step[Any]]) -> list[Work]:
    paths = {step.path for step in steps}

    def why(step: Step[Any]) -> str:
        if new := dict.fromkeys(need.name for need in step.dependencies if need.path in paths):
            return f"it follows from a new {' and '.join(new)}"
        return "the lake lacks this file's contents" if step.size else "the lake lacks it for these inputs and options"

    return [Work(step.name, step.label, why(step)) for step in steps]

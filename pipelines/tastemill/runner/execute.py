"""Carrying out a job. It is planned twice: the ingest, and then the study from what the sources hold."""

from __future__ import annotations

from typing import Any

import msgspec

from tastemill.cluster import Cluster
from tastemill.errors import InputError
from tastemill.ingest.notes import overlap_notes, unmatched_notes
from tastemill.ingest.plan import IngestPlan, plan_ingest
from tastemill.lake.publish import check_format
from tastemill.learn.study import Inputs
from tastemill.runner.job import Job
from tastemill.runner.plan import StudyPlan, plan_study
from tastemill.steps.build import Outcome, build, missing
from tastemill.steps.progress import Progress
from tastemill.steps.step import Step


class Work(msgspec.Struct, frozen=True):
    """A step that was run or would be."""

    step: str
    label: str
    why: str


def execute(job: Job, cluster: Cluster, progress: Progress) -> tuple[StudyPlan, list[Work]]:
    plans = _plan_inputs(job, dry_run=False)
    done = ingest(list(plans.values()), cluster, progress).checked()
    plan = plan_study(job, _sources(plans))
    for name, part in plan.experiment.parts.items():
        try:
            done += build([part.folded], job.lake, cluster, progress).checked()
        except InputError as error:
            raise InputError(f"In {name}: {error}\nOr leave it out, with `since` or `until`.") from None
    for goals in _stages(plan):
        done += build(goals, job.lake, cluster, progress).checked()
    return plan, _explain(done)


def ingest(plans: list[IngestPlan], cluster: Cluster, progress: Progress) -> Outcome:
    lake = plans[0].lake
    outcome = build([step for plan in plans for step in plan.steps], lake, cluster, progress)
    notes = [note for plan in plans for note in unmatched_notes(plan)] if outcome.done and not outcome.failed else []
    for table in dict.fromkeys(plan.table for plan in plans):
        notes += overlap_notes(lake, table, new={step.key for step in outcome.done})
    for note in notes:
        progress.say(note)
    return outcome


def rehearse(job: Job) -> list[Work]:
    """What `execute` would do. Writes nothing."""
    plans = _plan_inputs(job, dry_run=True)
    if new := missing([step for plan in plans.values() for step in plan.steps], job.lake):
        models = ", ".join(model.name for model in job.models)
        return [*_explain(new), Work("study", f"{job.study_name}: {models}", "it is planned from the new sources")]
    plan = plan_study(job, _sources(plans))
    return _explain(missing([goal for goals in _stages(plan) for goal in goals], job.lake))


def plan_as_ingested(job: Job) -> StudyPlan | None:
    """None if the job's files are gone, or not all in the lake."""
    try:
        plans = _plan_inputs(job, dry_run=True)
    except InputError:
        return None
    if missing([step for plan in plans.values() for step in plan.steps], job.lake):
        return None
    return plan_study(job, _sources(plans))


def _stages(plan: StudyPlan) -> list[list[Step[Any]]]:
    """A run that has a record is finished, with its models stored. The report is made from that record."""
    return [plan.learned, [plan.record], *([[plan.report]] if plan.job.report else [])]


def _plan_inputs(job: Job, dry_run: bool) -> dict[str, IngestPlan]:
    check_format(job.lake)
    return {
        name: plan_ingest(job.study.inputs[name], request, job.lake, job.base, dry_run)
        for name, request in job.inputs.items()
    }


def _sources(plans: dict[str, IngestPlan]) -> Inputs:
    return {name: plan.studied() for name, plan in plans.items()}


def _explain(steps: list[Step[Any]]) -> list[Work]:
    paths = {step.path for step in steps}

    def why(step: Step[Any]) -> str:
        if new := dict.fromkeys(need.name for need in step.needs if need.path in paths):
            return f"it follows from a new {' and '.join(new)}"
        return "the lake lacks this file's contents" if step.size else "the lake lacks it for these inputs and options"

    return [Work(step.name, step.label, why(step)) for step in steps]

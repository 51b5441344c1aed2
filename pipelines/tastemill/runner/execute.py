"""Carrying out a job. It is planned twice: the ingest, and then the study from what the sources hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import msgspec

from tastemill.cluster import Cluster
from tastemill.ingest.plan import IngestPlan, overlap_notes, plan_ingest
from tastemill.lake.publish import check_format
from tastemill.learn.evaluation import cross_validate, fold
from tastemill.learn.folds import Folded
from tastemill.runner.job import Job
from tastemill.runs.record import Record, Subject, record_step
from tastemill.steps.build import Outcome, build, missing
from tastemill.steps.progress import Progress
from tastemill.steps.step import Step


@dataclass(frozen=True)
class StudyPlan:
    folded: Step[Folded]
    record: Step[Record]


class Work(msgspec.Struct, frozen=True):
    """A step that was run or would be."""

    step: str
    label: str
    why: str


def execute(job: Job, cluster: Cluster, progress: Progress) -> tuple[StudyPlan, list[Work]]:
    inputs = _plan_inputs(job, dry_run=False)
    ingested = ingest(list(inputs.values()), cluster, progress)
    ingested.check()
    plan = _plan_study(job, inputs)
    studied = build([plan.record], job.lake, cluster, progress)
    studied.check()
    return plan, _explain(ingested.done + studied.done)


def ingest(plans: list[IngestPlan], cluster: Cluster, progress: Progress) -> Outcome:
    lake = plans[0].lake
    outcome = build([step for plan in plans for step in plan.steps], lake, cluster, progress)
    for table in dict.fromkeys(plan.table for plan in plans):
        for note in overlap_notes(lake, table, new={step.key for step in outcome.done}):
            progress.say(note)
    return outcome


def rehearse(job: Job) -> list[Work]:
    """What `execute` would do. Writes nothing."""
    inputs = _plan_inputs(job, dry_run=True)
    if new := missing([step for plan in inputs.values() for step in plan.steps], job.lake):
        models = ", ".join(model.name for model in job.study.chosen_models(job.options))
        return [*_explain(new), Work("study", f"{job.study_name}: {models}", "it is planned from the new sources")]
    return _explain(missing([_plan_study(job, inputs).record], job.lake))


def _plan_inputs(job: Job, dry_run: bool) -> dict[str, IngestPlan]:
    check_format(job.lake)
    return {
        name: plan_ingest(job.study.inputs[name], request, job.lake, job.base, dry_run)
        for name, request in job.inputs.items()
    }


def _plan_study(job: Job, inputs: dict[str, IngestPlan]) -> StudyPlan:
    study, options = job.study, job.options
    sources = {name: plan.sources(whole_table=bool(plan.request.table)) for name, plan in inputs.items()}
    examples, folding, models = study.examples(sources, options), study.folding(options), study.chosen_models(options)
    folded = fold(examples, folding)
    subject = Subject(
        job=job.name,
        study=job.study_name,
        options=msgspec.to_builtins(options),
        params={model.name: model.params for model in models},
        sources={name: [source.key for source in found] for name, found in sources.items()},
        rejects=sum(source.contents.rejects for found in sources.values() for source in found),
    )
    scores = [cross_validate(model, folded, folding, study.metrics) for model in models]
    return StudyPlan(folded, record_step(subject, examples, scores))


def _explain(steps: list[Step[Any]]) -> list[Work]:
    paths = {step.path for step in steps}

    def why(step: Step[Any]) -> str:
        if new := dict.fromkeys(need.name for need in step.needs if need.path in paths):
            return f"it follows from a new {' and '.join(new)}"
        return "the lake lacks this file's contents" if step.size else "the lake lacks it for these inputs and options"

    return [Work(step.name, step.label, why(step)) for step in steps]

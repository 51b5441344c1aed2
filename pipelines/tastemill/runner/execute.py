"""Carrying out a job. It is planned twice: the ingest, and then the study from what the sources hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import msgspec

from tastemill.cluster import Cluster
from tastemill.errors import InputError
from tastemill.ingest.notes import overlap_notes, unmatched_notes
from tastemill.ingest.plan import IngestPlan, plan_ingest
from tastemill.lake.publish import check_format
from tastemill.learn.evaluation import Learning
from tastemill.learn.folds import Folded
from tastemill.learn.study import Inputs, Options, Study
from tastemill.runner.job import Job
from tastemill.runs.record import Record, Subject, Used, record_step
from tastemill.steps.build import Outcome, build, missing
from tastemill.steps.progress import Progress
from tastemill.steps.step import Step


@dataclass(frozen=True)
class StudyPlan:
    study: Study[Any]
    inputs: Inputs
    options: Options
    folded: Step[Folded]
    learnings: dict[str, Learning]
    record: Step[Record]

    @property
    def learned(self) -> list[Step[Any]]:
        return [step for learning in self.learnings.values() for step in [learning.scored, *learning.refits]]


class Work(msgspec.Struct, frozen=True):
    """A step that was run or would be."""

    step: str
    label: str
    why: str


def execute(job: Job, cluster: Cluster, progress: Progress) -> tuple[StudyPlan, list[Work]]:
    plans = _plan_inputs(job, dry_run=False)
    done = ingest(list(plans.values()), cluster, progress).checked()
    plan = plan_study(job, _sources(plans), job.options)
    # The record comes last: a run that has one is finished, with its models stored.
    for goals in (plan.learned, [plan.record]):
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
        models = ", ".join(model.name for model in job.study.chosen_models(job.options))
        return [*_explain(new), Work("study", f"{job.study_name}: {models}", "it is planned from the new sources")]
    plan = plan_study(job, _sources(plans), job.options)
    return _explain(missing([*plan.learned, plan.record], job.lake))


def plan_as_ingested(job: Job) -> StudyPlan | None:
    """None if the job's files are gone, or not all in the lake."""
    try:
        plans = _plan_inputs(job, dry_run=True)
    except InputError:
        return None
    if missing([step for plan in plans.values() for step in plan.steps], job.lake):
        return None
    return plan_study(job, _sources(plans), job.options)


def plan_study(job: Job, inputs: Inputs, options: Options) -> StudyPlan:
    study = job.study
    experiment = study.experiment(inputs, options)
    learnings = {model.name: experiment.learn(model, study.metrics) for model in study.chosen_models(options)}
    contents = [source.contents for sources in inputs.values() for source in sources]
    subject = Subject(
        job=job.name,
        study=job.study_name,
        options=msgspec.to_builtins(options),
        requests=job.inputs,
        params={name: learning.model.params for name, learning in learnings.items()},
        inputs={
            name: Used(sources[0].table, [source.key for source in sources], sources[0].selection)
            for name, sources in inputs.items()
        },
        rejects=sum(held.rejects for held in contents),
        generated=any(held.generated for held in contents),
    )
    record = record_step(subject, experiment.folded, list(learnings.values()))
    return StudyPlan(study, inputs, options, experiment.folded, learnings, record)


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

"""From a job and its sources to the steps of its study."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from tastemill.engine.step import Step, with_dependencies
from tastemill.errors import TastemillError
from tastemill.lake.sources import Source, load_source
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.experiment import Experiment, ModelSteps
from tastemill.learn.study import Inputs, Options, Results
from tastemill.learn.user_models import UserEstimator
from tastemill.report import Provenance, report_step
from tastemill.runs.job import Job, convert
from tastemill.runs.record import InputSources, Record, RunSpec, record_step


@dataclass(frozen=True)
class StudyPlan:
    job: Job
    inputs: Inputs
    experiment: Experiment
    learnings: dict[str, ModelSteps]
    record: Step[Record]

    @property
    def learned(self) -> list[Step[Any]]:
        """All that must be stored before the record is."""
        return [
            *self.record.dependencies,
            *(refit for learning in self.learnings.values() for refit in learning.refits),
        ]

    @cached_property
    def report(self) -> Step[Any]:
        study, options = self.job.study, self.job.options
        trivial = study.baseline(options)
        baseline = self.experiment.learn(trivial, study.scoring) if trivial.needs in (None, *self.inputs) else None
        figures = study.figures(Results(self.inputs, options, self.experiment, self.learnings)) if study.figures else []
        steps = [
            step.path for step in with_dependencies([*self.learned, *([baseline.scored] if baseline else []), *figures])
        ]
        provenance = Provenance(self.record.key, self.job.lake, steps)
        return report_step(provenance, study.question, list(self.learnings.values()), baseline, figures)


def plan_study(job: Job, inputs: Inputs) -> StudyPlan:
    study, models = job.study, job.models
    experiment = study.experiment(inputs, job.options)
    learnings = [experiment.learn(model, study.scoring) for model in models]
    parts = {name: [part.learn(model, study.scoring) for model in models] for name, part in experiment.parts.items()}
    contents = [source.metadata for sources in inputs.values() for source in sources]
    subject = RunSpec(
        job=job.name,
        study=job.study_name,
        options=msgspec.to_builtins(job.options),
        requests=job.requests,
        params={m.name: {"code": m.make.digest} if isinstance(m.make, UserEstimator) else m.params for m in models},
        inputs={
            name: InputSources(sources[0].table, [source.key for source in sources], sources[0].selection)
            for name, sources in inputs.items()
        },
        rejects=sum(held.rejects for held in contents),
        generated=any(held.generated for held in contents),
        parts=list(parts),
    )
    by_name = {learning.model.name: learning for learning in learnings}
    return StudyPlan(job, inputs, experiment, by_name, record_step(subject, experiment, learnings, parts))


def replan(job: Job, record: Record, options: Options | None = None) -> StudyPlan:
    """On a finished run's sources, by default with its options. Of users' models it has those that `job` names."""
    subject = record.spec
    inputs = {name: [_recorded(job.lake, used, key) for key in used.sources] for name, used in subject.inputs.items()}
    if options is None:
        options = convert(subject.options, job.study.options)
        known = [model.name for model in job.study.models(options)]
        own = {name: given for name, given in job.own.items() if name in subject.params}
        options = msgspec.structs.replace(options, models=[name for name in subject.params if name in (*known, *own)])
        job = replace(job, own=own, inputs=subject.requests, name=subject.job)
    return plan_study(replace(job, options=options), inputs)


def _recorded(lake: StoragePath, used: InputSources, key: str) -> Source:
    if not (folder := lake / used.table / f"source={key}").is_published():
        raise TastemillError(
            f"The run read the source {used.table}/{key}, which is gone from the lake.\n"
            "Ingest its file again, or run the job on the present inputs."
        )
    return load_source(folder, used.selection)

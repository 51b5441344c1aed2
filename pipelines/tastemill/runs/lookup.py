"""Finding the finished run that belongs to a job, for `predict` and `load_run`. It may be of an earlier release.

A *job* names a study, its inputs and its options, and a *run* is its stored result. A run's *record* holds both its
*requests*, the inputs as the job wrote them, and its *sources*, the ingested files that they matched. The run's id is a
hash over its *steps*, the cached function calls that produced it.
"""

from __future__ import annotations

from contextlib import suppress

import msgspec

from tastemill.cluster import Cluster
from tastemill.errors import TastemillError, UsageError
from tastemill.lake.publish import check_format
from tastemill.runs.execute import ingested_inputs
from tastemill.runs.finished import FinishedRun
from tastemill.runs.job import Job
from tastemill.runs.latest import read_latest
from tastemill.runs.listing import finished_id
from tastemill.runs.migrations import options_without_former_defaults
from tastemill.runs.plan import describe_inputs, plan_study
from tastemill.runs.record import Record, records
from tastemill.runs.settings import convert_stored


def find_run(job: Job, run_id: str | None, cluster: Cluster) -> FinishedRun:
    """Return the run with this id, or else the one with the job's name, options and inputs.

    A run on the present contents of the job's files is preferred. Failing that, one with the same requests is
    accepted, since the files may have changed or be gone.
    """
    check_format(job.lake)
    if run_id is not None:
        return _run_with_id(job, run_id)

    runs = _runs_of(job)
    # With remote workers the files may be remote too, so only the records are compared.
    present_inputs = ingested_inputs(job, cluster) if runs and cluster.is_local else None
    present_sources = describe_inputs(present_inputs) if present_inputs else None
    on_same_sources = [run for run in runs if run.record.spec.inputs == present_sources]
    on_same_requests = [run for run in runs if run.record.spec.requests == job.requests]
    for candidates in (on_same_sources, on_same_requests):
        with_same_options = [run for run in candidates if _has_options_of(job, run.record)]
        if len(with_same_options) == 1:
            return with_same_options[0]
        # Plan the study only if the options do not single out one run.
        for run in with_same_options or candidates:
            if _has_steps_of(job, run):
                return run
        if with_same_options:
            return with_same_options[0]

    problem = f"The lake {job.lake.url} has no finished run of {job.name} with the job's present inputs and options."
    if not runs:
        raise TastemillError(f"{problem}\nRun the job first.")
    newest = max(runs, key=lambda run: run.record.finished)
    raise TastemillError(f"{problem}\nRun the job first, or name a run with --run: the newest is {newest.id}.")


def _run_with_id(job: Job, prefix: str) -> FinishedRun:
    run = FinishedRun.load(finished_id(prefix, job.lake), job)
    if run.record.spec.study != job.study_name:
        raise UsageError(f"The run {run.id} is not one of the study {job.study_name}.")
    return run


def _runs_of(job: Job) -> list[FinishedRun]:
    """List the job's runs in order of preference.

    Runs with the same code for the user's own models come first. Among equals, the run that the job last ended with
    leads, and the others follow from newest to oldest.
    """
    runs = [
        FinishedRun(run_id, record, job)
        for run_id, record in records(job.lake).items()
        if (record.spec.job, record.spec.study) == (job.name, job.study_name)
    ]
    code_digests = {model.name: model.user_estimator.digest for model in job.models if model.user_estimator}
    latest_id = read_latest(job.lake, job.name).run
    return sorted(runs, key=lambda run: (run.record.spec.code_digests != code_digests, run.id != latest_id))


def _has_options_of(job: Job, record: Record) -> bool:
    """Tell whether a run had the job's options, either as they are written or with the defaults filled in."""
    if record.spec.written_options == job.written_options:
        return True
    for options in (record.spec.options, options_without_former_defaults(record)):
        with suppress(UsageError):  # this release's study may refuse them
            recorded = convert_stored(options, job.study.options)
            if recorded == job.options:
                return True
            # The same models can be named in any order, or be the default.
            same_models = {model.name for model in job.models} == set(record.spec.params)
            if same_models and msgspec.structs.replace(recorded, models=job.options.models) == job.options:
                return True
    return False


def _has_steps_of(job: Job, run: FinishedRun) -> bool:
    """Tell whether the job would end with this run, on the run's sources. Other options may give the same steps."""
    try:
        return plan_study(job, run.inputs()).run_id == run.id
    except TastemillError:
        return False

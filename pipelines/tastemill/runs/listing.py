"""Listing the runs of a lake: those that finished, and the attempts that are queued, running, failed or lost.

The *lake* is the folder of outputs. An *attempt* is one try at running a job, and is *lost* if its heartbeat stopped
before it ended. A *detached* job is one that was handed to a cluster to run in the background.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from tastemill.errors import TastemillError, UsageError, suggest
from tastemill.lake.leases import Attempt, list_attempts
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.scores import Score
from tastemill.runs.record import records, run_folders


@dataclass(frozen=True)
class ListedRun:
    """A line of `tastemill runs`."""

    id: str
    job: str
    study: str
    status: str  # queued, running, finished, failed or lost
    time: datetime  # when it finished, or else when it was last heard of
    score: Score | None = None  # the run's main score
    cause: str = ""  # of a failure
    run: str = ""  # of a detached job, which has an id of its own: the run that it ended with
    notices: list[str] = field(default_factory=list)


def list_runs(lake: StoragePath) -> list[ListedRun]:
    """List the runs and attempts, the newest first."""
    finished = records(lake)
    listed = [
        ListedRun(run_id, record.spec.job, record.spec.study, "finished", record.finished, record.headline)
        for run_id, record in finished.items()
    ]
    for attempt in _job_attempts(lake):
        listed.append(
            ListedRun(
                id=attempt.id,
                job=attempt.job,
                study=attempt.study,
                status=attempt.status,
                time=attempt.heartbeat,
                score=finished[attempt.run].headline if attempt.run in finished else None,
                cause=attempt.cause,
                run=attempt.run,
                notices=attempt.notices,
            )
        )
    return sorted(listed, key=lambda run: run.time, reverse=True)


def finished_id(prefix: str, lake: StoragePath) -> str:
    """Return the id of the one finished run that starts with `prefix`. A detached job's id stands for its run."""
    run_ids = list(run_folders(lake))
    attempts = {attempt.id: attempt for attempt in _job_attempts(lake)}
    known_ids = [*run_ids, *attempts]
    matches = [known for known in known_ids if known.startswith(prefix)]
    if len(matches) != 1:
        problem = "several runs that start with" if matches else "no run"
        raise UsageError(f"The lake {lake.url} has {problem} {prefix!r}. {suggest(prefix, known_ids)}")
    if matches[0] not in attempts:
        return matches[0]

    attempt = attempts[matches[0]]
    if attempt.run not in run_ids:
        state = "has been removed" if attempt.run else f"has no scores: its status is {attempt.status}"
        raise TastemillError(f"The run {attempt.id} of {attempt.job} {state}. {attempt.cause}".strip())
    return attempt.run


def _job_attempts(lake: StoragePath) -> list[Attempt]:
    """List the attempts at running a job. Those of other commands, such as `ingest`, name no job."""
    return [attempt for attempt in list_attempts(lake) if attempt.job]

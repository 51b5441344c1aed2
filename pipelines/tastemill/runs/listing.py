"""All runs of a lake: the finished ones, and the attempts that are not."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from tastemill.errors import TastemillError, UsageError, suggest
from tastemill.lake.leases import list_attempts
from tastemill.lake.sources import published_folders
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.scores import Score
from tastemill.runs.record import records


@dataclass(frozen=True)
class ListedRun:
    id: str
    job: str
    study: str
    status: str  # queued, running, finished, failed or lost
    time: datetime  # when it finished, or else when it was last heard of
    score: Score | None = None
    cause: str = ""
    run: str = ""  # the run that a detached job came to
    notices: list[str] = field(default_factory=list)


def list_runs(lake: StoragePath) -> list[ListedRun]:
    """The newest first."""
    finished = records(lake)
    listed = [ListedRun(id, r.spec.job, r.spec.study, "finished", r.finished, r.headline) for id, r in finished.items()]
    for attempt in (attempt for attempt in list_attempts(lake) if attempt.job):
        score = finished[attempt.run].headline if attempt.run in finished else None
        facts = attempt.job, attempt.study, attempt.status, attempt.beat
        listed.append(ListedRun(attempt.id, *facts, score, attempt.cause, attempt.run, attempt.notices))
    return sorted(listed, key=lambda run: run.time, reverse=True)


def finished_id(start: str, lake: StoragePath) -> str:
    """The start of an id serves, if only one has it. A detached job's id stands for the run that it came to."""
    runs = [folder.name.removeprefix("run=") for folder in published_folders(lake, "metrics")]
    others = {attempt.id: attempt for attempt in list_attempts(lake) if attempt.job}
    if len(matches := [id for id in [*runs, *others] if id.startswith(start)]) != 1:
        problem = "several runs that start with" if matches else "no run"
        raise UsageError(f"The lake {lake.url} has {problem} {start!r}. {suggest(start, [*runs, *others])}")
    if not (attempt := others.get(matches[0])):
        return matches[0]
    if attempt.run not in runs:
        state = "has been removed" if attempt.run else f"has no scores: its status is {attempt.status}"
        raise TastemillError(f"The run {attempt.id} of {attempt.job} {state}. {attempt.cause}".strip())
    return attempt.run

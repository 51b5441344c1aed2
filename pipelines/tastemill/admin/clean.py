"""The only code that deletes what a lake has published."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tastemill.admin.verify import MOVE_OUT, STEPS, files_in, own_folders, verify
from tastemill.cluster import Cluster
from tastemill.cluster.options import ONE_LOCAL_WORKER
from tastemill.errors import TastemillError, UsageError, format_list, suggest
from tastemill.lake.leases import (
    ATTEMPTS,
    CLEAN_SIGNATURE,
    LOST_SECONDS,
    Attempt,
    hold_lease,
    list_attempts,
    live_attempts,
)
from tastemill.lake.publish import STAGING, Draft, require_lake
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath
from tastemill.runs.current import current
from tastemill.runs.record import STEPS_FILE, records, run_folder

OWN_FILE = re.compile(r"_(receipt|steps|models)\.json|(metrics|sweeps|(month=[\d-]+/)?part-\d{4}-[\d-]+)\.parquet")
STAGED = re.compile(r"(?:([0-9a-f]{12})-)?[0-9a-f]{32}")


@dataclass(frozen=True)
class CleanOptions:
    """What to remove besides dead staging folders."""

    runs_older_than: float | None = None  # seconds
    steps: bool = False
    sources: Sequence[str] = ()
    damaged: bool = False


@dataclass(frozen=True)
class Removal:
    path: str  # in the lake
    why: str
    bytes: int


@dataclass(frozen=True)
class CleanResult:
    removed: list[Removal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def clean(lake: StoragePath, unwanted: CleanOptions, dry_run: bool) -> CleanResult:
    """It announces itself before it looks for others, and they do likewise, so that one of two always yields."""
    own, cleaned = Attempt(signature=CLEAN_SIGNATURE), CleanResult()
    with nullcontext(require_lake(lake)) if dry_run else hold_lease(own, require_lake(lake)):
        # Listed first: whoever wrote these has announced it by now.
        staged = [one for one in (lake / STAGING).children() if not _may_be_an_announcement(one)]
        live = {attempt.id for attempt in live_attempts(lake, besides=own)}
        doomed = dict(_dead_staging(staged, live, own.id))
        published = dict(_published(lake, unwanted))
        if not live:
            doomed |= published
        elif published:
            cleaned.notes.append(
                f"{len(published):,} folders were spared, since a command is at work. Try again later."
            )
        contents = {path: files_in(lake / path) for path in doomed}
        spared = {path: why for path in doomed if (why := _foreign(lake, path, contents[path]))}
        cleaned.notes.extend(f"{path} was spared: {why}." for path, why in spared.items())
        for path, why in doomed.items():
            # A run and its sweeps, or a source and its rejects, stay or go together.
            if not any(other.endswith(path.rpartition("/")[2]) for other in spared):
                cleaned.removed.append(Removal(path, why, sum(contents[path].values())))
                if not dry_run:
                    _remove(lake, path, own.id)
    return cleaned


def _may_be_an_announcement(staged: StoragePath) -> bool:
    """On a disk, an attempt's own file passes through staging before anyone can know of the attempt."""
    with suppress(FileNotFoundError):
        return (
            staged.on_disk
            and os.path.isfile(staged.path)
            and time.time() - os.path.getmtime(staged.path) < LOST_SECONDS
        )
    return True


def _dead_staging(staged: list[StoragePath], live: set[str], own: str) -> Iterator[tuple[str, str]]:
    for folder in staged:
        if (match := STAGED.fullmatch(folder.name)) and (match[1] not in (*live, own) if match[1] else not live):
            yield f"{STAGING}/{folder.name}", "left by a command that was stopped"


def _published(lake: StoragePath, unwanted: CleanOptions) -> Iterator[tuple[str, str]]:
    paths = own_folders(lake) if unwanted != CleanOptions() else []
    by_name: dict[str, list[str]] = {}
    # A source goes before its rejects, and a run before its report: while the first is there, it counts as whole.
    for path in sorted(paths, key=lambda path: path.startswith(("rejects/", "sweeps/", "_"))):
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    for source in unwanted.sources:
        yield from ((path, "named") for path in _source_folders(source, paths))
    if unwanted.damaged:
        for damage in (one for one in verify(lake, Cluster(ONE_LOCAL_WORKER, print)).damage if one.remedy != MOVE_OUT):
            table, _, name = damage.folder.rpartition("/")
            if table.startswith("_"):
                yield damage.folder, "damaged"
            elif name.startswith("run="):
                yield from ((path, "damaged") for path in by_name[name])
    if unwanted.runs_older_than is not None or unwanted.steps:
        yield from _runs_and_steps(lake, unwanted, by_name)


def _source_folders(source: str, paths: list[str]) -> list[str]:
    """`source` is KEY, or TABLE/KEY. Tables that hold the same source share its rejects."""
    table, _, key = source.replace("source=", "").rpartition("/")
    sources = [path for path in paths if "/source=" in path and not path.startswith(STEPS)]
    rejects = [path for path in sources if path == f"rejects/source={key}"]
    holders = [path for path in sources if path.endswith(f"/source={key}") and path not in rejects]
    named = [path for path in holders if not table or path.startswith(f"{table}/")]
    if len(named) > 1:
        raise UsageError(f"Several tables hold that source. Name one: {format_list(named).replace('source=', '')}.")
    if not named and (holders or not rejects):
        known = [path.replace("source=", "") for path in sources]
        raise UsageError(f"The lake has no source {source!r}: `tastemill status` lists them. {suggest(source, known)}")
    return named + rejects * (named == holders)


def _runs_and_steps(
    lake: StoragePath, unwanted: CleanOptions, by_name: dict[str, list[str]]
) -> Iterator[tuple[str, str]]:
    age = unwanted.runs_older_than
    since = datetime.now(UTC) - timedelta(days=min(age / 86_400, 100_000)) if age is not None else None
    jobs, needed = set(), set()
    for id, record in records(lake).items():
        run = run_folder(lake, id)
        superseded = (record.spec.job, record.spec.study) in jobs and current(lake, record.spec.job).run != id
        if since and record.finished < since and superseded:
            yield from ((path, "an old run") for path in by_name.get(run.name, []))
        elif unwanted.steps and run.has(STEPS_FILE):
            needed.update(run.read_json(STEPS_FILE, list[str]))
        jobs.add((record.spec.job, record.spec.study))
    for attempt in list_attempts(lake):
        if since and attempt.beat < since and attempt.status not in ("running", "queued"):
            yield f"{ATTEMPTS}/{attempt.id}.json", "an old run"
    for path in (path for paths in by_name.values() for path in paths if unwanted.steps):
        if path.startswith(STEPS) and path not in needed:
            yield path, "a cached step that no run needs"


def _foreign(lake: StoragePath, path: str, files: dict[str, int]) -> str | None:
    if lake.on_disk and os.path.realpath((lake / path).path) != os.path.join(os.path.realpath(lake.path), path):
        return "it lies behind a link"
    if path.startswith((STAGING, ATTEMPTS)):
        return None
    try:
        own = {RECEIPT, *(lake / path).read_json(RECEIPT, Receipt).files}
    except TastemillError:
        own = {name for name in files if path.startswith("_") or OWN_FILE.fullmatch(name)}
    return next((f"Tastemill did not write its {name}" for name in files if name not in own), None)


def _remove(lake: StoragePath, path: str, owner: str) -> None:
    """In one stroke, it stops being published."""
    folder = lake / path
    with suppress(FileNotFoundError):
        if not lake.on_disk:
            if folder.is_published():
                lake.fs.rm_file((folder / RECEIPT).path)
            folder.remove()
        elif os.path.isfile(folder.path):
            os.remove(folder.path)
        else:
            os.rename(folder.path, aside := Draft.begin(lake, owner).folder.path)
            shutil.rmtree(aside)

"""The only code that deletes what a lake has published."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tastemill.cluster import Cluster
from tastemill.cluster.options import HERE
from tastemill.errors import TastemillError, UsageError, suggest
from tastemill.lake.attempts import ATTEMPTS, CLEANING, Attempt, attempts, live_attempts, under_way
from tastemill.lake.folder import RECEIPT, Folder, Receipt
from tastemill.lake.publish import STAGING, Draft, existing
from tastemill.runs.record import STEPS_FILE, records
from tastemill.upkeep.verify import STEPS, files_in, own_folders, verify

STAGED = re.compile(r"(?:([0-9a-f]{12})-)?[0-9a-f]{32}")


@dataclass(frozen=True)
class Unwanted:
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
class Cleaned:
    removed: list[Removal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def clean(lake: Folder, unwanted: Unwanted, dry_run: bool) -> Cleaned:
    """It announces itself before it looks for others, and they do likewise, so that one of two always yields."""
    own, cleaned = Attempt(signature=CLEANING), Cleaned()
    with nullcontext(existing(lake)) if dry_run else under_way(own, existing(lake)):
        staged = (lake / STAGING).children()  # listed first: whoever wrote these has announced it by now
        live = {attempt.id for attempt in live_attempts(lake, besides=own)}
        doomed = dict(_dead_staging(staged, live, own.id))
        published = dict(_published(lake, unwanted))
        if not live:
            doomed |= published
        elif published:
            cleaned.notes.append(
                f"{len(published):,} folders were spared, since a command is at work. Try again later."
            )
        for path, why in doomed.items():
            files = files_in(lake / path)
            if foreign := _foreign(lake, path, files):
                cleaned.notes.append(f"{path} was spared: {foreign}. Move that out first.")
                continue
            cleaned.removed.append(Removal(path, why, sum(files.values())))
            if not dry_run:
                _remove(lake, path, files, own.id)
    return cleaned


def _dead_staging(staged: list[Folder], live: set[str], own: str) -> Iterator[tuple[str, str]]:
    for folder in staged:
        if (match := STAGED.fullmatch(folder.name)) and (match[1] not in (*live, own) if match[1] else not live):
            yield f"{STAGING}/{folder.name}", "left by a command that was stopped"


def _published(lake: Folder, unwanted: Unwanted) -> Iterator[tuple[str, str]]:
    paths = own_folders(lake) if unwanted != Unwanted() or not lake.on_disk else []
    by_name: dict[str, list[str]] = {}
    # A source goes before its rejects, and a run before its report: while the first is there, it counts as whole.
    for path in sorted(paths, key=lambda path: path.startswith(("rejects/", "sweeps/", "_"))):
        by_name.setdefault(path.rpartition("/")[2], []).append(path)
    if not lake.on_disk:
        yield from ((path, "never finished") for path in paths if not (lake / path).is_published())
    for key in (source.removeprefix("source=") for source in unwanted.sources):
        if f"source={key}" not in by_name:
            keys = [name.removeprefix("source=") for name in by_name if name.startswith("source=")]
            raise UsageError(f"The lake has no source {key!r}: `tastemill status` lists them. {suggest(key, keys)}")
        yield from ((path, "named") for path in by_name[f"source={key}"])
    if unwanted.damaged:
        for damage in verify(lake, Cluster(HERE, print)).damage:
            table, _, name = damage.folder.rpartition("/")
            if table.startswith("_"):
                yield damage.folder, "damaged"
            elif name.startswith("run="):
                yield from ((path, "damaged") for path in by_name[name])
    if unwanted.runs_older_than is not None or unwanted.steps:
        yield from _runs_and_steps(lake, unwanted, by_name)


def _runs_and_steps(lake: Folder, unwanted: Unwanted, by_name: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    age = unwanted.runs_older_than
    since = datetime.now(UTC) - timedelta(days=min(age / 86_400, 100_000)) if age is not None else None
    jobs, needed = set(), set()
    for id, record in records(lake).items():
        run = lake / "metrics" / f"run={id}"
        if since and record.finished < since and (record.subject.job, record.subject.study) in jobs:
            yield from ((path, "an old run") for path in by_name.get(run.name, []))
        elif unwanted.steps and run.has(STEPS_FILE):
            needed.update(run.read_json(STEPS_FILE, list[str]))
        jobs.add((record.subject.job, record.subject.study))
    for attempt in attempts(lake):
        if since and attempt.beat < since and attempt.status != "running":
            yield f"{ATTEMPTS}/{attempt.id}.json", "an old run"
    for path in (path for paths in by_name.values() for path in paths if unwanted.steps):
        if path.startswith(STEPS) and path not in needed:
            yield path, "a cached step that no run needs"


def _foreign(lake: Folder, path: str, files: dict[str, int]) -> str | None:
    if lake.on_disk and os.path.realpath((lake / path).path) != os.path.join(os.path.realpath(lake.path), path):
        return "it lies behind a link"
    if path.startswith((STAGING, ATTEMPTS)):
        return None
    try:
        own = {RECEIPT, *(lake / path).read_json(RECEIPT, Receipt).files}
    except TastemillError:
        own = {name for name in files if name == RECEIPT or path.startswith("_") or name.endswith(".parquet")}
    return next((f"Tastemill did not write its {name}" for name in files if name not in own), None)


def _remove(lake: Folder, path: str, files: dict[str, int], owner: str) -> None:
    """In one stroke, it stops being published."""
    folder = lake / path
    with suppress(FileNotFoundError):
        if not lake.on_disk:
            if RECEIPT in files:
                lake.fs.rm_file((folder / RECEIPT).path)
            lake.fs.rm(folder.path, recursive=True)
        elif os.path.isfile(folder.path):
            os.remove(folder.path)
        else:
            os.rename(folder.path, aside := Draft.begin(lake, owner).folder.path)
            shutil.rmtree(aside)

"""From an input to the steps that ingest its files, and then to its sources."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from tastemill.errors import InputError, UsageError, listing, suggest
from tastemill.ingest import comments, plain, posts, sessions, songs
from tastemill.ingest.files import InputFile, find_files, identify
from tastemill.ingest.request import Input, Reading
from tastemill.ingest.slices import months_of, only_last, selection_of
from tastemill.ingest.source import could_hold, source_step
from tastemill.ingest.writer import check_rejects
from tastemill.lake.folder import Folder
from tastemill.lake.schemas import COMMENTS, RUN_TABLES, TABLES
from tastemill.lake.selection import Selection
from tastemill.lake.sources import Source, load_source, published, read_twice, require_table
from tastemill.steps.step import Step, fingerprint

KINDS = {
    kind.name: kind
    for kind in [
        comments.KIND,
        plain.ACTIVITY,
        sessions.KIND,
        plain.TRACKS,
        songs.SONG_KIND,
        songs.LYRIC_KIND,
        posts.KIND,
    ]
}
# The options that narrow a table, and the kinds that have each.
NARROWING: dict[str, tuple[str, ...]] = dict.fromkeys(["columns", "since", "until", "last"], ("comments",))
NARROWING |= dict.fromkeys(["subreddits", "authors"], ("comments", "activity"))
LONGEST_TABLE_NAME = 64


@dataclass(frozen=True)
class IngestPlan:
    lake: Folder
    table: str
    request: Input
    selection: Selection
    steps: list[Step[Source]]

    def named(self) -> list[Source]:
        """The sources of the files, in the order of their names, once the steps are built."""
        sources = [load_source(self.lake / step.path) for step in self.steps]
        for step, source in zip(self.steps, sources, strict=True):
            # It may have been stored under a wider limit, and under another name.
            check_rejects(msgspec.structs.replace(source.contents, file=step.label), self.request.max_bad_share)
        return sources

    def studied(self) -> list[Source]:
        """The sources that a study sees, in the order of their keys."""
        sources = self.named()
        if self.request.table:
            sources = list(map(load_source, published(self.lake, self.table)))
        if problem := read_twice(sources):
            raise InputError(problem)
        # Files are filtered as they are ingested, and a table as it is read.
        selection = only_last(self.request.last, Selection() if self.steps else self.selection, sources)
        return [replace(source, selection=selection) for source in sorted(sources, key=lambda source: source.key)]


def plan_ingest(kind: str, request: Input, lake: Folder, base: Path, dry_run: bool = False) -> IngestPlan:
    if kind not in KINDS:
        raise UsageError(f"{kind!r} is not a kind of input. {suggest(kind, KINDS)}")
    if not request.patterns and not request.table:
        raise UsageError(f"The input {kind!r} names no path and no table.")
    selection = checked_selection(kind, request, base)
    options = msgspec.to_builtins(selection) if request.patterns else {}
    if request.columns is not None and (columns := comments.settle_columns(request.columns)) != COMMENTS.names:
        options["columns"] = columns
    table = request.table or _default_table(kind, options)
    _check_name(table)

    if table in RUN_TABLES:
        raise UsageError(f"The name {table!r} is kept for Tastemill's own table. Choose another.")
    if held := published(lake, table) if request.patterns else require_table(lake, table):
        contents = load_source(held[0]).contents
        if contents.kind != kind or (request.patterns and contents.options != options):
            raise UsageError(
                f"The table {table!r} holds {describe(contents.kind, contents.options)}, not "
                f"{describe(kind, options)}.\nA table never mixes options: use the same ones, or another table."
            )
    elif table.lower() in TABLES and (table != kind or options):
        raise UsageError(f"The name {table!r} is kept for the standard table of {table.lower()}. Choose another.")
    files = identify(find_files(request.patterns, base, lake), lake, remember=not dry_run)
    return IngestPlan(lake, table, request, selection, _steps(kind, files, options, request, table))


def plan_aside(kinds: list[str], request: Input, lake: Folder, base: Path, like: Source) -> IngestPlan:
    """For files to predict on. They join no table, or a job that studies the table would train on them."""
    files = identify(find_files(request.patterns, base, lake), lake, remember=True)
    if not files:
        raise UsageError("Name the files to predict on.")
    fitting = (kind for kind in kinds if len(kinds) > 1 and could_hold(KINDS[kind], files[0], request.hints))
    kind = next(fitting, like.contents.kind if like.contents.kind in kinds else kinds[0])
    least = {"columns": comments.settle_columns([])} if kind == "comments" else {}
    stored = {name: value for name, value in like.contents.options.items() if name in least}
    candidates = zip(
        _steps(kind, files, stored, request, like.table),
        _steps(kind, files, least, request, "_steps/ingest"),
        strict=True,
    )
    steps = [held if (lake / held.path).is_published() else aside for held, aside in candidates]
    return IngestPlan(lake, like.table, request, Selection(), steps)


def checked_selection(kind: str, request: Input, base: Path) -> Selection:
    for option, kinds in NARROWING.items():
        if getattr(request, option) is not None and kind not in kinds:
            raise UsageError(f"`{option}` is an option of {' and '.join(kinds)}, not of {kind}.")
    if request.last is not None:
        months_of(request.last)
    return selection_of(request, base)


def describe(kind: str, options: dict[str, Any]) -> str:
    def short(value: Any) -> str:
        return listing(value) if isinstance(value, list) else f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}"

    return f"{kind} with " + (
        "; ".join(f"{name} {short(value)}" for name, value in options.items()) or "the standard options"
    )


def _steps(
    kind: str, files: list[InputFile], options: dict[str, Any], request: Input, table: str
) -> list[Step[Source]]:
    reading, home = Reading(options, request.hints, request.max_bad_share), f"{table}/source={{key}}"
    distinct = {file.digest: file for file in reversed(files)}
    return [
        source_step(KINDS[kind], file, reading, home=home, label=str(file), size=file.size, annexes=("rejects",))
        for file in sorted(distinct.values(), key=lambda file: (file.place.name, str(file)))
    ]


def _default_table(kind: str, options: dict[str, Any]) -> str:
    """Readable where that is short, and else with a hash."""
    if not options:
        return kind
    name = "_".join([kind, *(options.get("columns", [])[4:] or ["narrow"])])
    if list(options) == ["columns"] and len(name) <= LONGEST_TABLE_NAME:
        return name
    hint = re.sub(r"\W+", "", "_".join(options.get("subreddits", [])[:3]), flags=re.ASCII)[:40]
    return "_".join(filter(None, [kind, hint, fingerprint(options)[:8]]))


def _check_name(table: str) -> None:
    if not re.fullmatch(rf"[A-Za-z][\w-]{{0,{LONGEST_TABLE_NAME - 1}}}", table, re.ASCII):
        raise UsageError(
            f"{table!r} cannot name a table. Start with a letter, and use up to 64 letters, digits, _ and -."
        )

"""From an input to the steps that ingest its files, and then to its sources."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tastemill.errors import UsageError, suggest
from tastemill.ingest.comments import comments_step, settle_columns
from tastemill.ingest.files import find_files, identify
from tastemill.ingest.request import Input, Reading
from tastemill.ingest.writer import check_rejects
from tastemill.lake.folder import Folder
from tastemill.lake.overlap import overlaps
from tastemill.lake.schemas import COMMENTS, TABLES
from tastemill.lake.sources import Source, load_source, published, require_table
from tastemill.steps.step import Step, fingerprint

KINDS = {"comments": comments_step}
LONGEST_TABLE_NAME = 64
SHOWN_OVERLAPS = 5


@dataclass(frozen=True)
class IngestPlan:
    lake: Folder
    table: str
    request: Input
    steps: list[Step[Source]]

    def sources(self, whole_table: bool) -> list[Source]:
        """The sources of the files, once the steps are built, and if asked the table's others too."""
        folders = {folder.name: folder for folder in published(self.lake, self.table)} if whole_table else {}
        named = {source.folder.name: source for source in (load_source(self.lake / step.path) for step in self.steps)}
        for step in self.steps:
            # It may have been stored under a wider limit, and under another name.
            source = named[step.path.rpartition("/")[2]]
            check_rejects(msgspec.structs.replace(source.contents, file=step.label), self.request.max_bad_share)
        return [named.get(name) or load_source(folders[name]) for name in sorted({*folders, *named})]


def plan_ingest(kind: str, request: Input, lake: Folder, base: Path, dry_run: bool = False) -> IngestPlan:
    if kind not in KINDS:
        raise UsageError(f"{kind!r} is not a kind of input. {suggest(kind, KINDS)}")
    if not request.patterns and not request.table:
        raise UsageError(f"The input {kind!r} names no path and no table.")
    options: dict[str, Any] = {}
    if request.columns is not None and (columns := settle_columns(request.columns)) != COMMENTS.names:
        options["columns"] = columns
    table = request.table or _default_table(kind, options)
    _check_name(table, kind, options)

    held = published(lake, table) if request.patterns else require_table(lake, table)
    if held:
        contents = load_source(held[0]).contents
        if not request.patterns and not options:
            options = contents.options
        if (contents.kind, contents.options) != (kind, options):
            raise UsageError(
                f"The table {table!r} holds {_describe(contents.kind, contents.options)}, not "
                f"{_describe(kind, options)}.\nA table never mixes options: use the same ones, or another table."
            )

    reading = Reading(options, request.max_bad_share)
    steps: dict[str, Step[Source]] = {}
    for file in identify(find_files(request.patterns, base, lake), lake, remember=not dry_run):
        home = f"{table}/source={{key}}"
        step = KINDS[kind](file, reading, home=home, label=str(file), size=file.size, annexes=("rejects",))
        steps.setdefault(step.key, step)
    return IngestPlan(lake, table, request, list(steps.values()))


def overlap_notes(lake: Folder, table: str, new: set[str]) -> Iterator[str]:
    """Other programs read a table's folder as it is, so they must be told of repeats."""
    sources = map(load_source, published(lake, table)) if new else []
    pairs = [pair for pair in overlaps(sources) if new & {pair[0].key, pair[1].key}]
    for winner, loser in pairs[:SHOWN_OVERLAPS]:
        yield (
            f"{winner.contents.file} and {loser.contents.file} overlap in time. Tastemill counts a comment once, but "
            f"other readers of the table see both. To drop one, delete {winner.folder.url} or {loser.folder.url}."
        )
    if len(pairs) > SHOWN_OVERLAPS:
        yield f"{len(pairs) - SHOWN_OVERLAPS:,} more pairs of sources overlap."


def _default_table(kind: str, options: dict[str, Any]) -> str:
    if not options:
        return kind
    name = "_".join([kind, *(options["columns"][4:] or ["narrow"])])
    return name if len(name) <= LONGEST_TABLE_NAME else f"{kind}_{fingerprint(options)[:8]}"


def _check_name(table: str, kind: str, options: dict[str, Any]) -> None:
    if not re.fullmatch(rf"[A-Za-z][\w-]{{0,{LONGEST_TABLE_NAME - 1}}}", table, re.ASCII):
        raise UsageError(
            f"{table!r} cannot name a table. Start with a letter, and use up to 64 letters, digits, _ and -."
        )
    if table.lower() in {*TABLES, "sweeps"} and (table != kind or options):
        raise UsageError(f"The name {table!r} is kept for the standard table of {table.lower()}. Choose another.")


def _describe(kind: str, options: dict[str, Any]) -> str:
    return f"{kind} with " + (
        "; ".join(f"{name} = {value}" for name, value in options.items()) or "the standard options"
    )

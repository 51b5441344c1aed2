"""From an input to the steps that ingest its files, and then to its sources."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from tastemill.cluster import Cluster
from tastemill.cluster.options import parse_duration
from tastemill.engine.keys import fingerprint
from tastemill.engine.step import Step
from tastemill.errors import InputError, TastemillError, UsageError, format_list, suggest, translate_io_errors
from tastemill.ingest.discovery import InputFile, find_files, identify, root_of
from tastemill.ingest.filters import months_of, restrict_to_last_months, selection_of
from tastemill.ingest.kinds import KINDS
from tastemill.ingest.kinds.kind import NAME_FILTERS, TIME_FILTERS, Kind
from tastemill.ingest.request import Input, ReadOptions
from tastemill.ingest.settling import growing
from tastemill.ingest.source import could_hold, source_step
from tastemill.ingest.writer import check_rejects
from tastemill.lake import layout
from tastemill.lake.selection import Selection
from tastemill.lake.sources import Source, duplicate_source_message, load_source, published_folders, require_table
from tastemill.lake.storage_path import StoragePath

MAX_TABLE_NAME_LENGTH = 64
CHECKED_ROOTS = 8  # of an input's paths, on every worker before any work


@dataclass(frozen=True)
class IngestPlan:
    lake: StoragePath
    table: str
    request: Input
    selection: Selection
    steps: list[Step[Source]]
    growing: list[str] = field(default_factory=list)  # the files that were left for later

    def named(self) -> list[Source]:
        """The sources of the files, in the order of their names, once the steps are built."""
        sources = [load_source(self.lake / step.path) for step in self.steps]
        for step, source in zip(self.steps, sources, strict=True):
            # It may have been stored under a wider limit, and under another name.
            check_rejects(msgspec.structs.replace(source.metadata, file=step.label), self.request.max_bad_share)
        return sources

    def studied(self) -> list[Source]:
        """The sources that a study sees, in the order of their keys."""
        sources = self.named()
        if self.request.table:
            sources = list(map(load_source, published_folders(self.lake, self.table)))
        if problem := duplicate_source_message(sources):
            raise InputError(problem)
        # Files are filtered as they are ingested, and a table as it is read.
        selection = restrict_to_last_months(
            self.request.last, Selection() if self.request.patterns else self.selection, sources
        )
        return [replace(source, selection=selection) for source in sorted(sources, key=lambda source: source.key)]


def plan_ingest(
    kind: str,
    request: Input,
    lake: StoragePath,
    base: Path,
    cluster: Cluster,
    dry_run: bool = False,
    patient: bool = False,
) -> IngestPlan:
    """`patient` leaves out the files that are still being written."""
    if kind not in KINDS:
        raise UsageError(f"{kind!r} is not a kind of input. {suggest(kind, KINDS)}")
    if not request.patterns and not request.table:
        raise UsageError(f"The input {kind!r} names no path and no table.")
    selection = validated_selection(kind, request, base)
    options = msgspec.to_builtins(selection) if request.patterns else {}
    if (
        request.columns is not None
        and (columns := KINDS[kind].normalise_columns(request.columns)) != KINDS[kind].schema.names
    ):
        options["columns"] = columns
    table = request.table or _default_table(KINDS[kind], options)
    _check_name(table)

    if table in layout.OWN_TABLES:
        raise UsageError(f"The name {table!r} is kept for Tastemill's own table. Choose another.")
    if held := published_folders(lake, table) if request.patterns else require_table(lake, table):
        contents = load_source(held[0]).metadata
        if contents.kind != kind or (request.patterns and contents.options != options):
            raise UsageError(
                f"The table {table!r} holds {describe(contents.kind, contents.options)}, not "
                f"{describe(kind, options)}.\nA table never mixes options: use the same ones, or another table."
            )
    elif table.lower() in [*KINDS, *layout.OWN_TABLES] and (table != kind or options):
        raise UsageError(f"The name {table!r} is kept for the standard table of {table.lower()}. Choose another.")
    files, left = _files(request, base, lake, cluster, remember=not dry_run, patient=patient)
    if left and not files and not (request.table and held):
        raise InputError(
            f"{format_list(left)} is still being written, and there is no other input. Rerun once it is whole."
        )
    return IngestPlan(lake, table, request, selection, _steps(kind, files, options, request, table), left)


def plan_prediction_inputs(
    kinds: list[str],
    request: Input,
    lake: StoragePath,
    base: Path,
    cluster: Cluster,
    like: tuple[str, str],
    columns: list[str] | None,
) -> IngestPlan:
    """For files to predict on. They join no table, or a job that studies the table would train on them.

    `like` is the table and the kind that the model was trained on. A file that this table holds is not read again.
    `columns` are the optional columns to store, or None for those that the table has.
    """
    table, trained_kind = like
    files, _ = _files(request, base, lake, cluster, remember=True, patient=False)
    if not files:
        raise UsageError("Name the files to predict on.")
    fits = partial(could_hold, file=files[0], hints=request.hints)
    fitting = (kind for kind in kinds if len(kinds) > 1 and cluster.map(fits, [KINDS[kind]])[0])
    kind = next(fitting, trained_kind if trained_kind in kinds else kinds[0])
    in_table = published_folders(lake, table) if kind == trained_kind else []
    options = load_source(in_table[0]).metadata.options if in_table else {}
    stored = {"columns": options["columns"]} if "columns" in options else {}
    least = (
        {"columns": KINDS[kind].normalise_columns(columns)}
        if KINDS[kind].allows("columns") and columns is not None
        else stored
    )
    candidates = zip(
        _steps(kind, files, stored, request, table),
        _steps(kind, files, least, request, "_steps/ingest"),
        strict=True,
    )
    steps = [held if (lake / held.path).is_published() else aside for held, aside in candidates]
    return IngestPlan(lake, table, request, Selection(), steps)


def validated_selection(kind: str, request: Input, base: Path) -> Selection:
    for option in ("columns", *TIME_FILTERS, *NAME_FILTERS):
        kinds = [other.name for other in KINDS.values() if other.allows(option)]
        if getattr(request, option) is not None and kind not in kinds:
            raise UsageError(f"`{option}` is an option of {' and '.join(kinds)}, not of {kind}.")
    if request.last is not None:
        months_of(request.last)
    return selection_of(request, base)


def describe(kind: str, options: dict[str, Any]) -> str:
    def short(value: Any) -> str:
        return (
            format_list(value) if isinstance(value, list) else f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}"
        )

    return f"{kind} with " + (
        "; ".join(f"{name} {short(value)}" for name, value in options.items()) or "the standard options"
    )


def _files(
    request: Input, base: Path, lake: StoragePath, cluster: Cluster, remember: bool, patient: bool
) -> tuple[list[InputFile], list[str]]:
    """The files that are whole, and the names of those that are not."""
    if not request.patterns:
        return [], []
    if cluster.is_queued_for:  # with nothing new, this spares starting it
        with suppress(TastemillError), translate_io_errors():
            found, unfinished = list_files(request, base, lake, patient)
            known = [identify(file, lake, remember=False, only_known=True) for file in found if file not in unfinished]
            return known, [file.url for file in unfinished]
    roots = (root_of(pattern, base, request.storage_options) for pattern in request.patterns)
    for root in [] if cluster.is_local else list({root.path: root for root in roots}.values())[:CHECKED_ROOTS]:
        cluster.check_reach(root.url, root.exists)
    ((found, unfinished),) = cluster.map(partial(list_files, base=base, lake=lake, patient=patient), [request])
    whole = [file for file in found if file not in unfinished]
    return cluster.map(partial(identify, lake=lake, remember=remember), whole), [file.url for file in unfinished]


def list_files(
    request: Input, base: Path, lake: StoragePath, patient: bool
) -> tuple[list[StoragePath], list[StoragePath]]:
    found = find_files(request, base, lake)
    return found, growing(found, parse_duration(request.min_age or "0s")) if patient else []


def _steps(
    kind: str, files: list[InputFile], options: dict[str, Any], request: Input, table: str
) -> list[Step[Source]]:
    reading, home = ReadOptions(options, request.hints, request.max_bad_share), f"{table}/source={{key}}"
    distinct = {file.digest: file for file in reversed(files)}
    return [
        source_step(
            KINDS[kind], file, reading, path_template=home, label=str(file), size=file.size, side_outputs=("rejects",)
        )
        for file in sorted(distinct.values(), key=lambda file: (file.place.name, str(file)))
    ]


def _default_table(kind: Kind, options: dict[str, Any]) -> str:
    """Readable where that is short, and else with a hash."""
    if not options:
        return kind.name
    chosen = [column for column in options.get("columns", []) if column not in kind.key_columns]
    name = "_".join([kind.name, *(chosen or ["narrow"])])
    if list(options) == ["columns"] and len(name) <= MAX_TABLE_NAME_LENGTH:
        return name
    hint = re.sub(r"\W+", "", "_".join(options.get("subreddits", [])[:3]), flags=re.ASCII)[:40]
    return "_".join(filter(None, [kind.name, hint, fingerprint(options)[:8]]))


def _check_name(table: str) -> None:
    if not re.fullmatch(rf"[A-Za-z][\w-]{{0,{MAX_TABLE_NAME_LENGTH - 1}}}", table, re.ASCII):
        raise UsageError(
            f"{table!r} cannot name a table. Start with a letter, and use up to 64 letters, digits, _ and -."
        )

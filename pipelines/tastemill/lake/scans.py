"""Reading several sources together, so that a row which is in more than one of them counts once.

A source is one ingested file, and its parts are the Parquet files in which it is stored. Its key is the hash
that identifies it. Two sources may share rows, as overlapping dumps of comments do. The one with the lower key is the
*winner*: it keeps the shared rows, and they are dropped from the *loser* as it is read. Ids are compared only
between parts whose time spans overlap, so sources that cover different times cost nothing extra.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyroaring import BitMap64

from tastemill.errors import InputError
from tastemill.lake.ids import drop_seen, id_numbers, id_set
from tastemill.lake.selection import Selection
from tastemill.lake.sources import Part, Source
from tastemill.lake.storage_path import StoragePath


@dataclass(frozen=True)
class PartFile:
    """The location of one Parquet file of a source."""

    source: str  # identifies the source in cache keys
    name: str  # the file's path within `folder`
    folder: StoragePath = field(compare=False)

    def cache_key(self) -> dict[str, Any]:
        """Identify the file without its folder, so that moving the lake invalidates no cached step."""
        return {"source": self.source, "name": self.name}

    def count_rows(self) -> int:
        """Return the number of rows in the file."""
        return self.folder.count_rows(self.name)

    def ids(self) -> BitMap64:
        """Read the file's column `id` into a bitmap."""
        ids = self.folder.read_table(self.name, ["id"])["id"]
        return id_set(id_numbers(ids))


@dataclass(frozen=True)
class ScanTask:
    """An independent unit of reading: consecutive parts of one source and one month."""

    month: str  # YYYY-MM, or empty if the rows have no time
    rows: int  # in `parts`, before any are dropped
    parts: tuple[PartFile, ...]
    dedup_against: tuple[PartFile, ...]  # parts of winning sources: a row whose id is in one of them is dropped
    selection: Selection = Selection()

    def cache_key(self) -> dict[str, Any]:
        """Return what decides the rows that the task reads."""
        return {"parts": self.parts, "dedup_against": self.dedup_against, "selection": self.selection}

    def read(self, columns: list[str] | None = None, **options: Any) -> Iterator[pa.Table]:
        """Yield each part's selected rows, except those that a winner holds. `options` go to the Parquet reader."""
        seen_ids = _read_ids(self.dedup_against)
        columns_to_read = self._with_filter_columns(columns)
        for part in self.parts:
            rows = part.folder.read_table(part.name, columns_to_read, **options)
            if self.dedup_against:
                rows = drop_seen(rows, seen_ids)
            rows = self.selection.apply(rows)
            yield rows if columns is None else rows.select(columns)

    def _with_filter_columns(self, columns: list[str] | None) -> list[str] | None:
        """Add the columns that are needed to decide which rows to keep. None stands for all columns."""
        if columns is None:
            return None
        needed = [*columns, *self.selection.columns]
        if self.dedup_against:
            needed.append("id")
        return list(dict.fromkeys(needed))


def plan_scans(sources: Iterable[Source], max_rows: int) -> list[ScanTask]:
    """Divide the selected rows of the sources into tasks of up to `max_rows` rows. A part is never split.

    Raise InputError if two sources overlap in time and lack the ids to tell which rows they share.
    """
    sources = sorted(sources, key=lambda source: source.key)
    winners_by_loser = defaultdict(list)
    for winner, loser in overlaps(sources):
        winners_by_loser[loser.key].append(winner)

    tasks = []
    for source in sources:
        for month, parts in _group_parts(source, max_rows):
            selection = _narrow_selection(source.selection, parts)
            if selection is None:
                continue
            dedup_against = []
            for winner in winners_by_loser[source.key]:
                dedup_against += _overlapping_files(winner, source, parts)
            task = ScanTask(
                month=month,
                rows=sum(part.rows for part in parts),
                parts=tuple(PartFile(source.key, part.name, source.folder) for part in parts),
                dedup_against=tuple(dedup_against),
                selection=selection,
            )
            tasks.append(task)
    return tasks


def overlaps(sources: Iterable[Source]) -> list[tuple[Source, Source]]:
    """Return each pair of sources that cover some of the same time, as (winner, loser)."""
    by_key = {source.key: source for source in sources}
    spans: list[tuple[int, int, str]] = []
    for key, source in by_key.items():
        spans += [(part.span.first, part.span.last, key) for part in source.metadata.parts if part.span]

    # Sweep through time, which avoids comparing every source with every other.
    pairs: set[tuple[str, str]] = set()
    active_until: dict[str, int] = {}  # by source key: the latest end of the spans that have begun
    for first, last, key in sorted(spans):
        active_until = {other: end for other, end in active_until.items() if end >= first}
        for other in active_until:
            if other != key:
                pairs.add((min(key, other), max(key, other)))
        active_until[key] = max(last, active_until.get(key, last))
    return [(by_key[winner], by_key[loser]) for winner, loser in sorted(pairs)]


def count_shared_rows(winner: Source, loser: Source) -> int | None:
    """Count the rows that both sources hold. Return None if ids are missing where the two overlap."""
    try:
        winner_files = _overlapping_files(winner, loser, loser.metadata.parts)
        loser_files = _overlapping_files(loser, winner, winner.metadata.parts)
    except InputError:
        return None
    return _read_ids(winner_files).intersection_cardinality(_read_ids(loser_files))


def _group_parts(source: Source, max_rows: int) -> Iterator[tuple[str, list[Part]]]:
    """Yield a month and consecutive parts of it, which have at most `max_rows` rows unless there is only one."""
    parts_by_month = defaultdict(list)
    for part in source.metadata.parts:
        month = part.span.month if part.span else ""
        parts_by_month[month].append(part)

    for month, parts in sorted(parts_by_month.items()):
        group: list[Part] = []
        group_rows = 0
        for part in parts:
            if group and group_rows + part.rows > max_rows:
                yield month, group
                group = []
                group_rows = 0
            group.append(part)
            group_rows += part.rows
        yield month, group


def _narrow_selection(selection: Selection, parts: list[Part]) -> Selection | None:
    """Drop the time bounds that all rows of the parts meet. Return None if the parts lie outside the bounds.

    A task's selection enters the cache keys of the steps that read it. Without needless bounds, a sliding time window
    still gets cache hits for the months that lie wholly inside it.
    """
    spans = [part.span for part in parts if part.span]
    if not spans:
        return selection
    first = min(span.first for span in spans)
    last = max(span.last for span in spans)
    return selection.for_time_span(first, last)


def _overlapping_files(source: Source, other: Source, other_parts: Sequence[Part]) -> list[PartFile]:
    """Return the files of `source` that overlap in time with the given parts of `other`.

    Raise InputError if a row on either side of an overlap has no id.
    """
    other_spans = [part.span for part in other_parts if part.span]
    files = []
    for part in source.metadata.parts:
        if part.span is None:
            continue
        overlapping = [span for span in other_spans if span.overlaps(part.span)]
        if not overlapping:
            continue
        if any(span.without_id for span in [part.span, *overlapping]):
            raise InputError(
                f"{source.metadata.file} and {other.metadata.file} cover the same time in {part.span.month}, "
                f"and some of their {source.metadata.kind} have no id, so repeats cannot be told apart.\n"
                "Use one of the two, join them into one file, or export them again with the field `id`."
            )
        files.append(PartFile(source.key, part.name, source.folder))
    return files


def _read_ids(files: Iterable[PartFile]) -> BitMap64:
    ids = BitMap64()
    for file in files:
        ids |= file.ids()
    return ids

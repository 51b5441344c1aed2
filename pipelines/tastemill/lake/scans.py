"""Reading sources together so that each comment counts once. The source with the lowest key keeps it."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import pyarrow as pa
from pyroaring import BitMap64

from tastemill.errors import InputError
from tastemill.lake.ids import drop_seen, id_numbers, id_set
from tastemill.lake.selection import Selection
from tastemill.lake.sources import Part, Source, TimeSpan
from tastemill.lake.storage_path import StoragePath


@dataclass(frozen=True)
class PartFile:
    source: str
    name: str
    folder: StoragePath = field(compare=False)

    def cache_key(self) -> dict[str, Any]:
        """Identify the file wherever the lake lies."""
        return {"source": self.source, "name": self.name}

    def rows(self) -> int:
        return self.folder.count_rows(self.name)

    def ids(self) -> BitMap64:
        return id_set(id_numbers(self.folder.read_table(self.name, ["id"])["id"]))


@dataclass(frozen=True)
class ScanTask:
    """Consecutive parts of one source and month, and the parts of other sources that win over them."""

    month: str
    rows: int
    parts: tuple[PartFile, ...]
    dedup_against: tuple[PartFile, ...]
    selection: Selection = Selection()

    def cache_key(self) -> dict[str, Any]:
        """Return what decides the rows that it reads."""
        return {"parts": self.parts, "dedup_against": self.dedup_against, "selection": self.selection}

    def read(self, columns: list[str] | None = None, **options: Any) -> Iterator[pa.Table]:
        taken = _ids(self.dedup_against)
        checked = [*self.selection.columns, *["id"] * bool(self.dedup_against)]
        needed = None if columns is None else list(dict.fromkeys([*columns, *checked]))
        for part in self.parts:
            rows = part.folder.read_table(part.name, needed, **options)
            rows = self.selection.apply(drop_seen(rows, taken) if self.dedup_against else rows)
            yield rows if columns is None else rows.select(columns)


def plan_scans(sources: Iterable[Source], most_rows: int) -> list[ScanTask]:
    """Cut sources into stretches of up to `most_rows` rows, or one part."""
    sources = sorted(sources, key=lambda source: source.key)
    winners = defaultdict(list)
    for winner, loser in overlaps(sources):
        winners[loser.key].append(winner)
    return [
        ScanTask(
            month,
            sum(part.rows for part in parts),
            tuple(PartFile(source.key, part.name, source.folder) for part in parts),
            tuple(rival for winner in winners[source.key] for rival in _rivals(winner, source, parts)),
            selection,
        )
        for source in sources
        for month, parts in _runs_of_parts(source, most_rows)
        # Only what is left to check enters a step's key, so a window that moves on reuses the months inside it.
        if (selection := _left_to_check(source.selection, parts))
    ]


def shared_comments(winner: Source, loser: Source) -> int | None:
    """None if ids are missing where the two overlap."""
    try:
        ours, theirs = (
            list(_rivals(one, other, other.metadata.parts)) for one, other in [(winner, loser), (loser, winner)]
        )
    except InputError:
        return None
    return _ids(ours).intersection_cardinality(_ids(theirs))


def _ids(parts: Iterable[PartFile]) -> BitMap64:
    return reduce(operator.ior, (part.ids() for part in parts), BitMap64())


def _left_to_check(selection: Selection, parts: list[Part]) -> Selection | None:
    spans = [part.span for part in parts if part.span]
    return selection.within(min(span.first for span in spans), max(span.last for span in spans)) if spans else selection


def overlaps(sources: Iterable[Source]) -> list[tuple[Source, Source]]:
    """The pairs of sources that cover some of the same time, the lower key first."""
    by_key = {source.key: source for source in sources}
    spans = sorted(
        (part.span.first, part.span.last, key)
        for key, source in by_key.items()
        for part in source.metadata.parts
        if part.span
    )
    pairs: set[tuple[str, str]] = set()
    open_until: dict[str, int] = {}
    for first, last, key in spans:
        open_until = {other: end for other, end in open_until.items() if end >= first}
        pairs.update((min(key, other), max(key, other)) for other in open_until if other != key)
        open_until[key] = max(last, open_until.get(key, last))
    return [(by_key[winner], by_key[loser]) for winner, loser in sorted(pairs)]


def _runs_of_parts(source: Source, most_rows: int) -> Iterator[tuple[str, list[Part]]]:
    by_month = defaultdict(list)
    for part in source.metadata.parts:
        by_month[part.span.month if part.span else ""].append(part)
    for month, parts in sorted(by_month.items()):
        run: list[Part] = []
        for part in parts:
            if run and sum(earlier.rows for earlier in run) + part.rows > most_rows:
                yield month, run
                run = []
            run.append(part)
        yield month, run


def _rivals(winner: Source, loser: Source, parts: Sequence[Part]) -> Iterator[PartFile]:
    for rival in winner.metadata.parts:
        met = [part.span for part in parts if part.span and _meet(part.span, rival.span)]
        if met and rival.span:
            if any(span.without_id for span in [rival.span, *met]):
                raise InputError(
                    f"{winner.metadata.file} and {loser.metadata.file} cover the same time in {rival.span.month}, "
                    "and some of their comments have no id, so repeats cannot be told apart.\n"
                    "Use one of the two, join them into one file, or export them again with the field `id`."
                )
            yield PartFile(winner.key, rival.name, winner.folder)


def _meet(one: TimeSpan, other: TimeSpan | None) -> bool:
    return other is not None and one.first <= other.last and other.first <= one.last

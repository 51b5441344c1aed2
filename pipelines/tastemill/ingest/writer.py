"""Gathering batches into the Parquet parts of a source, and its bad rows into `rejects`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tastemill.errors import InputError
from tastemill.ingest.fields import Batch, Reject
from tastemill.ingest.prefetch import prefetch_map
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import REJECTS
from tastemill.lake.sources import Part, SourceMetadata

PART_BYTES = 48 << 20  # in memory
PARTS_AHEAD = 2
TOLERATED_REJECTS = 20
SHOWN_REJECTS = 5
HOPELESS_REJECTS = 50_000  # with no good row before them

WriteParts = Callable[[Draft, str, pa.Table], list[Part]]


@dataclass
class Tally:
    """What has been written of a source, or of one piece of it."""

    parts: list[Part] = field(default_factory=list)
    rows: int = 0
    repeats: int = 0
    rejects: int = 0
    first_rejects: list[str] = field(default_factory=list)
    generated: bool = False
    unselected: int = 0
    matched: set[tuple[str, str]] = field(default_factory=set)


class SourceWriter:
    """Names and boundaries of parts depend only on the order of the rows."""

    def __init__(self, draft: Draft, pool: Executor, piece: int, is_sample: Callable[[pa.Table], bool]) -> None:
        self.tally = Tally()
        self._draft, self._pool, self._piece, self._is_sample = draft, pool, piece, is_sample
        self._files = 0
        self._unwritten: list[Reject] = []
        self._unwritten_bytes = 0

    def write(self, file: str, batches: Iterable[Batch], write_parts: WriteParts) -> None:
        named = ((self._next_name(), rows) for rows in self._gather(file, batches))
        for parts in prefetch_map(lambda item: write_parts(self._draft, *item), named, self._pool, PARTS_AHEAD):
            self.tally.parts += parts
        self._write_rejects(file)

    def _gather(self, file: str, batches: Iterable[Batch]) -> Iterator[pa.Table]:
        tally, size = self.tally, 0
        gathered: list[pa.Table] = []
        for rows, rejects, *_ in batches:
            tally.rows += len(rows)
            self._keep(file, rejects)
            if (
                not tally.rows + tally.repeats + tally.unselected
                and not self._piece
                and tally.rejects > HOPELESS_REJECTS
            ):
                raise _too_many(file, "has no good row among its first", tally.rejects, tally.first_rejects)
            if len(rows):
                tally.generated |= self._is_sample(rows[:20])
                gathered.append(rows)
                size += rows.nbytes
            if size >= PART_BYTES:
                yield pa.concat_tables(gathered)
                gathered, size = [], 0
        if gathered:
            yield pa.concat_tables(gathered)

    def _keep(self, file: str, rejects: list[Reject]) -> None:
        shown = self.tally.first_rejects
        for line, reason, record in rejects[: SHOWN_REJECTS - len(shown)]:
            shown.append(f"line {line:,}: {reason}: {record[:100].decode(errors='replace')!r}")
        self.tally.rejects += len(rejects)
        self._unwritten += rejects
        self._unwritten_bytes += sum(len(reject.record) + 200 for reject in rejects)
        if self._unwritten_bytes >= PART_BYTES:
            self._write_rejects(file)

    def _write_rejects(self, file: str) -> None:
        if self._unwritten:
            columns: list[Any] = [[file] * len(self._unwritten), *zip(*self._unwritten, strict=True)]
            self._draft.write_table(f"rejects/{self._next_name()}", pa.table(columns, schema=REJECTS))
            self._unwritten, self._unwritten_bytes = [], 0

    def _next_name(self) -> str:
        self._files += 1
        return f"part-{self._piece:04}-{self._files - 1:05}.parquet"


def check_rejects(contents: SourceMetadata, most: float) -> None:
    good = contents.rows - sum(part.gaps for part in contents.parts) + contents.repeats + contents.unselected
    total = good + contents.rejects
    if not total:
        raise InputError(f"{contents.file} holds no {contents.kind}. Remove it from the inputs, or fetch it again.")
    if not good:
        raise _too_many(contents.file, "has no good row among its", total, contents.first_rejects)
    if contents.rejects > max(TOLERATED_REJECTS, most * total):
        finding = f"has {contents.rejects:,} bad rows, more than {100 * most:g}% of its"
        advice = "Mend them, or raise max_bad_share (--max-bad-share) to keep them in the table `rejects`."
        raise _too_many(contents.file, finding, total, contents.first_rejects, advice)


def _too_many(
    file: str, finding: str, total: int, first: list[str], advice: str = "Check that it is the right file."
) -> InputError:
    shown = "".join(f"\n  {reject}" for reject in first)
    return InputError(f"{file} {finding} {total:,} rows. The first:{shown}\n{advice}")

"""Gathering batches into the Parquet parts of a source, and its bad rows into `rejects`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tastemill.errors import InputError
from tastemill.ingest.fields import Batch, Reject
from tastemill.ingest.inflate import DamagedStream
from tastemill.ingest.lines import RecordTooLong
from tastemill.ingest.overlapped import map_ahead
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import REJECTS
from tastemill.lake.sources import Contents, Part

PART_BYTES = 48 << 20  # in memory
TOLERATED_REJECTS = 20
SHOWN_REJECTS = 5
HOPELESS_REJECTS = 50_000  # with no good row before them


@dataclass
class SourceWriter:
    """Writes a source, or one piece of it. Names and boundaries depend only on the order of the rows."""

    draft: Draft
    file: str
    piece: int = 0
    parts: list[Part] = field(default_factory=list)
    rows: int = 0
    rejects: int = 0
    first_rejects: list[str] = field(default_factory=list)
    _unwritten: list[Reject] = field(default_factory=list)
    _unwritten_bytes: int = 0

    def write(
        self,
        batches: Iterable[Batch],
        write_parts: Callable[[Draft, str, pa.Table], list[Part]],
        pool: Executor,
        ahead: int,
    ) -> None:
        def write_one(numbered: tuple[int, pa.Table]) -> list[Part]:
            return write_parts(self.draft, self._name(numbered[0]), numbered[1])

        for parts in map_ahead(write_one, enumerate(self._gather(batches)), pool, ahead):
            self.parts += parts
        self._write_rejects()

    @contextmanager
    def explaining(self, kind: str) -> Iterator[None]:
        """Say in which file, and how far into it, the reading stopped."""
        try:
            yield
        except DamagedStream as damage:
            place = f", after {self.rows:,} {kind}" if self.rows and not self.piece else ""
            raise InputError(
                f"{self.file} {damage}{place}.\n"
                "The download is probably incomplete. Nothing from this file was stored; fetch it again and rerun."
            ) from None
        except RecordTooLong as excess:
            raise InputError(
                f"{self.file}: {excess}.\nNothing from this file was stored. Check that each record has its own line."
            ) from None

    def _gather(self, batches: Iterable[Batch]) -> Iterator[pa.Table]:
        gathered: list[pa.Table] = []
        size = 0
        for rows, rejects in batches:
            self.rows += len(rows)
            self._keep(rejects)
            if not self.rows and not self.piece and self.rejects > HOPELESS_REJECTS:
                raise too_many_rejects(self.file, "has no good row among its first", self.rejects, self.first_rejects)
            if len(rows):
                gathered.append(rows)
                size += rows.nbytes
            if size >= PART_BYTES:
                yield pa.concat_tables(gathered)
                gathered, size = [], 0
        if gathered:
            yield pa.concat_tables(gathered)

    def _keep(self, rejects: list[Reject]) -> None:
        for line, reason, record in rejects[: SHOWN_REJECTS - len(self.first_rejects)]:
            self.first_rejects.append(f"line {line:,}: {reason}: {record[:100].decode(errors='replace')!r}")
        self.rejects += len(rejects)
        self._unwritten += rejects
        self._unwritten_bytes += sum(len(reject.record) + 200 for reject in rejects)
        if self._unwritten_bytes >= PART_BYTES:
            self._write_rejects()

    def _write_rejects(self) -> None:
        if self._unwritten:
            columns: list[Any] = [[self.file] * len(self._unwritten), *zip(*self._unwritten, strict=True)]
            self.draft.write_table(f"rejects/{self._name(self.rejects)}", pa.table(columns, schema=REJECTS))
            self._unwritten, self._unwritten_bytes = [], 0

    def _name(self, number: int) -> str:
        return f"part-{self.piece:04}-{number:05}.parquet"


def check_rejects(contents: Contents, most: float) -> None:
    total = contents.rows + contents.repeats + contents.rejects
    if not total:
        raise InputError(f"{contents.file} holds no {contents.kind}. Remove it from the inputs, or fetch it again.")
    if not contents.rows:
        raise too_many_rejects(contents.file, "has no good row among its", total, contents.first_rejects)
    if contents.rejects > max(TOLERATED_REJECTS, most * total):
        finding = f"has {contents.rejects:,} bad rows, more than {100 * most:g}% of its"
        advice = "Mend them, or raise max_bad_share (--max-bad-share) to keep them in the table `rejects`."
        raise too_many_rejects(contents.file, finding, total, contents.first_rejects, advice)


def too_many_rejects(
    file: str, finding: str, total: int, first: list[str], advice: str = "Check that it is the right file."
) -> InputError:
    shown = "".join(f"\n  {reject}" for reject in first)
    return InputError(f"{file} {finding} {total:,} rows. The first:{shown}\n{advice}")

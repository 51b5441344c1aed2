"""The step that makes a source of a file, for any kind of input."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

from pyroaring import BitMap64

from tastemill.engine.step import Step, step
from tastemill.engine.storage import Storage
from tastemill.engine.task import worker_threads
from tastemill.errors import InputError, UnreadableError
from tastemill.ingest.context import IngestContext
from tastemill.ingest.discovery import InputFile
from tastemill.ingest.fields import InputTable, ReadSpec, errors_naming_file
from tastemill.ingest.kinds.kind import Kind
from tastemill.ingest.prefetch import SparePool
from tastemill.ingest.readers import sqlite
from tastemill.ingest.readers.decompress import window_memory
from tastemill.ingest.readers.tables import read_tables
from tastemill.ingest.request import Hints, ReadOptions
from tastemill.ingest.writer import SHOWN_REJECTS, SourceWriter, Tally, check_rejects
from tastemill.lake.publish import Draft
from tastemill.lake.sources import Source, SourceMetadata, load_source

MAX_THREADS = 4  # one thread inflates no more than these can parse and write
STREAM_MEMORY = 800 << 20  # besides the zstd window
SQLITE_SHARE_BYTES = 128 << 20


def source_step(kind: Kind, file: InputFile, reading: ReadOptions, **details: Any) -> Step[Source]:
    if not file.head.startswith(sqlite.MAGIC):
        details["memory"] = window_memory(file.head, file.size) + min(STREAM_MEMORY, (32 << 20) + 50 * file.size)
    else:
        sqlite.check_settled(file)
        shares = -(-file.size // SQLITE_SHARE_BYTES) if kind.splittable else 1
        details["pieces"] = tuple(partial(_write, kind, file, reading, (share, shares)) for share in range(shares))
    return step("ingest", ingest, kind, file, reading, stored_as=Storage(load_source), **details)


def ingest(
    draft: Draft, kind: Kind, file: InputFile, reading: ReadOptions, pieces: list[tuple[Tally, BitMap64]] | None = None
) -> SourceMetadata:
    seen, tallies = BitMap64(), []
    for share, (tally, ids) in enumerate(pieces or [_write(kind, file, reading, None, draft)]):
        if pieces and seen.intersect(ids):  # rare: the piece repeats a row of an earlier one
            for part in tally.parts:
                draft.remove(part.name)
            for name in [name for name in draft.files if name.startswith(f"rejects/part-{share:04}-")]:
                draft.remove(name)
            tally, ids = _write(kind, file, reading, (share, len(pieces)), draft, seen)
        seen |= ids
        tallies.append(tally)
    file.check_unchanged()
    contents = SourceMetadata(
        kind=kind.name,
        options=reading.options,
        file=str(file),
        digest=file.digest,
        parts=[part for tally in tallies for part in tally.parts],
        repeats=sum(tally.repeats for tally in tallies),
        rejects=sum(tally.rejects for tally in tallies),
        first_rejects=[reject for tally in tallies for reject in tally.first_rejects][:SHOWN_REJECTS],
        generated=any(tally.generated for tally in tallies),
        unselected=sum(tally.unselected for tally in tallies),
        matched=sorted({match for tally in tallies for match in tally.matched}),
    )
    check_rejects(contents, reading.max_bad_share)
    return contents


def could_hold(kind: Kind, file: InputFile, hints: Hints) -> bool:
    """Whether the file has the columns of this kind."""
    wanted = ReadSpec(kind.fields_for({}), hints)
    with closing(_tables(file, wanted, (0, 1) if file.head.startswith(sqlite.MAGIC) else None)) as tables:
        try:
            return next(tables, None) is not None
        except (InputError, UnreadableError):
            return False


def _tables(file: InputFile, wanted: ReadSpec, share: tuple[int, int] | None) -> Generator[InputTable]:
    yield from [sqlite.read_share(file, wanted, *share)] if share else read_tables(file, wanted)


def _write(
    kind: Kind,
    file: InputFile,
    reading: ReadOptions,
    share: tuple[int, int] | None,
    draft: Draft,
    seen: BitMap64 | None = None,
) -> tuple[Tally, BitMap64]:
    threads = 1 if share else min(worker_threads(), MAX_THREADS)
    wanted = ReadSpec(kind.fields_for(reading.options), reading.hints, reading.selection)
    piece = share[0] if share else 0
    with closing(_tables(file, wanted, share)) as tables, SparePool(threads) as pool, errors_naming_file(str(file)):
        writer = SourceWriter(draft, pool, piece, kind.is_sample)
        intake = IngestContext(
            writer, pool, blocks_ahead=threads + 1, seen_ids=BitMap64(seen or ()), selection=wanted.selection
        )
        for table in tables:
            with errors_naming_file(
                table.name, lambda: f", after {rows:,} rows" if (rows := writer.tally.rows) and not piece else ""
            ):
                kind.store(table, intake)
    intake.seen_ids.run_optimize()
    return writer.tally, intake.seen_ids

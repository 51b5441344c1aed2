"""Reddit comments, from JSON lines or SQLite."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyroaring import BitMap64

from tastemill.errors import InputError, UsageError, listing, suggest
from tastemill.ingest import sqlite
from tastemill.ingest.comment_parts import write_months
from tastemill.ingest.fields import Batch, Fields
from tastemill.ingest.files import InputFile
from tastemill.ingest.inflate import compression_of, inflate, window_memory
from tastemill.ingest.json_lines import field_names, parse_lines
from tastemill.ingest.lines import Lines, line_blocks
from tastemill.ingest.overlapped import map_ahead
from tastemill.ingest.request import Reading
from tastemill.ingest.writer import SHOWN_REJECTS, SourceWriter, check_rejects
from tastemill.lake.ids import distinct_ids, drop_seen
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import COMMENTS, OTHER_COMMENT_FIELDS, RESERVED_COLUMNS
from tastemill.lake.sources import Contents, Part, Source, load_source
from tastemill.steps.step import Step, step
from tastemill.steps.storage import Storage
from tastemill.steps.task import worker_threads

REQUIRED = ("author", "subreddit", "created_utc")
ALWAYS_KEPT = ("id", *REQUIRED)
KNOWN_FIELDS = pa.unify_schemas([COMMENTS, OTHER_COMMENT_FIELDS])
MOST_THREADS = 4  # one thread inflates no more than these can parse and write
STREAM_MEMORY = 800 << 20  # besides the zstd window
SQLITE_SHARE_BYTES = 256 << 20
SAMPLED_LINES = 1000
PADDING = b"\0\xef\xbb\xbf \t\r\n"


def settle_columns(columns: Iterable[str]) -> list[str]:
    """The columns to store, in one order however they were asked for."""
    wanted = {*ALWAYS_KEPT, *(name.strip().lower() for name in columns)}
    for name in wanted:
        if name in RESERVED_COLUMNS:
            raise UsageError(f"{name!r} cannot be a column: the lake's folders use {', '.join(RESERVED_COLUMNS)}.")
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise UsageError(f"{name!r} is not the name of a field. {suggest(name, KNOWN_FIELDS.names)}")
    return [name for name in COMMENTS.names if name in wanted] + sorted(wanted - set(COMMENTS.names))


def comments_step(file: InputFile, reading: Reading, **details: Any) -> Step[Source]:
    if file.head.startswith(sqlite.MAGIC):
        sqlite.check_settled(file)
        shares = -(-file.size // SQLITE_SHARE_BYTES)
        details["pieces"] = tuple(partial(_write_share, file, reading, share, shares) for share in range(shares))
    else:
        details["memory"] = window_memory(file.head, file.size) + min(STREAM_MEMORY, (32 << 20) + 50 * file.size)
    return step(ingest_comments, file, reading, stored_as=Storage(load_source), **details)


@dataclass(frozen=True)
class _Written:
    parts: list[Part]
    ids: BitMap64
    repeats: int
    rejects: int
    first_rejects: list[str]


def ingest_comments(draft: Draft, file: InputFile, reading: Reading, pieces: list[_Written] | None = None) -> Contents:
    pieces = _without_repeats(draft, file, reading, pieces) if pieces else [_write_dump(draft, file, reading)]
    file.check_unchanged()
    contents = Contents(
        kind="comments",
        options=reading.options,
        file=str(file),
        parts=[part for piece in pieces for part in piece.parts],
        repeats=sum(piece.repeats for piece in pieces),
        rejects=sum(piece.rejects for piece in pieces),
        first_rejects=[reject for piece in pieces for reject in piece.first_rejects][:SHOWN_REJECTS],
    )
    check_rejects(contents, reading.max_bad_share)
    return contents


def _write_dump(draft: Draft, file: InputFile, reading: Reading) -> _Written:
    """This thread inflates, while the pool parses and writes."""
    fields, compression = _fields(reading), compression_of(file.head)
    threads = min(worker_threads(), MOST_THREADS)
    ahead = threads + 1
    with file.open() as raw, ThreadPoolExecutor(threads) as pool:
        blocks = _checked(line_blocks(inflate(raw, compression), buffers=ahead + 1), file, fields)
        batches = map_ahead(lambda lines: _with_ids(parse_lines(lines, fields, bool(compression))), blocks, pool, ahead)
        return _write(SourceWriter(draft, str(file)), batches, BitMap64(), pool)


def _write_share(
    file: InputFile, reading: Reading, share: int, shares: int, draft: Draft, seen: BitMap64 | None = None
) -> _Written:
    def batches() -> Iterator[Batch]:
        table = sqlite.find_table(file, REQUIRED)
        _check_fields(file, fields, [table.columns])
        yield from sqlite.read_share(file, table, fields, share, shares)

    fields = _fields(reading)
    with ThreadPoolExecutor(1) as pool:
        return _write(SourceWriter(draft, str(file), share), map(_with_ids, batches()), BitMap64(seen or ()), pool)


def _without_repeats(draft: Draft, file: InputFile, reading: Reading, pieces: list[_Written]) -> list[_Written]:
    """Write again the rare piece that repeats a comment of an earlier one."""
    seen, kept = BitMap64(), []
    for share, piece in enumerate(pieces):
        if seen.intersect(piece.ids):
            for part in piece.parts:
                draft.remove(part.name)
            piece = _write_share(file, reading, share, len(pieces), draft, seen)
        seen |= piece.ids
        kept.append(piece)
    return kept


def _with_ids(batch: Batch) -> tuple[Batch, BitMap64 | None]:
    return batch, distinct_ids(batch.rows)


def _write(
    writer: SourceWriter, batches: Iterable[tuple[Batch, BitMap64 | None]], seen: BitMap64, pool: ThreadPoolExecutor
) -> _Written:
    repeats = 0

    def each_once() -> Iterator[Batch]:
        nonlocal repeats
        for (rows, rejects), ids in batches:
            new = drop_seen(rows, seen, ids)
            repeats += len(rows) - len(new)
            yield Batch(new, rejects)

    with writer.explaining("comments"):
        writer.write(each_once(), write_months, pool, ahead=2)
    seen.run_optimize()
    return _Written(writer.parts, seen, repeats, writer.rejects, writer.first_rejects)


def _fields(reading: Reading) -> Fields:
    names = reading.options.get("columns", COMMENTS.names)
    known = KNOWN_FIELDS.names
    return Fields(pa.schema(KNOWN_FIELDS.field(n) if n in known else (n, pa.string()) for n in names), REQUIRED)


def _checked(blocks: Iterator[Lines], file: InputFile, fields: Fields) -> Iterator[Lines]:
    """Look at the first records before the heavy work starts."""
    for lines in blocks:
        if lines.first == 1 and len(lines.text):
            if records := field_names(lines, SAMPLED_LINES):
                _check_fields(file, fields, records)
            elif (start := lines.text[0].as_py().strip(PADDING)) and (start == b"{" or not start.startswith(b"{")):
                raise InputError(
                    f"{file} is neither JSON lines nor SQLite. It starts with {repr(start[:80])[1:]}.\n"
                    "Give a dump with one JSON object on each line, plain or as zst, bz2, xz or gz."
                )
        yield lines


def _check_fields(file: InputFile, fields: Fields, records: list[list[str]]) -> None:
    submissions = sum("title" in names and "body" not in names and "parent_id" not in names for names in records)
    if submissions:
        raise InputError(
            f"{file} holds submissions, not comments: its records have a title and no body.\n"
            "Comment dumps are named RC_*, and those of submissions RS_*."
        )
    found = {name for names in records for name in names}
    for name in fields.schema.names:
        # The known fields come and go over the years. Any other that is absent is taken for a slip.
        if name not in found and (name in REQUIRED or name not in KNOWN_FIELDS.names):
            hint = suggest(name, found if name in REQUIRED else found | set(KNOWN_FIELDS.names))
            has = f" It has {listing(sorted(found), most=30)}." if hint.startswith("Did") else ""
            raise InputError(f"{file} has no field {name!r}. {hint}{has}")

"""Reddit comments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import UnreadableError, UsageError, suggest
from tastemill.ingest.fields import Batch, Fields, InputTable
from tastemill.ingest.kinds.by_month import write_months
from tastemill.ingest.request import ReadOptions
from tastemill.ingest.source import IngestContext, Kind
from tastemill.lake.ids import distinct_ids, drop_seen
from tastemill.lake.schemas import COMMENTS, KNOWN_COMMENT_FIELDS, RESERVED_COLUMNS, SAMPLE_AUTHOR, comment_schema

REQUIRED = ("author", "subreddit", "created_utc")
ALWAYS_KEPT = ("id", *REQUIRED)


def settle_columns(columns: Iterable[str]) -> list[str]:
    """The columns to store, in one order however they were asked for."""
    wanted = {*ALWAYS_KEPT, *(name.strip().lower() for name in columns)}
    for name in wanted:
        if name in RESERVED_COLUMNS:
            raise UsageError(f"{name!r} cannot be a column: the lake's folders use {', '.join(RESERVED_COLUMNS)}.")
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise UsageError(f"{name!r} is not the name of a field. {suggest(name, KNOWN_COMMENT_FIELDS.names)}")
    return [name for name in COMMENTS.names if name in wanted] + sorted(wanted - set(COMMENTS.names))


def has_sample_author(rows: pa.Table, column: str = "author") -> bool:
    return bool(pc.any(pc.starts_with(rows[column], SAMPLE_AUTHOR)).as_py())


def _fields(reading: ReadOptions) -> Fields:
    names, known = reading.options.get("columns", COMMENTS.names), tuple(KNOWN_COMMENT_FIELDS.names)
    return Fields(
        "comments",
        comment_schema(names),
        REQUIRED,
        # The known fields come and go over the years. Any other that is absent is taken for a slip.
        expected=tuple(name for name in names if name not in known),
        known=known,
        from_dumps=True,
        check_names=_refuse_submissions,
    )


def _refuse_submissions(names: set[str], found: set[str]) -> None:
    if "title" in names and not names & {"body", "parentid", "commentid", "commentbody", "commenttext", "comment"}:
        raise UnreadableError(
            "holds submissions: it has records with a title and no body",
            "Comment dumps are named RC_*, and those of submissions RS_*.",
        )


def _store(table: InputTable, intake: IngestContext) -> None:
    def each_once() -> Iterator[Batch]:
        for batch, ids in intake.parsed(table, lambda batch: (batch, distinct_ids(batch.rows))):
            new = drop_seen(batch.rows, intake.seen, ids)
            intake.writer.tally.repeats += len(batch.rows) - len(new)
            yield Batch(new, batch.rejects)

    intake.writer.write(table.name, each_once(), write_months)


KIND = Kind("comments", _fields, _store, has_sample_author)

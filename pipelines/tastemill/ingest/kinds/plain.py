"""The kinds whose rows are stored as they come: tracks and activity."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import UnreadableError
from tastemill.ingest.fields import Batch, Fields, InputTable
from tastemill.ingest.kinds.comments import has_sample_author
from tastemill.ingest.source import IngestContext, Kind
from tastemill.lake import schemas
from tastemill.lake.publish import Draft
from tastemill.lake.sources import Part

NO_COUNT = re.compile(
    r"|author.*|user.*|redditor|sub|subreddit.*|community|.*id|index|unnamed\d*|indexlevel\d*|column0|created.*|.*date"
    r"|.*time|year|month|day|body|score"
)


def _store(table: InputTable, intake: IngestContext) -> None:
    intake.writer.write(table.name, intake.parsed(table, lambda batch: batch), _write_part)


def _store_activity(table: InputTable, intake: IngestContext) -> None:
    def counted(batch: Batch) -> Batch:
        if pc.any(pc.less(batch.rows["comments"], 0)).as_py():
            raise UnreadableError("has a negative number of comments", "Check that the column holds counts.")
        return batch._replace(rows=batch.rows.set_column(2, "comments", batch.rows["comments"].fill_null(1)))

    intake.writer.write(table.name, intake.parsed(table, counted), _write_part)


def _refuse_unknown_count(names: set[str], found: set[str]) -> None:
    """A count under another name would be taken for one comment a row."""
    others = sorted(name for name in names if not NO_COUNT.fullmatch(name))
    if "comments" not in found and others:
        raise UnreadableError(
            f"has no field 'comments', but a column {others[0]!r} that may be the count",
            f"Say which with `rename`: {others[0]}=comments, or {others[0]}=_ to ignore it.",
        )


def _write_part(draft: Draft, name: str, rows: pa.Table) -> list[Part]:
    repeating = [field.name for field in rows.schema if field.type != pa.float32() and field.name != "track_id"]
    draft.write_table(name, rows, use_dictionary=repeating, write_statistics=False)
    return [Part(name, len(rows))]


def _is_sample_track(rows: pa.Table) -> bool:
    return schemas.SAMPLE_ID in rows["track_id"][0].as_py()


TRACKS = Kind(
    "tracks", lambda _: Fields("tracks", schemas.TRACKS, ("track_id",), ("duration",)), _store, _is_sample_track
)
ACTIVITY = Kind(
    "activity",
    lambda _: Fields("activity", schemas.ACTIVITY, ("author", "subreddit"), check_names=_refuse_unknown_count),
    _store_activity,
    has_sample_author,
)

"""The kinds whose rows are stored as they come: tracks and activity."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import UnreadableError
from tastemill.ingest.comments import has_sample_author
from tastemill.ingest.fields import Batch, Fields, InputTable
from tastemill.ingest.source import Intake, Kind
from tastemill.lake import schemas
from tastemill.lake.publish import Draft
from tastemill.lake.sources import Part


def _store(table: InputTable, intake: Intake) -> None:
    intake.writer.write(table.name, intake.parsed(table, lambda batch: batch), _write_part)


def _store_activity(table: InputTable, intake: Intake) -> None:
    def counted(batch: Batch) -> Batch:
        if pc.any(pc.less(batch.rows["comments"], 0)).as_py():
            raise UnreadableError("has a negative number of comments", "Check that the column holds counts.")
        return batch._replace(rows=batch.rows.set_column(2, "comments", batch.rows["comments"].fill_null(1)))

    intake.writer.write(table.name, intake.parsed(table, counted), _write_part)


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
    lambda _: Fields("activity", schemas.ACTIVITY, ("author", "subreddit")),
    _store_activity,
    has_sample_author,
)

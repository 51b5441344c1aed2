"""Tables of songs and of lyrics, under the names and in the units of the common data sets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import UnreadableError
from tastemill.ingest.context import IngestContext
from tastemill.ingest.fields import Batch, Fields, InputTable
from tastemill.ingest.kinds import notation
from tastemill.ingest.kinds.in_order import REJECT_REASON, store_in_order
from tastemill.ingest.kinds.kind import Kind
from tastemill.ingest.kinds.sample_marks import has_sample_author

UNIT_FEATURES = ["acousticness", "danceability", "energy", "instrumentalness", "liveness", "speechiness", "valence"]
AUDIO = [*UNIT_FEATURES, "loudness", "tempo"]
SONGS = pa.schema(
    {
        **dict.fromkeys(["artist", "title"], pa.string()),
        **dict.fromkeys([*AUDIO, "duration_ms", "popularity"], pa.float32()),
        **dict.fromkeys(["key", "mode", "time_signature"], pa.int8()),
        **dict.fromkeys(["genre", "lyrics", REJECT_REASON], pa.string()),
    }
)

ALIASES = {
    name: aliases.split()
    for name, aliases in {
        "artist": "artist_name artist_names track_artist artists performer band singer",
        "title": "track_name song_name song_title track_title song track name",
        "genre": "track_genre playlist_genre top_genre genres artist_genres",
        "popularity": "track_popularity song_popularity track_pop pop",
        "duration_ms": "song_duration_ms track_duration_ms duration dur length",
        "acousticness": "acous acoustic",
        "danceability": "dnce dance",
        "energy": "nrgy",
        "liveness": "live",
        "loudness": "db loudness_db",
        "speechiness": "spch speech",
        "tempo": "bpm beats_per_minute",
        "valence": "audio_valence val happiness",
        "mode": "audio_mode",
        "lyrics": "lyric text",
    }.items()
}
# These are read as text, and then by their notation.
NOTATIONS = {
    "duration_ms": "a duration",
    "key": "a note or a number up to 11",
    "mode": "major, minor, 1 or 0",
    "time_signature": "a metre such as 4 or 3/4",
}
Notation = Callable[[str], float | None]
STORED = SONGS.remove(SONGS.names.index(REJECT_REASON))
JUDGED_ROWS = 2000
LARGEST_VALUE = 1e9


def _check_names(names: set[str], found: set[str]) -> None:
    """Kaggle's 19k set keeps its artists in a second file, which has no audio."""
    if not found & set(AUDIO) and not {"artist", "title"} <= found:
        raise UnreadableError(
            f"has no audio feature such as 'energy'. It has: {', '.join(sorted(names)[:30]) or 'nothing'}",
            "If it is a table of songs, use `rename`, or `header` if it has no line of names.",
        )


def _store(table: InputTable, intake: IngestContext) -> None:
    first, table = table.peeked()
    if first is None:
        return
    parts_before = len(intake.writer.tally.parts)
    unit = notation.duration_unit(first["duration_ms"].drop_null()[:JUDGED_ROWS].to_pylist())
    notations: dict[str, Notation] = {"duration_ms": partial(notation.milliseconds, unit=unit), "mode": notation.mode}
    notations |= {"key": notation.pitch_class, "time_signature": notation.beats}
    store_in_order(table, intake, partial(_settled, _in_percent(first), notations))
    filled = {column for part in intake.writer.tally.parts[parts_before:] for column in part.filled}
    if table.found & set(AUDIO) and filled - {REJECT_REASON} and not filled & set(AUDIO):
        raise UnreadableError(
            "has audio columns, but they are empty",
            "Spotify stopped serving audio features in 2024: use an earlier export, or a table that has them.",
        )


def _in_percent(rows: pa.Table) -> set[str]:
    """Most of such a column is above 1. Beside one, a column of nothing but 0 and 1 is in percent too."""
    values = {name: rows[name].drop_null().to_numpy() for name in UNIT_FEATURES}
    clear = {name for name, column in values.items() if (column > 1).sum() > (column > 0).sum() / 2}
    return clear | {name for name, column in values.items() if clear and (column % 1 == 0).all()}


def _settled(in_percent: set[str], notations: dict[str, Notation], batch: Batch) -> Batch:
    columns = {}
    reasons: dict[int, str] = {}
    for field in STORED:
        column, bad, meaning = batch.rows[field.name], np.zeros(0, bool), "a finite number"
        if field.name in NOTATIONS:
            (column, bad), meaning = _read_notation(column, notations[field.name], field), NOTATIONS[field.name]
        elif field.type == pa.float32():
            values = column.to_numpy().astype(np.float64) / (100 if field.name in in_percent else 1)
            column, bad = pa.array(values, from_pandas=True).cast(field.type), np.abs(values) > LARGEST_VALUE
            if field.name in UNIT_FEATURES:
                bad, meaning = (values < 0) | (values > 1), f"from 0 to {100 if field.name in in_percent else 1}"
        columns[field.name] = column
        reasons |= dict.fromkeys(np.flatnonzero(bad).tolist(), f"{field.name} is not {meaning}")
    return batch._replace(rows=pa.table(columns, STORED)).refusing(reasons)


def _read_notation(texts: pa.ChunkedArray, read: Notation, field: pa.Field) -> tuple[pa.Array, np.ndarray]:
    encoded = texts.combine_chunks().dictionary_encode()
    values = pa.array([notation.read(read, text) for text in encoded.dictionary.to_pylist()], pa.float64())
    column = values.take(encoded.indices)
    bad = pc.is_nan(column).fill_null(False)
    return pc.if_else(bad, None, column).cast(field.type, safe=False), np.asarray(bad)


_AS_READ = pa.schema((field.name, pa.string() if field.name in NOTATIONS else field.type) for field in STORED)
KIND = Kind(
    name="songs",
    schema=SONGS,
    fields=Fields("songs", _AS_READ, required=(), check_names=_check_names, aliases=ALIASES),
    store=_store,
    is_sample=partial(has_sample_author, column="artist"),
    splittable=False,
)

"""Sessions as dense arrays, holding only what a prediction may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.ingest.kinds.sessions import MAX_SESSION_LENGTH
from tastemill.learn.arrays import Bools, Floats, Ints
from tastemill.learn.sampling import stable_hash
from tastemill.studies.skips.tracks import Tracks

LONGEST, HALF = MAX_SESSION_LENGTH, MAX_SESSION_LENGTH // 2
_REASONS = "appload backbtn clickrow clickside endplay fwdbtn logout playbtn popup remote trackdone trackerror uriopen"
# Any other value of a category gets the code after these.
CATEGORIES = {
    "context_type": "catalog charts editorial_playlist personalized_playlist radio user_collection".split(),
    "hist_user_behavior_reason_start": _REASONS.split(),
    "hist_user_behavior_reason_end": _REASONS.split(),
}
MEASURES = """skip_1 skip_2 skip_3 not_skipped context_switch no_pause_before_play short_pause_before_play
    long_pause_before_play hist_user_behavior_n_seekfwd hist_user_behavior_n_seekback hist_user_behavior_is_shuffle
    hour_of_day premium""".split()
BEHAVIOUR = [*MEASURES, "date", *CATEGORIES]  # `date` holds the weekday
MISSING = -1
CHUNK_SESSIONS = 2048


@dataclass(frozen=True)
class Sessions:
    """Arrays by session and position. `track` indexes the arrays by track, whose last row stands for no track."""

    length: Ints  # (sessions,)
    seen: Ints  # (sessions,) how many plays are known in full: the first half
    track: Ints  # (sessions, 20)
    behaviour: NDArray[np.int16]  # (sessions, 10, BEHAVIOUR), MISSING where it is not known
    keys: NDArray[np.uint64]  # by track: a hash of its id
    audio_row: Ints  # by track: its row in `audio`
    audio: Floats  # the whole table of tracks, shared
    history: Floats | None = None  # (sessions, 20, 2): each track's skip rate and popularity in training

    def __len__(self) -> int:
        return len(self.length)

    def __getitem__(self, rows: Ints | slice) -> Sessions:
        by_session = {name: getattr(self, name) for name in ("length", "seen", "track", "behaviour", "history")}
        return replace(self, **{name: array[rows] for name, array in by_session.items() if array is not None})

    @property
    def known(self) -> Bools:
        """(sessions, 10): the positions that are known in full."""
        return np.arange(HALF) < self.seen[:, None]

    @property
    def asked(self) -> Bools:
        """(sessions, 10): the positions to predict, counted from the first unknown one."""
        return np.arange(HALF) < (self.length - self.seen)[:, None]

    def column(self, name: str) -> NDArray[np.int16]:
        return self.behaviour[:, :, BEHAVIOUR.index(name)]

    def last(self, back: int = 0) -> NDArray[np.int16]:
        """(sessions, BEHAVIOUR): the last known play, or one before it."""
        return self.behaviour[np.arange(len(self)), np.maximum(self.seen - 1 - back, 0)]


def chunks(sessions: int) -> list[slice]:
    """Features are computed for so few sessions at a time that they stay in the cache."""
    return [slice(start, start + CHUNK_SESSIONS) for start in range(0, sessions, CHUNK_SESSIONS)]


def by_step(sessions: Sessions, values: Floats) -> Floats:
    """From a value for each position to predict, to (sessions, 10) with NaN past a session's end."""
    grid = np.full((len(sessions), HALF), np.nan, np.float32)
    grid[sessions.asked] = values
    return grid


def dense_sessions(
    plays: Sequence[pa.Table], session_of_row: Sequence[Ints], sessions: int, tracks: Tracks
) -> Sessions:
    """`plays` is a table of whole sessions, or one of first halves and one of second halves."""
    first_halves = plays[0]
    session = np.concatenate(session_of_row)
    position = np.concatenate([rows["session_position"].to_numpy() for rows in plays]).astype(np.intp) - 1
    length = np.zeros(sessions, np.int8)
    length[session] = np.concatenate([rows["session_length"].to_numpy() for rows in plays])
    ids = pa.chunked_array([chunk for rows in plays for chunk in rows["track_id_clean"].chunks]).combine_chunks()
    keys, sorted_index = np.unique(stable_hash(ids.dictionary, 0), return_inverse=True)
    track = np.full((sessions, LONGEST), len(keys), np.int32)
    track[session, position] = sorted_index[ids.indices.to_numpy()]

    seen, count = length // 2, len(first_halves)
    rows = np.flatnonzero(position[:count] < seen[session[:count]])
    known = first_halves.select(BEHAVIOUR).take(rows)
    behaviour = np.full((sessions, HALF, len(BEHAVIOUR)), MISSING, np.int16)
    behaviour[session[rows], position[rows]] = np.column_stack([_codes(name, known[name]) for name in BEHAVIOUR])
    return Sessions(length, seen, track, behaviour, keys, tracks.rows_of(keys), tracks.audio)


def second_half_skips(plays: pa.Table, session_of_row: Ints, sessions: Sessions) -> Ints:
    """The labels: (sessions, 10), MISSING past a session's end."""
    step = plays["session_position"].to_numpy() - 1 - sessions.seen[session_of_row]
    skips = np.full((len(sessions), HALF), MISSING, np.int8)
    skips[session_of_row[step >= 0], step[step >= 0]] = plays["skip_2"].to_numpy()[step >= 0]
    return skips


def _codes(name: str, column: pa.ChunkedArray) -> NDArray[np.int16]:
    if name in CATEGORIES:
        encoded = column.combine_chunks()
        code = pc.index_in(pc.ascii_lower(encoded.dictionary), pa.array(CATEGORIES[name]))
        column = code.fill_null(len(CATEGORIES[name])).take(encoded.indices)
    elif name == "date":
        column = pc.day_of_week(column)
    return np.asarray(column.cast(pa.int16()).fill_null(MISSING))

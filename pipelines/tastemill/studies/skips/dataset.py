"""From the stored parts of sessions to blocks of examples. A block is made when it is needed, and never stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.engine.storage import LazySequence
from tastemill.engine.task import report_progress
from tastemill.errors import InputError
from tastemill.ingest.kinds.sessions import VISIBLE_COLUMNS
from tastemill.lake.scans import PartFile
from tastemill.learn.arrays import Ints, concat_ranges
from tastemill.learn.examples import Block, Count, DatasetMetadata, Examples
from tastemill.learn.sampling import stable_hash
from tastemill.studies.skips.sessions import CATEGORIES, HALF, MISSING, dense_sessions, second_half_skips
from tastemill.studies.skips.tracks import Tracks

CLASSES = ["played", "skipped"]
TEXT = ["session_id", "track_id_clean", *CATEGORIES]
SESSIONS_PER_PASS = 8_000_000


def count_plays(parts: Sequence[PartFile], tracks: Tracks) -> list[int]:
    """All plays, and those of a track without features."""
    plays = unknown = 0
    for part in parts:
        ids = _read(part, ["track_id_clean"])["track_id_clean"].combine_chunks()
        keys, place = np.unique(stable_hash(ids.dictionary, 0), return_inverse=True)
        plays += len(ids)
        unknown += int((tracks.rows_of(keys) < 0)[place][ids.indices.to_numpy()].sum())
    return [plays, unknown]


def first_occurrences(parts: Sequence[PartFile], sessions: int) -> pa.Table:
    """Where each session that came before stands again, and where it stood first."""
    repeats = [np.empty((4, 0), np.int32)]
    for keys, places in _passes(parts, sessions):
        order = np.argsort(keys, kind="stable")
        keys, places = keys[order], places[:, order]
        first = keys.searchsorted(keys)
        again = first != np.arange(len(keys))
        repeats.append(np.vstack([places[:, again], places[:, first[again]]]))
    columns = np.hstack(repeats)
    return pa.table(list(columns[:, np.lexsort(columns[1::-1])]), ["part", "session", "first_part", "first_session"])


def session_blocks(
    parts: Sequence[PartFile], sessions: int, repeats: pa.Table, tracks: Tracks, plays: Sequence[list[int]] = ()
) -> Examples:
    """Whole sessions, each once."""
    again = [_rows_of(repeats, number)["session"].to_numpy() for number in range(len(parts))]
    counts = [Count("sessions", sessions - len(repeats)), Count("repeated_sessions", len(repeats))]
    counts += map(Count, ["plays", "plays_without_track_features"], map(sum, zip(*plays, strict=True)))
    return Examples(
        LazySequence([partial(_whole_block, part, rows, tracks) for part, rows in zip(parts, again, strict=True)]),
        DatasetMetadata(CLASSES, [], counts, []),
        LazySequence([partial(_kept_ids, part, rows) for part, rows in zip(parts, again, strict=True)]),
    )


def paired_blocks(
    parts: Sequence[PartFile], first_halves: int, sessions: int, repeats: pa.Table, tracks: Tracks
) -> Examples:
    """The parts after the first `first_halves` are second halves, and each of them makes a block.

    `sessions` is the number of first halves.
    """
    in_first = repeats.filter(pc.less(repeats["part"], first_halves))
    pairs = repeats[len(in_first) :]
    paired = len(pairs.group_by(["first_part", "first_session"]).aggregate([]))
    counts = [Count("first_halves_without_second", max(sessions - len(in_first) - paired, 0))]
    return Examples(
        LazySequence(
            [
                partial(_paired_block, parts, first_halves, n, _rows_of(repeats, n), tracks)
                for n in range(first_halves, len(parts))
            ]
        ),
        DatasetMetadata(CLASSES, [], counts, []),
    )


def _whole_block(part: PartFile, again: Ints, tracks: Tracks) -> Block:
    plays = _read(part)
    ids, session = _sessions_of(plays)
    sessions = dense_sessions([plays], [session], len(ids), tracks)
    block = Block(ids, sessions, second_half_skips(plays, session, sessions), {"length": pa.array(sessions.length)})
    return block.take(np.delete(np.arange(len(ids)), again)) if len(again) else block


def _kept_ids(part: PartFile, again: Ints) -> pa.Array:
    ids, _ = _sessions_of(_read(part, VISIBLE_COLUMNS[:2]))
    return ids.take(np.delete(np.arange(len(ids)), again))


def _paired_block(parts: Sequence[PartFile], first_halves: int, number: int, pairs: pa.Table, tracks: Tracks) -> Block:
    second = _read(parts[number], VISIBLE_COLUMNS)
    ids, session = _sessions_of(second)
    pairs = pairs.filter(pc.less(pairs["first_part"], first_halves))
    if len(pairs) < len(ids):
        lone = ids.take(np.delete(np.arange(len(ids)), pairs["session"].to_numpy()))
        raise InputError(
            f"{len(lone):,} sessions, such as {lone[0]}, have a second half but no first.\n"
            "Give each log_input file together with its log_prehistory file."
        )
    halves, owners = [], []
    for first_part in pairs["first_part"].unique().to_pylist():
        plays = _read(parts[first_part])
        _, own = _sessions_of(plays)
        here = pairs.filter(pc.equal(pairs["first_part"], first_part))
        starts, wanted = own.searchsorted(np.arange(own[-1] + 2)), here["first_session"].to_numpy()
        sizes = starts[wanted + 1] - starts[wanted]
        halves.append(plays.take(concat_ranges(starts[wanted], sizes)))
        owners.append(np.repeat(here["session"].to_numpy(), sizes))
    first, owner = pa.concat_tables(halves), np.concatenate(owners)
    sessions = dense_sessions([first, second], [owner, session], len(ids), tracks)
    if (differs := first["session_length"].to_numpy() != sessions.length[owner]).any():
        raise InputError(f"The halves of session {ids[owner[differs.argmax()]]} differ in session_length. Mend one.")
    return Block(ids, sessions, np.full((len(ids), HALF), MISSING, np.int8), {"length": pa.array(sessions.length)})


def _read(part: PartFile, columns: list[str] | None = None) -> pa.Table:
    report_progress()
    return part.folder.read_table(part.name, columns, read_dictionary=[n for n in TEXT if n in (columns or TEXT)])


def _sessions_of(plays: pa.Table) -> tuple[pa.Array, Ints]:
    """The id of each session, and the session of each row."""
    ids = plays["session_id"].combine_chunks()
    position = plays["session_position"].to_numpy()
    starts = (np.diff(ids.indices.to_numpy(), prepend=-1) != 0) | (np.diff(position, prepend=0) != 1)
    return ids.filter(starts).dictionary_decode(), starts.cumsum() - 1


def _passes(parts: Sequence[PartFile], sessions: int) -> Iterator[tuple[NDArray[np.uint64], Ints]]:
    """Hashes of the ids with their part and session, as many at a time as fit in memory."""
    passes = sessions // SESSIONS_PER_PASS + 1
    for turn in range(passes):
        keys, places = [], []
        for number, part in enumerate(parts):
            hashes = stable_hash(_sessions_of(_read(part, VISIBLE_COLUMNS[:2]))[0], 0)
            rows = np.flatnonzero(hashes % np.uint64(passes) == turn)
            keys.append(hashes[rows])
            places.append(np.array([np.full(len(rows), number), rows], np.int32))
        yield np.concatenate(keys), np.hstack(places)


def _rows_of(repeats: pa.Table, part: int) -> pa.Table:
    start, stop = repeats["part"].to_numpy().searchsorted([part, part + 1])
    return repeats[start:stop]

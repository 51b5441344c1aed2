"""Spotify's listening sessions: stored whole and in order, however a file's rows lie."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from tastemill.errors import UnreadableError, format_list
from tastemill.ingest.context import IngestContext
from tastemill.ingest.fields import Batch, Fields, InputTable, Reject
from tastemill.ingest.kinds.kind import Kind
from tastemill.ingest.kinds.sample_marks import has_sample_id
from tastemill.lake.publish import Draft
from tastemill.lake.sources import Part

SESSIONS = pa.schema(
    {
        "session_id": pa.string(),
        "session_position": pa.int8(),
        "session_length": pa.int8(),
        "track_id_clean": pa.string(),
        **dict.fromkeys(["skip_1", "skip_2", "skip_3", "not_skipped", "context_switch"], pa.bool_()),
        **dict.fromkeys(["no_pause_before_play", "short_pause_before_play", "long_pause_before_play"], pa.bool_()),
        "hist_user_behavior_n_seekfwd": pa.int16(),
        "hist_user_behavior_n_seekback": pa.int16(),
        "hist_user_behavior_is_shuffle": pa.bool_(),
        "hour_of_day": pa.int8(),
        "date": pa.date32(),
        "premium": pa.bool_(),
        "context_type": pa.string(),
        "hist_user_behavior_reason_start": pa.string(),
        "hist_user_behavior_reason_end": pa.string(),
    }
)

VISIBLE_COLUMNS = SESSIONS.names[:4]  # all that the second half of a session shows
MAX_SESSION_LENGTH = 20

ALIASES = {
    "track_id_clean": ["track_id"],
    "hist_user_behavior_n_seekfwd": ["hist_user_behaviour_n_seekfwd", "n_seekfwd"],
    "hist_user_behavior_n_seekback": ["hist_user_behaviour_n_seekback", "n_seekback"],
    "hist_user_behavior_is_shuffle": ["hist_user_behaviour_is_shuffle", "is_shuffle"],
    "hist_user_behavior_reason_start": ["hist_user_behaviour_reason_start", "reason_start"],
    "hist_user_behavior_reason_end": ["hist_user_behaviour_reason_end", "reason_end"],
}

Half = Literal["first", "second"] | None
STRAYS_IN_MEMORY = 64 << 20
STRAY_FILES = 64


def _store(table: InputTable, intake: IngestContext) -> None:
    if table.found > set(VISIBLE_COLUMNS) and (absent := [name for name in SESSIONS.names if name not in table.found]):
        raise UnreadableError(f"has no field {format_list(map(repr, absent))}", "Use `rename` if it has another name.")
    first, table = table.peeked()
    if first is None:
        return
    half: Half = None if _in_second_half(first).any() else "first"
    if "skip_2" not in table.found:
        half = "second"
    batches = _reunite(intake.parse_blocks(table, partial(_sort_out, half=half)), half)
    intake.writer.write(table.name, batches, partial(_write_part, half=half, member=table.member))


@dataclass(frozen=True)
class _Sorted:
    whole: Batch
    strays: pa.Table  # the other rows, with their `line` and `record`


def _sort_out(batch: Batch, half: Half) -> _Sorted:
    assert batch.origin
    whole = _in_whole_session(batch.rows, half)
    astray = np.flatnonzero(~whole)
    origin = batch.origin(astray)
    strays = (
        _take(batch.rows, astray).append_column("line", pa.array(origin.lines)).append_column("record", origin.text)
    )
    return _Sorted(Batch(_take(batch.rows, np.flatnonzero(whole)), batch.rejects), strays)


def _take(rows: pa.Table, index: NDArray[np.intp]) -> pa.Table:
    """Usually only a few rows at each end of a block are strays, and the rest need no copy."""
    if len(index) > len(rows) // 2 and index[-1] - index[0] == len(index) - 1:
        return rows[index[0] : index[-1] + 1]
    return rows.take(index)


def _reunite(blocks: Iterable[_Sorted], half: Half) -> Iterator[Batch]:
    """Join sessions that a block's end cut in two. The rows of a shuffled file wait on the disk, by session."""
    waiting: list[pa.Table] = []
    with tempfile.TemporaryDirectory(prefix="tastemill-") as spill:
        for number, block in enumerate(blocks):
            joined, strays = _regroup([*waiting, block.strays], half)
            yield Batch(joined, [])
            yield block.whole
            waiting = [strays]
            if strays.nbytes > STRAYS_IN_MEMORY:
                _spill(waiting.pop(), Path(spill), number)
        if any(Path(spill).iterdir()) and waiting:
            _spill(waiting.pop(), Path(spill), -1)
        on_disk = (
            [pa.ipc.open_file(file).read_all() for file in sorted(pile.iterdir())]
            for pile in sorted(Path(spill).iterdir())
        )
        for pile in itertools.chain([waiting] if waiting else [], on_disk):
            joined, strays = _regroup(pile, half)
            yield Batch(joined, list(_rejects(strays, half)))


def _regroup(strays: list[pa.Table], half: Half) -> tuple[pa.Table, pa.Table]:
    rows = pa.concat_tables(strays).sort_by(
        [(name, "ascending") for name in ("session_id", "session_position", "line")]
    )
    whole = _in_whole_session(rows, half)
    return rows.filter(whole).select(SESSIONS.names), rows.filter(~whole)


def _spill(strays: pa.Table, folder: Path, number: int) -> None:
    piles = np.array([xxhash.xxh3_64_intdigest(id.encode()) % STRAY_FILES for id in strays["session_id"].to_pylist()])
    for pile in np.unique(piles):
        (folder / f"{pile:03}").mkdir(exist_ok=True)
        with pa.ipc.new_file(folder / f"{pile:03}" / str(number), strays.schema) as file:
            file.write_table(strays.filter(piles == pile))


def _in_whole_session(rows: pa.Table, half: Half) -> NDArray[np.bool_]:
    """Whether each row is in a run of one id that has all its positions, in order, and all its labels."""
    if not len(rows):
        return np.zeros(0, bool)
    ids = rows["session_id"]
    position, length = (rows[name].to_numpy().astype(np.int16) for name in VISIBLE_COLUMNS[1:3])
    another = pc.not_equal(ids[1:], ids[:-1]).to_numpy() | (position == _bounds(length, half)[0])[1:]
    starts = np.flatnonzero(np.concatenate([[True], another]))
    sizes = np.diff(starts, append=len(rows))
    first, last = _bounds(length[starts], half)
    # Each row follows the one before it, and each run has the right two ends.
    fits = np.concatenate([[True], (np.diff(position) == 1) & (np.diff(length) == 0)])
    fits[starts] = (position[starts] == first) & (sizes == last - first + 1)
    fits[starts] &= (length[starts] >= 2) & (length[starts] <= MAX_SESSION_LENGTH)
    if half != "second" and rows["skip_2"].null_count:
        fits &= rows["skip_2"].is_valid().to_numpy()
    return np.repeat(np.logical_and.reduceat(fits, starts), sizes)


def _bounds(length: NDArray[np.integer], half: Half) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    return (length // 2 + 1 if half == "second" else np.ones_like(length)), (length // 2 if half == "first" else length)


def _in_second_half(rows: pa.Table) -> NDArray[np.bool_]:
    return np.asarray(rows["session_position"].to_numpy() > rows["session_length"].to_numpy() // 2)


def _rejects(strays: pa.Table, half: Half) -> Iterator[Reject]:
    strays = strays.sort_by("line")
    lengths = strays["session_length"].to_numpy().astype(np.int64)
    columns = (lengths, *_bounds(lengths, half), strays["line"].to_numpy())
    for length, first, last, line, record in zip(
        *(c.tolist() for c in columns), strays["record"].to_pylist(), strict=True
    ):
        reason = f"incomplete session: it needs each position from {first} to {last} once, with its skip_2"
        if not 2 <= length <= MAX_SESSION_LENGTH:
            reason = f"session_length is not from 2 to {MAX_SESSION_LENGTH}"
        yield Reject(line, reason.removesuffix(", with its skip_2" if half == "second" else ""), record.rstrip(b"\r\n"))


def _write_part(draft: Draft, name: str, rows: pa.Table, half: Half, member: str) -> list[Part]:
    texts = [field.name for field in rows.schema if field.type == pa.string()]
    draft.write_table(
        name,
        rows,
        use_dictionary=texts,
        column_encoding={name: "PLAIN" for name in rows.column_names if name not in texts},
        write_statistics=False,
        dictionary_pagesize_limit=64 << 20,
        max_rows_per_page=1 << 20,
        write_batch_size=1 << 13,
    )
    first, _ = _bounds(rows["session_length"].to_numpy(), half)
    return [
        Part(
            name,
            len(rows),
            sessions=int((rows["session_position"].to_numpy() == first).sum()),
            half=half,
            member=member,
        )
    ]


KIND = Kind(
    name="sessions",
    schema=SESSIONS,
    fields=Fields("sessions", SESSIONS, required=tuple(VISIBLE_COLUMNS), aliases=ALIASES),
    store=_store,
    is_sample=partial(has_sample_id, column="session_id"),
    splittable=False,
)

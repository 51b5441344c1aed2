"""Generated listening logs and track features, in the layout of the Music Streaming Sessions Dataset.

The shares and transitions are rounded from the public data. A listener's habits and taste, and each track's appeal,
are planted.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from tastemill.ingest.kinds.sample_marks import SAMPLE_ID
from tastemill.ingest.kinds.sessions import SESSIONS
from tastemill.ingest.kinds.tracks import TRACKS
from tastemill.sample.files import vacant, write_csv

FORMATS = ["csv.gz", "csv"]
ALL_TRACKS = 3_706_388
FIRST_DAY = date(2018, 7, 15)
BLOCK_SESSIONS = 20_000
LENGTH_SHARES = np.array([8.4, 7.2, 6.5, 5.7, 4.5, 4.3, 3.3, 3.1, 3.0, 3.1, 50.9]) / 100  # from 10 to 20
CONTEXTS = {"user_collection": 0.4, "catalog": 0.23, "editorial_playlist": 0.21, "radio": 0.125}
CONTEXTS |= {"personalized_playlist": 0.02, "charts": 0.015}
ENDS = ["trackdone", "fwdbtn", "backbtn", "endplay", "logout"]
STARTS = ["trackdone", "fwdbtn", "backbtn", "clickrow", "appload"]  # what follows each end
BACK = ENDS.index("backbtn")
# By how early a track is left: not at all, late, soon, at once.
END_SHARES = np.array([[99, 0.4, 0.1, 0.5, 0], [4, 63.5, 5, 25.5, 2], [1, 64, 7, 27, 1], [0, 79, 15, 6, 0]]) / 100
URGE_AFTER = np.array([-1.75, 1.15, 0.7, -0.55, -0.2])  # the log-odds of a skip after each end
HABIT_SPREAD, APPEAL_SPREAD, TASTE_WEIGHT = 0.7, 0.4, 1.0


@dataclass(frozen=True)
class Catalogue:
    ids: pa.Array
    vectors: NDArray[np.float32]
    appeal: NDArray[np.float32]


def write_sessions(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """Logs of about `rows` plays in all, and a track for every four plays, up to the 3.7M of the real set."""
    days = [FIRST_DAY + timedelta(number // 10) for number in range(files)]
    logs = [folder / f"training_set/log_{n % 10}_{day:%Y%m%d}_000000000000.{format}" for n, day in enumerate(days)]
    paths = vacant([*logs, folder / f"track_features/tf_000000000000.{format}"])
    rng, count = np.random.default_rng(seed), min(max(rows // 4, 100), ALL_TRACKS)
    vectors, appeal = rng.normal(0, 0.25, (count, 8)), rng.normal(0, APPEAL_SPREAD, count)
    catalogue = Catalogue(_ids("t_", count, rng), vectors.astype(np.float32), appeal.astype(np.float32))
    sessions = max(round(rows / files / (LENGTH_SHARES @ np.arange(10, 21))), 1)
    contents = [_log(catalogue, sessions, day, number, seed) for number, day in enumerate(days)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_csv, paths, [*contents, _tracks(catalogue, rng)]))
    return paths


def _log(catalogue: Catalogue, sessions: int, day: date, number: int, seed: int) -> Iterator[pa.Table]:
    rng = np.random.default_rng([seed, number])
    ids = _ids(f"{number // 10}_", sessions, rng).sort()
    for start in range(0, sessions, BLOCK_SESSIONS):
        yield _plays(ids[start : start + BLOCK_SESSIONS], catalogue, day, rng)


def _plays(ids: pa.Array, catalogue: Catalogue, day: date, rng: np.random.Generator) -> pa.Table:
    count, shape = len(ids), (len(ids), 20)
    queue = ((len(catalogue.ids) / 20 + 1) ** rng.random((count, 40)) * 20 - 20).astype(np.int64)  # Zipf's law
    habit, taste = rng.normal(0, HABIT_SPREAD, count), rng.normal(0, TASTE_WEIGHT, (count, 8))
    track, haste, end = (np.zeros(shape, np.int64) for _ in range(3))
    place, first_start = np.full(count, 20), rng.choice(5, count, p=[0.33, 0.3, 0.05, 0.2, 0.12])
    for turn in range(20):
        before = end[:, turn - 1] if turn else first_start
        place += np.where(before == BACK, -1, 1)
        track[:, turn] = played = queue[np.arange(count), place % 40]
        liking = catalogue.appeal[played] + (catalogue.vectors[played] * taste).sum(axis=1)
        skipped = URGE_AFTER[before] + habit - liking + 0.13 > rng.logistic(size=count)
        haste[:, turn] = 2 * skipped + (rng.random(count) < np.where(skipped, 0.81, 0.28))
        end[:, turn] = (rng.random((count, 1)) > END_SHARES.cumsum(axis=1)[haste[:, turn], :-1]).sum(axis=1)

    length = rng.choice(np.arange(10, 21), count, p=LENGTH_SHARES)
    session, position = np.nonzero(np.arange(20) < length[:, None])
    start = np.column_stack([first_start, end[:, :-1]])[session, position]
    haste, rows, later = haste[session, position], len(session), position > 0
    switch, pause = later & (start == STARTS.index("clickrow")) & (rng.random(rows) < 0.45), rng.random(rows)
    contexts = rng.choice(len(CONTEXTS), shape, p=list(CONTEXTS.values()))
    switches = switch.cumsum() - switch.cumsum()[~later][session]
    columns: list[Any] = [
        ids.take(session),
        position + 1,
        length[session],
        catalogue.ids.take(track[session, position]),
    ]
    columns += map(_spelled, [haste == 3, haste >= 2, haste >= 1, haste == 0])
    flags = [switch, later & (pause > 0.183), later & (pause < 0.156), later & (pause < 0.183)]
    columns += [*(flag.astype(np.int8) for flag in flags), *(rng.negative_binomial(0.04, 0.5, rows) for _ in range(2))]
    columns += [_spelled((rng.random(count) < 0.31)[session]), (rng.normal(15.5, 5, count).astype(int) % 24)[session]]
    columns += [pa.array([day, day - timedelta(1)]).take((rng.random(count) < 0.28).astype(int)[session])]
    columns += [_spelled((rng.random(count) < 0.81)[session]), pa.array(CONTEXTS).take(contexts[session, switches])]
    return pa.table(
        [*columns, pa.array(STARTS).take(start), pa.array(ENDS).take(end[session, position])], SESSIONS.names
    )


def _tracks(catalogue: Catalogue, rng: np.random.Generator) -> Iterator[pa.Table]:
    for start in range(0, len(catalogue.ids), 100_000):
        ids = catalogue.ids[start : start + 100_000]
        rows, count = slice(start, start + len(ids)), len(ids)
        columns: dict[str, Any] = {name: rng.beta(2, 2, count) for name in TRACKS.names[1:-8]}
        columns |= {f"acoustic_vector_{n}": vector for n, vector in enumerate(catalogue.vectors[rows].T)}
        columns |= {
            "track_id": ids,
            "duration": rng.lognormal(5.35, 0.3, count) * np.exp(-0.3 * catalogue.appeal[rows]),
            "release_year": 2018 - rng.geometric(0.15, count).clip(max=68) + 1,
            "us_popularity_estimate": 100 - 10 * (np.arange(rows.start, rows.stop) / len(catalogue.ids)),
            "dyn_range_mean": rng.gamma(9, 0.9, count),
            "key": rng.integers(12, size=count),
            "loudness": -rng.gamma(4, 2, count),
            "mode": pa.array(["minor", "major"]).take((rng.random(count) < 0.64).astype(int)),
            "tempo": rng.normal(120, 28, count).clip(40),
            "time_signature": rng.choice([3, 4, 5], count, p=[0.08, 0.9, 0.02]),
        }
        yield pa.table(columns).select(TRACKS.names)


def _ids(prefix: str, count: int, rng: np.random.Generator) -> pa.Array:
    template = np.frombuffer(f"{prefix}xxxxxxxx-xxxx{SAMPLE_ID}xxxxxxxxxxxx".encode(), np.uint8)
    ids, free = np.tile(template, (count, 1)), template == ord("x")
    ids[:, free] = np.frombuffer(b"0123456789abcdef", np.uint8)[
        rng.integers(16, size=(count, free.sum()), dtype=np.uint8)
    ]
    return pa.Array.from_buffers(pa.binary(len(template)), count, [None, pa.py_buffer(ids)]).cast(pa.string())


def _spelled(flags: NDArray[np.bool_]) -> pa.Array:
    return pa.array(["False", "True"]).take(flags.astype(np.int8))

"""Benchmarks of the skip study, which predicts the skips in the second half of a listening session from its first.

A benchmark times Tastemill and a peer, which does the same work with other tools, `rounds` times in the working
`folder`. In its result, `floor` is the least speedup that is accepted, and `goal` the one to aim for.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import (
    TASTEMILL,
    Result,
    checksum,
    headline_scores,
    job_command,
    output_folders,
    peer_command,
    printed_json,
    require_agreement,
    sample_folder,
)
from peers import polars_features
from timing import time_commands, time_functions

import tastemill
from tastemill.learn.threads import one_blas_thread
from tastemill.studies.skips.published_features import published_features, published_names
from tastemill.studies.skips.sessions import chunks

LOG_ROWS = 3_200_000  # the plays in one log file


def logs_to_parquet(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest logs. The larger set shows the steady rate, where start-up time matters less."""
    lake, peer_folder = output_folders(folder)
    for n_logs in (6, 24):
        logs = sorted(_inputs(folder, n_logs)["sessions"].iterdir())
        commands = {
            lake: [*TASTEMILL, "ingest", "sessions", *logs, "--lake", lake],
            peer_folder: peer_command("polars_sessions", peer_folder, *logs),
        }
        ours, theirs = time_commands(commands, rounds)
        require_agreement(checksum(lake) == checksum(peer_folder))
        yield Result(f"{n_logs} csv.gz logs to Parquet", "Polars", ours, theirs, floor=1, goal=2)


def session_features(folder: Path, rounds: int) -> Iterator[Result]:
    """Compute the published solution's features for one log, in this process.

    Both sides read the same Parquet files, have the tracks in memory, and use all cores.
    """
    job = {"study": "skips", "lake": folder / "features", "report": False, "inputs": _inputs(folder, n_logs=1)}
    run = tastemill.run(job, set={"models": ["always_skip"]}, quiet=True)
    session_files = run.lake.files("sessions")
    blocks = run.examples()
    tracks = polars_features.prepare_tracks(pl.read_parquet(run.lake.files("tracks"), hive_partitioning=False))

    def by_tastemill(consume: Callable[[np.ndarray, np.ndarray], object]) -> list[object]:
        """Compute the features a chunk of sessions at a time, and return what `consume` makes of each chunk."""

        def process_block(number: int) -> list[object]:
            sessions = blocks[number].X
            return [
                consume(published_features(sessions[rows]), sessions[rows].is_target) for rows in chunks(len(sessions))
            ]

        results = []
        with one_blas_thread(), ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            for block_results in pool.map(process_block, range(len(blocks))):
                results += block_results
        return results

    def by_polars() -> pl.DataFrame:
        return polars_features.features(pl.scan_parquet(session_files, hive_partitioning=False), tracks)

    our_sums = np.sum(by_tastemill(_sum_each_feature), axis=0)
    their_sums = by_polars().select(pl.exclude("session_id").cast(pl.Float64).sum()).row(0, named=True)
    for name, our_sum in zip(published_names(with_audio=True), our_sums, strict=True):
        # A z-score is infinite in Polars where it is missing in Tastemill, so those sums cannot be compared.
        if not name.startswith("z"):
            require_agreement(np.isclose(their_sums[name], our_sum, rtol=1e-3, atol=10), name)

    ours, theirs = time_functions([partial(by_tastemill, _discard), by_polars], rounds)
    yield Result("session features, in one process", "Polars", ours, theirs, floor=2, goal=4)


def log_to_score(folder: Path, rounds: int) -> Iterator[Result]:
    """Train on a log, and beat the score of the published chain of models. The peer takes minutes: one round."""
    inputs = _inputs(folder, n_logs=1)
    (log_file,) = inputs["sessions"].iterdir()
    (track_file,) = inputs["tracks"].iterdir()
    _, peer_folder = output_folders(folder)

    models = ["incremental", "best"]  # each has a lake of its name
    commands = {folder / model: job_command(folder / model, "skips", inputs, models=[model]) for model in models}
    commands[peer_folder] = peer_command("pandas_skips", log_file, track_file)
    *our_timings, theirs = time_commands(commands, rounds=1)

    their_score = printed_json(peer_folder)
    for model, ours in zip(models, our_timings, strict=True):
        our_score = headline_scores(folder / model)[model]
        require_agreement(our_score > their_score, our_score, their_score)
        work = f"a log to the chained models' score, by `{model}`"
        note = f"it scores {our_score:.3f}, the peer {their_score:.3f}"
        yield Result(work, "pandas and LightGBM", ours, theirs, floor=3, goal=10, note=note)


def _inputs(folder: Path, n_logs: int) -> dict[str, Path]:
    """Return the inputs of a job: a folder of generated logs, and one of their tracks."""
    sample = sample_folder(folder, "sessions", n_logs * LOG_ROWS, "csv.gz", files=n_logs)
    return {"sessions": sample / "training_set", "tracks": sample / "track_features"}


def _sum_each_feature(features: np.ndarray, is_play: np.ndarray) -> np.ndarray:
    """Sum each feature over all plays. `features` is (sessions, 10, features), and padded past a session's end."""
    return np.nansum(features[is_play], axis=0, dtype=float)


def _discard(features: np.ndarray, is_play: np.ndarray) -> None:
    """Keep nothing of a chunk, so that only the computing is timed."""

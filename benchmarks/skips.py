"""The skip study beside its peers, on generated logs of 3.2M rows. Needs the extra `benchmark`."""

import argparse
import json
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from peers import polars_features
from race import HERE, TASTEMILL, parquet_bytes, race, sample, timed

import tastemill
from tastemill.learn.model import one_blas_thread
from tastemill.studies.skips.published_features import published_features, published_names
from tastemill.studies.skips.sessions import chunks

LOG_ROWS = 3_200_000


def logs(folder, count):
    return sample("sessions", folder / f"sessions-{count}", "--rows", count * LOG_ROWS, "--files", count)


def job(data, lake, *models):
    inputs = {"sessions": str(data / "training_set"), "tracks": str(data / "track_features")}
    return {"study": "skips", "lake": str(lake), "inputs": inputs, "options": {"models": list(models)}}


def ingest(folder, rounds):
    files = sorted((logs(folder, 6) / "training_set").iterdir())
    ours, theirs = folder / "tastemill", folder / "peer"
    peer = [sys.executable, HERE / "peers/duckdb_sessions.py", theirs / "sessions.parquet", *files]
    fast, slow = race({ours: [*TASTEMILL, "ingest", "sessions", *files, "--lake", ours], theirs: peer}, rounds)
    query = "SELECT count(*), sum(hash(t)) FROM read_parquet('{}/**/*.parquet', hive_partitioning = false) t"
    if duckdb.sql(query.format(ours)).fetchall() != duckdb.sql(query.format(theirs)).fetchall():
        sys.exit("The two outputs differ.")
    print(
        f"six logs to Parquet: Tastemill {fast}, DuckDB {slow}: {slow.seconds / fast.seconds:.2f}x as fast, "
        f"files {parquet_bytes(ours) / parquet_bytes(theirs):.2f}x the size"
    )


def features(folder, rounds):
    """In one process, from the same Parquet files of one log, with the tracks in memory and all cores."""
    run = tastemill.run(job(logs(folder, 1), folder / "features", "always_skip"), quiet=True)
    files, blocks = run.lake.files("sessions"), run.examples()
    tracks = polars_features.prepare_tracks(pl.read_parquet(run.lake.files("tracks"), hive_partitioning=False))

    def ours(use=lambda features, asked: None):
        def build(number):
            sessions = blocks[number].X
            return [use(published_features(sessions[rows]), sessions[rows].asked) for rows in chunks(len(sessions))]

        with one_blas_thread(), ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return [chunk for block in pool.map(build, range(len(blocks))) for chunk in block]

    def theirs():
        return polars_features.features(pl.scan_parquet(files, hive_partitioning=False), tracks)

    totals = np.sum(ours(lambda features, asked: np.nansum(features[asked], axis=0, dtype=float)), axis=0)
    sums = dict(zip(published_names(with_audio=True), totals, strict=True))
    expected = theirs().select(pl.exclude("session_id").cast(pl.Float64).sum()).row(0, named=True)
    # A z-score is infinite in Polars where it is missing in Tastemill, so those sums cannot be compared.
    if not all(np.isclose(expected[name], total, 1e-3, 10) for name, total in sums.items() if name[0] != "z"):
        sys.exit("The two outputs differ.")
    seconds = [[_seconds(build) for build in (ours, theirs)] for _ in range(rounds)]
    fast, slow = map(statistics.median, zip(*seconds, strict=True))
    print(f"{len(sums)} features of one log: Tastemill {fast:.2f} s, Polars {slow:.2f} s: {slow / fast:.2f}x as fast")


def score(folder, rounds):
    """One round: the peer takes minutes."""
    data, lake, printed = logs(folder, 1), folder / "tastemill", folder / "printed"
    shutil.rmtree(lake, ignore_errors=True)
    (folder / "skips.toml").write_text('study = "skips"')
    settings = {
        "lake": str(lake),
        **{f"inputs.{k}": v for k, v in job(data, lake)["inputs"].items()},
        "models": ["best"],
    }
    flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    fast = timed([*TASTEMILL, "run", folder / "skips.toml", *flags, "--json"], printed)
    ours = json.loads(printed.read_text())["scores"][0]["value"]
    slow = timed(
        [sys.executable, HERE / "peers/pandas_skips.py", *data.glob("training*/*"), *data.glob("track*/*")], printed
    )
    print(
        f"a log to a score: best {ours:.4f} in {fast}, pandas {float(printed.read_text()):.4f} in {slow}: "
        f"{slow.seconds / fast.seconds:.2f}x as fast, {fast.peak_bytes / slow.peak_bytes:.2f}x the memory"
    )


def _seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


ROWS = {row.__name__: row for row in (ingest, features, score)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the logs and the outputs: about 4 GB")
parser.add_argument("--only", choices=ROWS)
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
for name in [arguments.only] if arguments.only else ROWS:
    ROWS[name](arguments.folder.absolute(), arguments.rounds)

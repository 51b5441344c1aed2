"""The skip study beside its peers, on generated logs of 3.2M rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from harness import TASTEMILL, Row, agree, checksum, headline, peer, printed, race, race_here, run_command, sample
from peers import polars_features

import tastemill
from tastemill.learn.threads import one_blas_thread
from tastemill.studies.skips.published_features import published_features, published_names
from tastemill.studies.skips.sessions import chunks

LOG_ROWS = 3_200_000


def inputs(folder, logs):
    data = sample("sessions", folder, logs * LOG_ROWS, "csv.gz", logs)
    return {"sessions": data / "training_set", "tracks": data / "track_features"}


def logs(folder, rounds):
    """The larger set shows the rate once the start is behind."""
    for count in (6, 24):
        files = sorted(inputs(folder, count)["sessions"].iterdir())
        ours, theirs = folder / "tastemill", folder / "peer"
        ingest = [*TASTEMILL, "ingest", "sessions", *files, "--lake", ours]
        timings = race({ours: ingest, theirs: peer("polars_sessions", theirs, *files)}, rounds)
        agree(checksum(ours, "t") == checksum(theirs, "t"))
        yield Row(f"{count} csv.gz logs to Parquet", "Polars", *timings, 1, 2)


def features(folder, rounds):
    """In one process, from the same Parquet files of one log, with the tracks in memory and all cores."""
    job = {"study": "skips", "lake": folder / "features", "report": False, "inputs": inputs(folder, 1)}
    run = tastemill.run(job, set={"models": ["always_skip"]}, quiet=True)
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
    agree(all(np.isclose(expected[name], total, 1e-3, 10) for name, total in sums.items() if name[0] != "z"))
    yield Row("session features, in one process", "Polars", *race_here([ours, theirs], rounds), 2, 4)


def chained(folder, rounds):
    """One round: the peer takes minutes."""
    data, theirs = inputs(folder, 1), folder / "peer"
    lakes = {model: folder / model for model in ("incremental", "best")}
    runs = {lake: run_command(folder, "skips", data, lake, models=[model]) for model, lake in lakes.items()}
    script = peer("pandas_skips", *(file for place in data.values() for file in place.iterdir()))
    *timings, other = race({**runs, theirs: script}, 1)
    for (model, lake), timing in zip(lakes.items(), timings, strict=True):
        score, expected = headline(printed(lake))[model], printed(theirs)
        agree(score > expected, score, expected)
        note = f"it scores {score:.3f}, the peer {expected:.3f}"
        yield Row(
            f"a log to the chained models' score, by `{model}`", "pandas and LightGBM", timing, other, 3, 10, note
        )

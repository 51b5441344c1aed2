"""Convert Spotify's listening logs from csv.gz to Parquet with Polars, in the narrow types that Tastemill uses.

Usage: polars_sessions.py OUT_FOLDER LOG...
"""

import gzip
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

# The data set writes these booleans as 0 and 1, which Polars reads only as numbers.
NUMERIC_FLAGS = ["context_switch", "no_pause_before_play", "short_pause_before_play", "long_pause_before_play"]
# Every other column is a boolean.
COLUMN_TYPES = {
    "session_id": pl.String,
    "session_position": pl.Int8,
    "session_length": pl.Int8,
    "track_id_clean": pl.String,
    **dict.fromkeys(NUMERIC_FLAGS, pl.Int8),
    "hist_user_behavior_n_seekfwd": pl.Int16,
    "hist_user_behavior_n_seekback": pl.Int16,
    "hour_of_day": pl.Int8,
    "date": pl.Date,
    "context_type": pl.String,
    "hist_user_behavior_reason_start": pl.String,
    "hist_user_behavior_reason_end": pl.String,
}


def main(out_folder: str, *logs: str) -> None:
    """Write a Parquet file for each log."""
    with gzip.open(logs[0], "rt") as first_log:
        header = first_log.readline().strip().split(",")
    schema = {name: COLUMN_TYPES.get(name, pl.Boolean) for name in header}

    def convert(log: str) -> None:
        plays = pl.scan_csv(log, schema=schema).with_columns(pl.col(NUMERIC_FLAGS).cast(pl.Boolean))
        plays.sink_parquet(Path(out_folder, f"{Path(log).name}.parquet"), compression="zstd")

    # Polars decompresses a file on one thread, so it takes several files at once to use all cores.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(convert, logs))


if __name__ == "__main__":
    main(*sys.argv[1:])

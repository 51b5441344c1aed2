"""Session logs to zstd Parquet, with declared narrow types: `polars_sessions.py FOLDER LOG...`."""

import gzip
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

with gzip.open(sys.argv[2], "rt") as log:
    schema = dict.fromkeys(log.readline().strip().split(","), pl.Boolean)
schema |= {name: pl.String for name in schema if "_id" in name or "reason" in name or name == "context_type"}
schema |= dict.fromkeys(["session_position", "session_length", "hour_of_day"], pl.Int8) | {"date": pl.Date}
schema |= dict.fromkeys(["hist_user_behavior_n_seekfwd", "hist_user_behavior_n_seekback"], pl.Int16)
# The data set spells these booleans as 0 and 1, which Polars reads only as numbers.
flags = ["context_switch", "no_pause_before_play", "short_pause_before_play", "long_pause_before_play"]
schema |= dict.fromkeys(flags, pl.Int8)


def convert(file):
    plays = pl.scan_csv(file, schema=schema).with_columns(pl.col(flags).cast(pl.Boolean))
    plays.sink_parquet(Path(sys.argv[1], f"{Path(file).name}.parquet"), compression="zstd")


# Polars inflates a file on one thread.
with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
    list(pool.map(convert, sys.argv[2:]))

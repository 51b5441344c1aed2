"""Session logs to zstd Parquet, with declared narrow types: `duckdb_sessions.py OUT LOG...`."""

import gzip
import sys

import duckdb

with gzip.open(sys.argv[2], "rt") as log:
    columns = dict.fromkeys(log.readline().strip().split(","), "BOOLEAN")
columns |= {name: "VARCHAR" for name in columns if "_id" in name or "reason" in name or name == "context_type"}
columns |= dict.fromkeys(["session_position", "session_length", "hour_of_day"], "TINYINT") | {"date": "DATE"}
columns |= dict.fromkeys(["hist_user_behavior_n_seekfwd", "hist_user_behavior_n_seekback"], "SMALLINT")
duckdb.sql(f"""
    SET preserve_insertion_order = false;
    COPY (FROM read_csv({sys.argv[2:]}, header = true, auto_detect = false, columns = {columns}))
    TO '{sys.argv[1]}' (COMPRESSION zstd)
""")

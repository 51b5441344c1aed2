"""JSON lines on stdin to zstd Parquet: `duckdb_comments.py COLUMNS OUT`."""

import sys

import duckdb

columns = dict.fromkeys(sys.argv[1].split(","), "VARCHAR") | {"created_utc": "BIGINT"}
if "score" in columns:
    columns["score"] = "INTEGER"
duckdb.sql(f"""
    SET preserve_insertion_order = false;
    COPY (
        SELECT * REPLACE (to_timestamp(created_utc) AS created_utc)
        FROM read_json('/dev/stdin', format = 'newline_delimited', columns = {columns})
    ) TO '{sys.argv[2]}' (COMPRESSION zstd)
""")

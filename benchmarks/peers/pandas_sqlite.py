"""Kaggle's database in chunks: `pandas_sqlite.py DATABASE COLUMNS OUT`."""

import sqlite3
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

writer = None
for frame in pd.read_sql(f"SELECT {sys.argv[2]} FROM May2015", sqlite3.connect(sys.argv[1]), chunksize=200_000):
    frame["created_utc"] = pd.to_datetime(frame["created_utc"], unit="s", utc=True)
    table = pa.Table.from_pandas(frame.astype({"score": "int32"}))
    writer = writer or pq.ParquetWriter(sys.argv[3], table.schema, compression="zstd")
    writer.write_table(table)
writer.close()

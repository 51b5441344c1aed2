"""Convert Kaggle's SQLite database of the comments of May 2015 to a Parquet file with pandas, in chunks.

Usage: pandas_sqlite.py DATABASE COLUMN,COLUMN,... OUT
"""

import sqlite3
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

CHUNK_ROWS = 200_000


def main(database: str, columns: str, out: str) -> None:
    """Store the columns in the types that Tastemill gives them."""
    connection = sqlite3.connect(database)
    writer = None
    for frame in pd.read_sql(f"SELECT {columns} FROM May2015", connection, chunksize=CHUNK_ROWS):
        frame["created_utc"] = pd.to_datetime(frame["created_utc"], unit="s", utc=True)
        table = pa.Table.from_pandas(frame.astype({"score": "int32"}))
        if writer is None:
            writer = pq.ParquetWriter(out, table.schema, compression="zstd")
        writer.write_table(table)
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])

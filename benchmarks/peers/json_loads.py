"""The usual script: `json_loads.py DUMP COLUMNS OUT`."""

import json
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

columns, writer = sys.argv[2].split(","), None
with zstandard.open(
    sys.argv[1], "rt", dctx=zstandard.ZstdDecompressor(max_window_size=2**31), encoding="utf-8"
) as dump:
    while lines := dump.readlines(64 << 20):
        frame = pd.DataFrame([[row.get(name) for name in columns] for row in map(json.loads, lines)], columns=columns)
        frame["created_utc"] = pd.to_datetime(frame["created_utc"].astype("int64"), unit="s", utc=True)
        table = pa.Table.from_pandas(frame.astype({"score": "int32"}))
        writer = writer or pq.ParquetWriter(sys.argv[3], table.schema, compression="zstd")
        writer.write_table(table)
writer.close()

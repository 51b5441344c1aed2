"""Convert a zst dump of Reddit comments to a Parquet file as most scripts do: with `json.loads` on every line.

Usage: json_loads.py DUMP COLUMN,COLUMN,... OUT
"""

import json
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

BLOCK_BYTES = 64 << 20


def main(dump: str, columns: str, out: str) -> None:
    """Store the columns in the types that Tastemill gives them."""
    names = columns.split(",")
    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    writer = None
    with zstandard.open(dump, "rt", dctx=decompressor, encoding="utf-8") as file:
        while lines := file.readlines(BLOCK_BYTES):
            table = _parse(lines, names)
            if writer is None:
                writer = pq.ParquetWriter(out, table.schema, compression="zstd")
            writer.write_table(table)
    writer.close()


def _parse(lines: list[str], names: list[str]) -> pa.Table:
    rows = []
    for line in lines:
        comment = json.loads(line)
        rows.append([comment.get(name) for name in names])
    frame = pd.DataFrame(rows, columns=names)
    frame["created_utc"] = pd.to_datetime(frame["created_utc"].astype("int64"), unit="s", utc=True)
    return pa.Table.from_pandas(frame.astype({"score": "int32"}))


if __name__ == "__main__":
    main(*sys.argv[1:])

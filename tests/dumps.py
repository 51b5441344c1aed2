"""Small dumps to test with."""

import bz2
import gzip
import json
import lzma
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import zstandard

MAY_2015 = 1430438400
COMPRESS = {
    "ndjson": bytes,
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "gz": gzip.compress,
}


def comment(number, **fields):
    return {
        "id": np.base_repr(number + 36**4, 36).lower(),
        "author": f"author{number % 7}",
        "subreddit": f"topic{number % 3}",
        "created_utc": MAY_2015 + number,
        "score": number % 5,
        "parent_id": "t1_a",
        "link_id": "t3_b",
        "body": f"comment {number}",
        **fields,
    }


def comments(*bounds):
    return [comment(number) for number in range(*bounds)]


def lines(records):
    return b"".join(json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records)


def write(path, content):
    """Records or bytes, compressed as the suffix says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE TABLE May2015({', '.join(content[0])})")
            marks = ", ".join("?" * len(content[0]))
            database.executemany(f"INSERT INTO May2015 VALUES ({marks})", [list(row.values()) for row in content])
    else:
        path.write_bytes(COMPRESS[path.suffix[1:]](content if isinstance(content, bytes) else lines(content)))
    return path


def stored(lake, table="comments"):
    """A table's rows as another program sees them, in the shape of `comment`."""
    frame = pd.read_parquet(f"{lake.url}/{table}").drop(columns=["source", "month"])
    frame["created_utc"] = frame["created_utc"].dt.as_unit("s").astype("int64")
    return frame.astype(object).where(frame.notna(), None).to_dict("records")

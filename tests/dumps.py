"""Making small dumps of comments for tests, and reading back what a lake stored of them."""

import bz2
import gzip
import json
import lzma
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import zstandard

MAY_2015 = 1430438400  # its first second, since 1970
FIRST_ID = 36**4  # "10000" in base 36, so that ids have equal lengths

# The function that compresses a file's content, by the file's suffix.
COMPRESS = {
    "ndjson": bytes,
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "gz": gzip.compress,
}


def comment(number, **fields):
    """Return a comment whose id and time are unique to `number`. Keywords replace or add fields."""
    return {
        "id": np.base_repr(FIRST_ID + number, 36).lower(),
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
    """Return a comment for each number in `range(*bounds)`."""
    return [comment(number) for number in range(*bounds)]


def lines(records):
    """Return the records as JSON lines in UTF-8."""
    return b"".join(json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in records)


def write(path, content):
    """Write records or bytes in the format that the path's suffix names, and return the path.

    The suffix is a key of COMPRESS or, for records only, `sqlite`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    suffix = path.suffix.removeprefix(".")
    if suffix == "sqlite":
        _write_sqlite(path, content)
        return path
    text = content if isinstance(content, bytes) else lines(content)
    path.write_bytes(COMPRESS[suffix](text))
    return path


def _write_sqlite(path, records):
    """Write the records to a table named May2015, as in Kaggle's database of that month."""
    columns = list(records[0])
    placeholders = ", ".join(["?"] * len(columns))
    rows = [list(record.values()) for record in records]
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"CREATE TABLE May2015({', '.join(columns)})")
        database.executemany(f"INSERT INTO May2015 VALUES ({placeholders})", rows)
        database.commit()


def stored(lake, table="comments"):
    """Return a table's rows as dicts like those of `comment`. They are read without Tastemill, as other programs do."""
    frame = pd.read_parquet(f"{lake.url}/{table}").drop(columns=["source", "month"])
    frame["created_utc"] = frame["created_utc"].dt.as_unit("s").astype("int64")
    with_none_for_missing = frame.astype(object).where(frame.notna(), None)
    return with_none_for_missing.to_dict("records")

"""A generated zst dump to Parquet: Tastemill beside `zstd` piped into DuckDB. Needs the `zstd` command."""

import argparse
import sys
from pathlib import Path

import duckdb
from race import HERE, TASTEMILL, parquet_bytes, race, sample

COLUMNS = ["id", "author", "subreddit", "created_utc", "score", "parent_id", "link_id", "body"]
PIPE = 'set -o pipefail; zstd -dc --long=31 "$0" | "$@"'


def checksum(folder, columns):
    query = f"SELECT count(*), sum(hash({columns})) FROM read_parquet('{folder}/**/*.parquet')"
    return duckdb.sql(query).fetchall()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the dump and the outputs: about 2 GB")
parser.add_argument("--rows", type=int, default=6_000_000)
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()

(dump,) = sample("comments", arguments.folder / f"comments-{arguments.rows}", "--rows", arguments.rows).iterdir()
ours, theirs = arguments.folder / "tastemill", arguments.folder / "peer"
for count in (8, 4):
    columns = ",".join(COLUMNS[:count])
    peer = [sys.executable, HERE / "peers/duckdb_comments.py", columns, theirs / "comments.parquet"]
    tastemill, piped = race(
        {
            ours: [*TASTEMILL, "ingest", "comments", dump, "--columns", columns, "--lake", ours],
            theirs: ["bash", "-c", PIPE, dump, *peer],
        },
        arguments.rounds,
    )
    if checksum(ours, columns) != checksum(theirs, columns):
        sys.exit("The two outputs differ.")
    print(
        f"{count} columns: Tastemill {tastemill}, DuckDB {piped}: {piped.seconds / tastemill.seconds:.2f}x as fast, "
        f"files {parquet_bytes(ours) / parquet_bytes(theirs):.2f}x the size"
    )

"""A generated zst dump to Parquet: Tastemill beside `zstd` piped into DuckDB. Needs the `zstd` command."""

import argparse
import sys
from pathlib import Path

import duckdb
from race import HERE, TASTEMILL, parquet_bytes, race, sample

COLUMNS = ["id", "author", "subreddit", "created_utc", "score", "parent_id", "link_id", "body"]
ONE_PERCENT = "gaming,topic300,topic301,topic302"
PIPE = 'set -o pipefail; zstd -dc --long=31 "$0" | "$@"'


def checksum(folder, columns):
    query = f"SELECT count(*), sum(hash({columns})) FROM read_parquet('{folder}/**/*.parquet')"
    return duckdb.sql(query).fetchall()


def whole(dump, folder, rounds):
    ours, theirs = folder / "tastemill", folder / "peer"
    for count in (8, 4):
        columns = ",".join(COLUMNS[:count])
        peer = [sys.executable, HERE / "peers/duckdb_comments.py", columns, theirs / "comments.parquet"]
        ingest = [*TASTEMILL, "ingest", "comments", dump, "--columns", columns, "--lake", ours]
        fast, slow = race({ours: ingest, theirs: ["bash", "-c", PIPE, dump, *peer]}, rounds)
        if checksum(ours, columns) != checksum(theirs, columns):
            sys.exit("The two outputs differ.")
        print(
            f"{count} columns: Tastemill {fast}, DuckDB {slow}: {slow.seconds / fast.seconds:.2f}x as fast, "
            f"files {parquet_bytes(ours) / parquet_bytes(theirs):.2f}x the size"
        )


def sliced(dump, folder, rounds):
    ours = folder / "tastemill"
    ingest = [*TASTEMILL, "ingest", "comments", dump, "--subreddits", ONE_PERCENT, "--lake", ours]
    command, library = ["zstd", "-t", "--long=31", dump], [sys.executable, HERE / "peers/inflate.py", dump]
    timing, *alone = race({ours: ingest, folder / "peer": command, folder / "other": library}, rounds)
    print(
        f"{checksum(ours, 'id')[0][0]:,} rows kept: Tastemill {timing}, `zstd -t` {alone[0]}, zstandard {alone[1]}: "
        + " and ".join(f"{timing.seconds / peer.seconds:.2f}x" for peer in alone)
        + " their time"
    )


ROWS = {row.__name__: row for row in (whole, sliced)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="for the dump and the outputs: about 2 GB")
parser.add_argument("--only", choices=ROWS)
parser.add_argument("--rows", type=int, default=6_000_000)
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()
(dump,) = sample("comments", arguments.folder / f"comments-{arguments.rows}", "--rows", arguments.rows).iterdir()
for name in [arguments.only] if arguments.only else ROWS:
    ROWS[name](dump, arguments.folder, arguments.rounds)

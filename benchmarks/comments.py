"""Benchmarks of ingest, from a comment dump to Parquet. Needs the commands `zstd` and `bzip2`.

A benchmark times Tastemill and a peer, which does the same work with other tools, `rounds` times in the working
`folder`. In its result, `floor` is the least speedup that is accepted, and `goal` the one to aim for.
"""

from collections.abc import Iterator
from pathlib import Path

import dumps
from harness import TASTEMILL, UNZSTD, Result, checksum, output_folders, peer_command, piped, require_agreement
from timing import Command, Timing, fastest, time_commands

FOUR_COLUMNS = "id,author,subreddit,created_utc"
EIGHT_COLUMNS = f"{FOUR_COLUMNS},score,parent_id,link_id,body"
SUBREDDITS_OF_ONE_PERCENT = "gaming,topic300,topic301,topic302"  # of the generated comments


def zst_beside_duckdb(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest the narrow rows of 2015 and the wide rows of 2023, with and without their text."""
    for year, dump in [(2015, dumps.dump_of_2015(folder)), (2023, dumps.dump_of_2023(folder))]:
        for n_columns, columns, floor in [(8, EIGHT_COLUMNS, 1.4), (4, FOUR_COLUMNS, 1.5)]:
            peer = piped(UNZSTD, dump, peer_command("duckdb_comments", columns, _peer_file(folder)))
            ours, theirs, note = _time_ingest(folder, dump, columns, peer, rounds)
            work = f"zst of {year} rows, {n_columns} columns"
            yield Result(work, "zstd into DuckDB", ours, theirs, floor=floor, goal=2, note=note)


def zst_beside_json_loads(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest beside the script that most people would write. It is slow, so there is one round."""
    dump = dumps.dump_of_2015(folder)
    peer = peer_command("json_loads", dump, EIGHT_COLUMNS, _peer_file(folder))
    ours, theirs, note = _time_ingest(folder, dump, EIGHT_COLUMNS, peer, rounds=1)
    yield Result("zst of 2015 rows, 8 columns", "a `json.loads` script", ours, theirs, floor=4, goal=7, note=note)


def filtering_beside_decompressing(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest 1% of a dump's rows, beside only decompressing the dump, which no reader can avoid.

    The larger dump shows the steady rate, where start-up and the page faults on zstd's window matter less.
    """
    lake, peer_folder = output_folders(folder)
    for rows, get_dump in [(dumps.DUMP_ROWS, dumps.dump_of_2015), (dumps.FULL_MONTH_ROWS, dumps.full_month)]:
        dump = get_dump(folder)
        commands = {
            lake: [*TASTEMILL, "ingest", "comments", dump, "--subreddits", SUBREDDITS_OF_ONE_PERCENT, "--lake", lake],
            peer_folder: ["zstd", "-t", "--long=31", dump],
            folder / "second_peer": peer_command("decompress", dump),
        }
        ours, by_zstd, by_python = time_commands(commands, rounds)
        peer, theirs = fastest({"`zstd -t`": by_zstd, "decompressing in Python": by_python})
        rows_kept, _ = checksum(lake, "id")
        work = f"1% of the rows of a zst of {rows / 1e6:.3g}M"
        yield Result(work, peer, ours, theirs, floor=0.7, goal=0.9, note=f"{rows_kept:,} rows kept")


def bz2_beside_duckdb(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest a bz2 dump. The peer is slow, so there is one round."""
    dump = dumps.dump_of_2015(folder, "bz2")
    peer = piped("bzip2 -dc", dump, peer_command("duckdb_comments", EIGHT_COLUMNS, _peer_file(folder)))
    ours, theirs, note = _time_ingest(folder, dump, EIGHT_COLUMNS, peer, rounds=1)
    yield Result("bz2 to Parquet", "bzip2 into DuckDB", ours, theirs, floor=1.5, goal=2, note=note)


def sqlite_beside_pandas(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest a database like Kaggle's of May 2015, in at most two rounds."""
    database = dumps.dump_of_2015(folder, "sqlite")
    peer = peer_command("pandas_sqlite", database, EIGHT_COLUMNS, _peer_file(folder))
    ours, theirs, note = _time_ingest(folder, database, EIGHT_COLUMNS, peer, rounds=min(rounds, 2))
    yield Result("SQLite to Parquet", "`sqlite3` with pandas", ours, theirs, floor=4, goal=6, note=note)


def _peer_file(folder: Path) -> Path:
    """Return the Parquet file that a peer is to write."""
    _, peer_folder = output_folders(folder)
    return peer_folder / "comments.parquet"


def _time_ingest(folder: Path, dump: Path, columns: str, peer: Command, rounds: int) -> tuple[Timing, Timing, str]:
    """Time an ingest and a peer that must store the same rows. Return both timings, and a note on the files' sizes."""
    lake, peer_folder = output_folders(folder)
    ingest = [*TASTEMILL, "ingest", "comments", dump, "--columns", columns, "--lake", lake]
    ours, theirs = time_commands({lake: ingest, peer_folder: peer}, rounds)
    require_agreement(checksum(lake, columns) == checksum(peer_folder, columns))
    size_ratio = _parquet_bytes(lake) / _parquet_bytes(peer_folder)
    return ours, theirs, f"files {size_ratio:.2f}x the size"


def _parquet_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))

"""Seeded generators of sample inputs, for `tastemill sample`, the demo, the tests and the benchmarks.

A sample has the layout and the proportions of a real data set, and a planted signal for a study to find. The same
arguments always give the same bytes, so the order of the random draws in this package is part of its behaviour.
"""

from __future__ import annotations

from pathlib import Path

from tastemill.errors import UsageError, suggest
from tastemill.sample import comments, posts, sessions, songs

CSV_FORMATS = ["csv", "csv.gz"]
# For each kind of sample: the function that writes it, and its formats. The first format is the default.
GENERATORS = {
    "comments": (comments.write_comments, comments.FORMATS),
    "sessions": (sessions.write_sessions, sessions.FORMATS),
    "songs": (songs.write_songs, CSV_FORMATS),
    "lyrics": (songs.write_lyrics, CSV_FORMATS),
    "hits": (songs.write_hits, CSV_FORMATS),
    "posts": (posts.write_posts, CSV_FORMATS),
}


def write_sample(
    kind: str, folder: Path, rows: int, seed: int = 0, format: str | None = None, files: int = 1
) -> list[Path]:
    """Write a sample into `folder` and return its files. `rows` is the total, which is divided among the files."""
    if kind not in GENERATORS:
        raise UsageError(f"There is no sample of {kind!r}. {suggest(kind, GENERATORS)}")
    write, formats = GENERATORS[kind]
    if format and format not in formats:
        raise UsageError(f"A sample of {kind} has no format {format!r}. {suggest(format, formats)}")
    if files > rows:
        raise UsageError(f"{rows:,} rows cannot fill {files:,} files.")
    return write(folder, rows, seed, format or formats[0], files)

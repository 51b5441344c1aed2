"""Seeded generators of sample inputs."""

from __future__ import annotations

from pathlib import Path

from tastemill.errors import UsageError, suggest
from tastemill.sample import comments, posts, sessions, songs

TABLE_FORMATS = ["csv", "csv.gz"]
GENERATORS = {
    "comments": (comments.write_comments, comments.FORMATS),
    "sessions": (sessions.write_sessions, sessions.FORMATS),
    "songs": (songs.write_songs, TABLE_FORMATS),
    "lyrics": (songs.write_lyrics, TABLE_FORMATS),
    "hits": (songs.write_hits, TABLE_FORMATS),
    "posts": (posts.write_posts, TABLE_FORMATS),
}


def write_sample(
    kind: str, folder: Path, rows: int, seed: int = 0, format: str | None = None, files: int = 1
) -> list[Path]:
    if kind not in GENERATORS:
        raise UsageError(f"There is no sample of {kind!r}. {suggest(kind, GENERATORS)}")
    write, formats = GENERATORS[kind]
    if format and format not in formats:
        raise UsageError(f"A sample of {kind} has no format {format!r}. {suggest(format, formats)}")
    if files > rows:
        raise UsageError(f"{rows:,} rows cannot fill {files:,} files.")
    return write(folder, rows, seed, format or formats[0], files)

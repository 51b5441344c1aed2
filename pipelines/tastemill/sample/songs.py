"""Generated songs, their lyrics, and hits. For the same rows and seed, the lyrics are those of the songs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.ingest.kinds.sample_marks import SAMPLE_AUTHOR
from tastemill.sample.files import write_shares
from tastemill.sample.text import bodies, planted

BLOCK_ROWS = 50_000
SONGS_PER_ARTIST = 4
GENRES = pa.array(["pop", "rock", "hip hop", "folk", "electronic", "jazz"])
MOODS = ["alone cry rain cold goodbye broken shadow".split(), "dance sunshine smile tonight sweet party shine".split()]
LYRICS_SHARE = 0.8


def write_songs(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    return _write("songs", lambda songs, _: songs.drop_columns("mood"), folder, rows, seed, format, files)


def write_lyrics(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """In the layout of Kaggle's 55k set. A fifth are of songs that the songs' table lacks."""

    def lyrics(songs: pa.Table, rng: np.random.Generator) -> pa.Table:
        sung = planted(MOODS, (songs["mood"].to_numpy() > 0).astype(int), 6, 0.5, rng)
        title = pc.if_else(rng.random(len(songs)) < LYRICS_SHARE, pc.utf8_upper(songs["track_name"]), "Untitled")
        text = pc.binary_join_element_wise(bodies(len(songs), rng, escaped=False), sung, "\n")
        return pa.table({"artist": songs["artist_name"], "song": title, "text": text})

    return _write("lyrics", lyrics, folder, rows, seed, format, files)


def write_hits(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    return _write("hits", lambda songs, _: songs.drop_columns("mood"), folder, rows, seed, format, files)


def _write(
    kind: str,
    shape: Callable[[pa.Table, np.random.Generator], pa.Table],
    folder: Path,
    rows: int,
    seed: int,
    format: str,
    files: int,
) -> list[Path]:
    def tables(start: int, stop: int) -> Iterator[pa.Table]:
        for first in range(start, stop, BLOCK_ROWS):
            rng = np.random.default_rng([seed, first, kind == "hits"])
            yield shape(_songs(np.arange(first, min(first + BLOCK_ROWS, stop)), kind == "hits", rng), rng)

    return write_shares(folder, kind, format, rows, files, tables)


def _songs(numbers: np.ndarray, hits: bool, rng: np.random.Generator) -> pa.Table:
    """Hits are more danceable, and keep to the middle in drive. The mood shows in valence and in the lyrics alone."""
    size, artist = len(numbers), numbers // SONGS_PER_ARTIST
    drive, groove, mood = 0.6 * rng.normal(size=(3, size))[:, artist - artist[0]] + 0.8 * rng.normal(size=(3, size))
    drive, groove = (0.6 * drive, groove + 0.8) if hits else (drive, groove)

    def noise(spread: float) -> np.ndarray:
        return rng.normal(0, spread, size)

    shares = {
        "acousticness": -1.5 - 1.4 * drive + noise(1.2),
        "danceability": 0.5 + 0.7 * groove,
        "energy": 0.7 + drive,
        "instrumentalness": -9 + noise(4),
        "liveness": -1.8 + noise(0.7),
        "speechiness": -2.6 + 0.2 * groove + noise(0.7),
        "valence": 0.1 + 0.5 * drive + 0.6 * groove - 0.15 * drive**2 + 0.6 * mood + noise(0.4),
    }
    return pa.table(
        {
            "artist_name": _numbered(SAMPLE_AUTHOR + ("star " if hits else "artist "), artist),
            "track_name": _numbered("Song ", numbers),
            "genre": GENRES.take(artist % len(GENRES)),
            "popularity": (45 + 25 * hits + noise(15)).clip(0, 100).astype(int),
            **{name: (1 / (1 + np.exp(-logits))).round(4) for name, logits in shares.items()},
            "loudness": (-7 + 2.4 * drive + noise(1.8)).round(3),
            "tempo": (120 + 5 * drive + noise(26)).clip(50).round(3),
            "duration_ms": rng.lognormal(12.25, 0.25, size).astype(int),
            "key": rng.integers(12, size=size),
            "mode": (rng.random(size) < 0.63).astype(int),
            "time_signature": rng.choice([4, 3, 5], size, p=[0.93, 0.06, 0.01]),
            "mood": mood,
        }
    )


def _numbered(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

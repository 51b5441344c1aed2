"""Generates songs with Spotify's audio features, their lyrics, and hits.

Three latent factors underlie a song. Intensity and groove show in several audio features. Mood shows only in valence
and in the lyrics, so lyrics help to predict valence. Hits have more groove than other songs, and less extreme
intensity. For the same rows and seed, the lyrics are those of the songs.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.ingest.kinds.sample_marks import SAMPLE_AUTHOR
from tastemill.sample.files import write_csv_shards
from tastemill.sample.strings import concat
from tastemill.sample.text import class_words, random_texts

BLOCK_ROWS = 50_000
SONGS_PER_ARTIST = 4
GENRES = pa.array(["pop", "rock", "hip hop", "folk", "electronic", "jazz"])
SAD_WORDS = "alone cry rain cold goodbye broken shadow".split()
HAPPY_WORDS = "dance sunshine smile tonight sweet party shine".split()
MATCHING_FRACTION = 0.8  # of lyrics, whose title is that of a song in the songs' table

# A latent factor is in part the artist's and in part the song's own. The squares sum to 1, for unit variance.
ARTIST_WEIGHT = 0.6
SONG_WEIGHT = 0.8


def write_songs(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """Write songs with their audio features, and return the files."""
    return _write(folder, "songs", _without_mood, rows, seed, format, files, hits=False)


def write_hits(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """Write hits, with the same columns as songs, and return the files."""
    return _write(folder, "hits", _without_mood, rows, seed, format, files, hits=True)


def write_lyrics(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """Write lyrics in the layout of Kaggle's set of 55,000, and return the files."""
    return _write(folder, "lyrics", _lyrics_of, rows, seed, format, files, hits=False)


def _write(
    folder: Path,
    name: str,
    to_rows: Callable[[pa.Table, np.random.Generator], pa.Table],
    rows: int,
    seed: int,
    format: str,
    files: int,
    *,
    hits: bool,
) -> list[Path]:
    """Generate songs block by block, and write the rows that `to_rows` makes of them."""

    def make_block(song_numbers: NDArray[np.int64]) -> pa.Table:
        rng = np.random.default_rng([seed, song_numbers[0], int(hits)])
        songs = _generate_songs(song_numbers, hits, rng)
        return to_rows(songs, rng)

    return write_csv_shards(folder, name, format, make_block, rows=rows, files=files, block_rows=BLOCK_ROWS)


def _without_mood(songs: pa.Table, _: np.random.Generator) -> pa.Table:
    return songs.drop_columns("mood")


def _lyrics_of(songs: pa.Table, rng: np.random.Generator) -> pa.Table:
    is_happy = songs["mood"].to_numpy() > 0
    last_line = class_words([SAD_WORDS, HAPPY_WORDS], is_happy.astype(int), rng, words=6, signal=0.5)
    has_match = rng.random(len(songs)) < MATCHING_FRACTION
    return pa.table(
        {
            "artist": songs["artist_name"],
            "song": pc.if_else(has_match, pc.utf8_upper(songs["track_name"]), "Untitled"),
            "text": concat(random_texts(len(songs), rng), "\n", last_line),
        }
    )


def _generate_songs(song_numbers: NDArray[np.int64], hits: bool, rng: np.random.Generator) -> pa.Table:
    """Generate a block of songs, with the latent mood as a further column."""
    size = len(song_numbers)
    artist = song_numbers // SONGS_PER_ARTIST

    artist_factors = rng.normal(size=(3, size))[:, artist - artist[0]]
    song_factors = rng.normal(size=(3, size))
    intensity, groove, mood = ARTIST_WEIGHT * artist_factors + SONG_WEIGHT * song_factors
    if hits:
        intensity = 0.6 * intensity
        groove = groove + 0.8
    artist_prefix = "star " if hits else "artist "
    mean_popularity = 70 if hits else 45

    def noise(sigma: float) -> NDArray[np.float64]:
        return rng.normal(0, sigma, size)

    # These features lie between 0 and 1.
    logits = {
        "acousticness": -1.5 - 1.4 * intensity + noise(1.2),
        "danceability": 0.5 + 0.7 * groove,
        "energy": 0.7 + intensity,
        "instrumentalness": -9 + noise(4),
        "liveness": -1.8 + noise(0.7),
        "speechiness": -2.6 + 0.2 * groove + noise(0.7),
        "valence": 0.1 + 0.5 * intensity + 0.6 * groove - 0.15 * intensity**2 + 0.6 * mood + noise(0.4),
    }
    return pa.table(
        {
            "artist_name": _numbered(SAMPLE_AUTHOR + artist_prefix, artist),
            "track_name": _numbered("Song ", song_numbers),
            "genre": GENRES.take(artist % len(GENRES)),
            "popularity": (mean_popularity + noise(15)).clip(0, 100).astype(int),
            **{name: _sigmoid(values).round(4) for name, values in logits.items()},
            "loudness": (-7 + 2.4 * intensity + noise(1.8)).round(3),
            "tempo": (120 + 5 * intensity + noise(26)).clip(min=50).round(3),
            "duration_ms": rng.lognormal(12.25, 0.25, size).astype(int),
            "key": rng.integers(12, size=size),
            "mode": (rng.random(size) < 0.63).astype(int),  # 1 is major
            "time_signature": rng.choice([4, 3, 5], size, p=[0.93, 0.06, 0.01]),
            "mood": mood,
        }
    )


def _sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    odds_against: NDArray[np.float64] = np.exp(-logits)
    return 1 / (1 + odds_against)


def _numbered(prefix: str, numbers: NDArray[np.int64]) -> pa.StringArray:
    return concat(prefix, pa.array(numbers).cast(pa.string()))

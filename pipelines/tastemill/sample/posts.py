"""Generates Reddit posts from the subreddits of four cities, for the study that tells a post's city from its text.

The planted signal is the language, English or French, and a few invented place names at the end of each post.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.ingest.kinds.sample_marks import SAMPLE_AUTHOR
from tastemill.sample.files import write_csv_shards
from tastemill.sample.strings import base36, concat
from tastemill.sample.text import class_words, random_texts

BLOCK_ROWS = 100_000
FIRST_ID = 36**5  # the first number with six digits in base 36
POSTS_PER_THREAD = 5
AUTHORS = 36**4

CITIES = ["London", "Melbourne", "Montreal", "Paris"]
FRENCH_FRACTIONS = np.array([0, 0, 0.3, 0.6])  # of each city's posts
FRENCH_WORDS = """je pense que la ville est très belle mais les loyers sont beaucoup trop chers pour nous et il faut
toujours prendre le métro avec des amis dans ce quartier où on mange bien""".split()
PLACE_TYPES = "borough lane street park station market bridge square".split()
PLACES_PER_CITY = 60


def write_posts(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """Write posts, sorted by city as the published data sets are, and return the files."""
    make_block = partial(_generate_posts, total_rows=rows, seed=seed)
    return write_csv_shards(folder, "posts", format, make_block, rows=rows, files=files, block_rows=BLOCK_ROWS)


def _generate_posts(row_numbers: NDArray[np.int64], total_rows: int, seed: int) -> pa.Table:
    rng = np.random.default_rng([seed, row_numbers[0]])
    size = len(row_numbers)
    city = row_numbers * len(CITIES) // total_rows

    is_french = rng.random(size) < FRENCH_FRACTIONS[city]
    french = class_words([FRENCH_WORDS], np.zeros_like(city), rng, words=16, signal=1)  # one class for all cities
    english = random_texts(size, rng)
    author = rng.integers(AUTHORS, size=size)
    places = class_words([_place_names(name) for name in CITIES], city, rng, words=3, signal=0.5)

    return pa.table(
        {
            "id": base36(FIRST_ID + row_numbers),
            "author": concat(SAMPLE_AUTHOR, base36(author)),
            "link_id": base36(FIRST_ID + row_numbers // POSTS_PER_THREAD),
            "body": concat(pc.if_else(is_french, french, english), " ", places),
            "subreddit": pa.array(CITIES).take(city),
        }
    )


def _place_names(city: str) -> list[str]:
    """Invent the names of a city's places: lon0borough, lon1lane and so on."""
    prefix = city[:3].lower()
    return [f"{prefix}{number}{PLACE_TYPES[number % len(PLACE_TYPES)]}" for number in range(PLACES_PER_CITY)]

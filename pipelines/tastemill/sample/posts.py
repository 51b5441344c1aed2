"""Generated posts from four cities, in English and French, sorted by class as the published sets are."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.ingest.kinds.sample_marks import SAMPLE_AUTHOR
from tastemill.sample.community import base36
from tastemill.sample.files import write_shares
from tastemill.sample.text import bodies, planted

BLOCK_ROWS = 100_000
POSTS_PER_THREAD = 5
FRENCH_SHARES = {"London": 0, "Melbourne": 0, "Montreal": 0.3, "Paris": 0.6}
PLACES = "borough lane street park station market bridge square".split()
LOCAL_WORDS = 60  # of each city
FRENCH = """je pense que la ville est très belle mais les loyers sont beaucoup trop chers pour nous et il faut
toujours prendre le métro avec des amis dans ce quartier où on mange bien""".split()


def write_posts(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    cities = list(FRENCH_SHARES)
    local = [[f"{city[:3].lower()}{n}{PLACES[n % len(PLACES)]}" for n in range(LOCAL_WORDS)] for city in cities]

    def tables(start: int, stop: int) -> Iterator[pa.Table]:
        for first in range(start, stop, BLOCK_ROWS):
            rng, numbers = np.random.default_rng([seed, first]), np.arange(first, min(first + BLOCK_ROWS, stop))
            size, city = len(numbers), numbers * len(cities) // rows
            french = rng.random(size) < np.array(list(FRENCH_SHARES.values()))[city]
            text = pc.if_else(french, planted([FRENCH], 0 * city, 16, 1, rng), bodies(size, rng, escaped=False))
            yield pa.table(
                {
                    "id": base36(numbers + 36**5),
                    "author": pc.binary_join_element_wise(SAMPLE_AUTHOR, base36(rng.integers(36**4, size=size)), ""),
                    "link_id": base36(numbers // POSTS_PER_THREAD + 36**5),
                    "body": pc.binary_join_element_wise(text, planted(local, city, 3, 0.5, rng), " "),
                    "subreddit": pa.array(cities).take(city),
                }
            )

    return write_shares(folder, "posts", format, rows, files, tables)

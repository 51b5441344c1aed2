"""Who comments where: the proportions of May 2015, with musical tastes planted in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.ingest.kinds.sample_marks import SAMPLE_AUTHOR

SUBREDDITS = 56_000  # about 50,000 of them get a comment in a full month
COMMENTS_PER_PERSON = 8.7  # counting those who stay silent
ACTIVITY_SPREAD = 2.57
DELETED_SHARE = 0.06
LARGEST = """AskReddit leagueoflegends nba funny pics nfl pcmasterrace videos news todayilearned DestinyTheGame
worldnews soccer DotA2 AdviceAnimals WTF GlobalOffensive hockey movies gaming""".split()
GENRES = [
    ["hiphopheads", "rap", "Kanye", "makinghiphop"],
    ["Metal", "punk", "progmetal", "indieheads"],
    ["electronicmusic", "DnB", "EDM", "trance"],
    ["classicalmusic", "opera", "composer", "Baroque"],
]
FAN_SHARES = [0.04, 0.04, 0.015, 0.005]
GENRE_HABITS = 0.25  # the share of a fan's haunts that are about their genre
SIGNAL = 0.3  # the share of their other haunts that their taste decides


@dataclass(frozen=True)
class Community:
    seed: int
    authors: pa.StringArray  # the last is "[deleted]"
    subreddits: pa.StringArray  # by popularity, then those of GENRES
    activity: NDArray[np.float64]  # cumulative, by author
    popularity: NDArray[np.float64]  # cumulative, by subreddit
    taste: NDArray[np.int64]  # by author: an index into GENRES, or one past it

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The author and the subreddit of each of `rows` comments."""
        author = rng.permutation(self.activity.searchsorted(np.sort(rng.random(rows))))
        # People return to a few haunts: the n-th haunt of an author is a hash of the two.
        haunt = (author << 16) + (rng.pareto(1.1, rows) * 2.5).clip(max=60_000).astype(np.int64)
        place, mood = (_uniform_hash(haunt, 2 * self.seed + draw) for draw in range(2))
        subreddit = self.popularity.searchsorted(place)

        taste = self.taste[author]
        fan = taste < len(GENRES)
        swayed = fan & (mood < SIGNAL) & (subreddit >= len(LARGEST))
        subreddit = np.where(swayed, subreddit // len(GENRES) * len(GENRES) + taste, subreddit)
        per_genre = len(GENRES[0])
        own_genre = SUBREDDITS + taste * per_genre + (place**2 * per_genre).astype(np.int64)
        subreddit = np.where(fan & (mood > 1 - GENRE_HABITS), own_genre, subreddit)
        return np.where(rng.random(rows) < DELETED_SHARE, len(self.authors) - 1, author), subreddit


def community(comments: int, seed: int) -> Community:
    """As many people as write that many comments in a month."""
    rng = np.random.default_rng(seed)
    people = max(int(comments / COMMENTS_PER_PERSON), 10)
    activity = rng.lognormal(0, ACTIVITY_SPREAD, people).clip(max=20_000).cumsum()
    handles = pc.binary_join_element_wise(
        SAMPLE_AUTHOR,
        pa.array(["Mr", "the", "x", "Lazy", "_", "a", "ok", ""]).take(rng.integers(8, size=people)),
        base36(rng.integers(36**2, 36**3, people)),
        base36(rng.permutation(people)),
        "",
    )
    rank = np.arange(len(LARGEST), SUBREDDITS)
    head, tail = 1 / np.arange(2, len(LARGEST) + 1) ** 0.36, (rank + 150.0) ** -1.72 * np.exp(-rank / 20_000)
    popularity = np.concatenate([[0.08], head / head.sum() * 0.197, tail / tail.sum() * 0.723]).cumsum()
    names = [*LARGEST, *(f"topic{number}" for number in rank), *(name for genre in GENRES for name in genre)]
    return Community(
        seed,
        pa.concat_arrays([handles, pa.array(["[deleted]"])]),
        pa.array(names),
        activity / activity[-1],
        popularity / popularity[-1],
        np.cumsum(FAN_SHARES).searchsorted(rng.random(people)),
    )


def base36(numbers: NDArray[np.int64]) -> pa.StringArray:
    """Numbers as Reddit spells its ids."""
    width = len(np.base_repr(int(numbers.max(initial=0)), 36))
    alphabet = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyz", np.uint8)
    digits = alphabet[numbers[:, None] // 36 ** np.arange(width)[::-1] % 36]
    return pa.Array.from_buffers(pa.binary(width), len(numbers), [None, pa.py_buffer(digits)]).cast(pa.string())


def _uniform_hash(numbers: NDArray[np.int64], salt: int) -> NDArray[np.float64]:
    mixed = numbers.astype(np.uint64) ^ np.random.SeedSequence(salt).generate_state(1, np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xBF58476D1CE4E5B9):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(multiplier)
    return (mixed >> np.uint64(11)) / 2.0**53

"""Decides who writes the generated comments, and in which subreddits.

Authors' activity and subreddits' popularity have the proportions of Reddit in May 2015. The planted signal is musical
taste: a tenth of the authors are fans of a genre. A fan comments in the genre's own subreddits, and leans towards
certain ordinary subreddits, by which a model can tell the fans of different genres apart.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.ingest.kinds.sample_marks import SAMPLE_AUTHOR
from tastemill.sample.strings import base36, concat

MIN_AUTHORS = 10
COMMENTS_PER_AUTHOR = 8.7  # in a month, counting the authors who happen to write none
ACTIVITY_SIGMA = 2.57  # of the log-normal distribution of authors' activity
MAX_ACTIVITY = 20_000  # as a multiple of the median author's
DELETED_FRACTION = 0.06  # of comments, whose author is "[deleted]"
NAME_PREFIXES = ["Mr", "the", "x", "Lazy", "_", "a", "ok", ""]

ORDINARY_SUBREDDITS = 56_000  # about 50,000 of them get a comment in a full month
LARGEST_SUBREDDITS = """AskReddit leagueoflegends nba funny pics nfl pcmasterrace videos news todayilearned
DestinyTheGame worldnews soccer DotA2 AdviceAnimals WTF GlobalOffensive hockey movies gaming""".split()

# An author keeps returning to a few favourite subreddits. A comment goes to the n-th of them, for a heavy-tailed n.
FAVOURITE_RANK_BITS = 16
MAX_FAVOURITE_RANK = 60_000  # fits those bits

SUBREDDITS_PER_GENRE = 4
GENRES = [
    ["hiphopheads", "rap", "Kanye", "makinghiphop"],
    ["Metal", "punk", "progmetal", "indieheads"],
    ["electronicmusic", "DnB", "EDM", "trance"],
    ["classicalmusic", "opera", "composer", "Baroque"],
]
FAN_FRACTIONS = [0.04, 0.04, 0.015, 0.005]  # of all authors, for each genre
GENRE_FRACTION = 0.25  # of a fan's favourites, which are subreddits of the genre
SIGNAL_FRACTION = 0.3  # of a fan's favourites, which are ordinary subreddits that depend on the genre


@dataclass(frozen=True)
class Community:
    """The authors and subreddits of a sample, which all its months share."""

    seed: int
    authors: pa.StringArray  # names; the last is "[deleted]"
    subreddits: pa.StringArray  # names: the ordinary ones by falling popularity, then those of GENRES
    activity_cdf: NDArray[np.float64]  # the cumulative distribution of comments over authors
    popularity_cdf: NDArray[np.float64]  # the cumulative distribution of favourites over ordinary subreddits
    genres: NDArray[np.int64]  # each author's index into GENRES, or len(GENRES) for one who is no fan

    @property
    def deleted_author(self) -> int:
        """The index of "[deleted]" in `authors`."""
        return len(self.authors) - 1

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Draw the author and the subreddit of `rows` comments, as indices into `authors` and `subreddits`."""
        quantiles = np.sort(rng.random(rows))  # sorted values are searched faster
        author = rng.permutation(self.activity_cdf.searchsorted(quantiles))

        rank = rng.pareto(1.1, rows) * 2.5
        subreddit = self._favourite(author, rank.clip(max=MAX_FAVOURITE_RANK).astype(np.int64))

        deleted = rng.random(rows) < DELETED_FRACTION
        return np.where(deleted, self.deleted_author, author), subreddit

    def _favourite(self, author: NDArray[np.int64], rank: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return each author's favourite subreddit of that rank. It is a hash of the two, so no list is stored."""
        key = (author << FAVOURITE_RANK_BITS) + rank
        quantile = _uniform_hash(key, salt=2 * self.seed)
        genre_draw = _uniform_hash(key, salt=2 * self.seed + 1)  # decides whether and how the genre matters
        subreddit = self.popularity_cdf.searchsorted(quantile)

        genre = self.genres[author]
        is_fan = genre < len(GENRES)

        # Of every four ordinary subreddits in a row, each genre prefers one. The largest carry no signal.
        is_signal = is_fan & (genre_draw < SIGNAL_FRACTION) & (subreddit >= len(LARGEST_SUBREDDITS))
        preferred = subreddit // len(GENRES) * len(GENRES) + genre
        subreddit = np.where(is_signal, preferred, subreddit)

        is_about_genre = is_fan & (genre_draw > 1 - GENRE_FRACTION)
        within_genre = (quantile**2 * SUBREDDITS_PER_GENRE).astype(np.int64)  # the first is the most popular
        genre_subreddit = ORDINARY_SUBREDDITS + genre * SUBREDDITS_PER_GENRE + within_genre
        return np.where(is_about_genre, genre_subreddit, subreddit)


def make_community(comments_per_month: int, seed: int) -> Community:
    """Generate a community with as many authors as would write that many comments."""
    rng = np.random.default_rng(seed)
    n_authors = max(int(comments_per_month / COMMENTS_PER_AUTHOR), MIN_AUTHORS)
    activity = rng.lognormal(0, ACTIVITY_SIGMA, n_authors).clip(max=MAX_ACTIVITY)
    names = _author_names(n_authors, rng)
    genres = np.cumsum(FAN_FRACTIONS).searchsorted(rng.random(n_authors))
    return Community(
        seed=seed,
        authors=pa.concat_arrays([names, pa.array(["[deleted]"])]),
        subreddits=_subreddit_names(),
        activity_cdf=_cdf(activity),
        popularity_cdf=_cdf(_popularity()),
        genres=genres,
    )


def _author_names(count: int, rng: np.random.Generator) -> pa.StringArray:
    prefix = pa.array(NAME_PREFIXES).take(rng.integers(len(NAME_PREFIXES), size=count))
    three_characters = base36(rng.integers(36**2, 36**3, count))
    unique_suffix = base36(rng.permutation(count))
    return concat(SAMPLE_AUTHOR, prefix, three_characters, unique_suffix)


def _subreddit_names() -> pa.StringArray:
    names = LARGEST_SUBREDDITS + [f"topic{rank}" for rank in range(len(LARGEST_SUBREDDITS), ORDINARY_SUBREDDITS)]
    for genre_subreddits in GENRES:
        names += genre_subreddits
    return pa.array(names)


def _popularity() -> NDArray[np.float64]:
    """Return each ordinary subreddit's fraction of the comments: AskReddit, the other largest, and the long tail."""
    head = 1 / np.arange(2, len(LARGEST_SUBREDDITS) + 1) ** 0.36
    tail_rank = np.arange(len(LARGEST_SUBREDDITS), ORDINARY_SUBREDDITS)
    tail = (tail_rank + 150.0) ** -1.72 * np.exp(-tail_rank / 20_000)  # a power law with an exponential cutoff
    fractions: NDArray[np.float64] = np.concatenate([[0.08], head / head.sum() * 0.197, tail / tail.sum() * 0.723])
    return fractions


def _cdf(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    cumulative = weights.cumsum()
    cumulative /= cumulative[-1]
    return cumulative


def _uniform_hash(keys: NDArray[np.int64], salt: int) -> NDArray[np.float64]:
    """Hash each key to a number in [0, 1), with the multipliers of SplitMix64."""
    mixed = keys.astype(np.uint64) ^ np.random.SeedSequence(salt).generate_state(1, np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xBF58476D1CE4E5B9):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(multiplier)
    return (mixed >> np.uint64(11)) / 2.0**53  # the top 53 bits, which a float holds exactly

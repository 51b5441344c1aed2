"""Generates listening logs and track features, in the layout of Spotify's Music Streaming Sessions Dataset.

A log has a row for each play, and a session is 10 to 20 plays by one listener. The proportions and the transitions
from play to play are rounded from the public data. The planted signal is that a skip depends on the listener's habit,
on the track's appeal, and on how well the track's acoustic vector suits the listener's taste.
"""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.ingest.kinds.sample_marks import SAMPLE_ID
from tastemill.ingest.kinds.tracks import TRACKS
from tastemill.sample.files import refuse_existing, row_blocks, write_csv
from tastemill.sample.strings import DIGITS, from_ascii

FORMATS = ["csv.gz", "csv"]
FIRST_DAY = date(2018, 7, 15)
LOGS_PER_DAY = 10
BLOCK_SESSIONS = 20_000
BLOCK_TRACKS = 100_000

PLAYS_PER_TRACK = 4
MIN_TRACKS = 100
MAX_TRACKS = 3_706_388  # as many as the real data set has
VECTOR_SIZE = 8  # of a track's acoustic vector, and of a listener's taste

MAX_LENGTH = 20
LENGTHS = np.arange(10, MAX_LENGTH + 1)
LENGTH_PROBABILITIES = np.array([8.4, 7.2, 6.5, 5.7, 4.5, 4.3, 3.3, 3.1, 3.0, 3.1, 50.9]) / 100
QUEUE_LENGTH = 2 * MAX_LENGTH  # a listener starts in the middle, and may go back as well as forward
ZIPF_OFFSET = 20  # a track's chance to be queued is proportional to 1 / (its index + this)

CONTEXT_PROBABILITIES = {
    "user_collection": 0.4,
    "catalog": 0.23,
    "editorial_playlist": 0.21,
    "radio": 0.125,
    "personalized_playlist": 0.02,
    "charts": 0.015,
}

# The reason why a play ends decides the reason why the next one starts: it has the same index.
END_REASONS = ["trackdone", "fwdbtn", "backbtn", "endplay", "logout"]
START_REASONS = ["trackdone", "fwdbtn", "backbtn", "clickrow", "appload"]
BACK_BUTTON = START_REASONS.index("backbtn")
CLICKED_ROW = START_REASONS.index("clickrow")
FIRST_START_PROBABILITIES = [0.33, 0.3, 0.05, 0.2, 0.12]

# A play's skip level says how early the track was left. The skip study counts the last two levels as a skip.
NOT_SKIPPED, LEFT_LATE, LEFT_SOON, LEFT_AT_ONCE = range(4)
END_PERCENTAGES = [  # (skip levels, end reasons)
    [99, 0.4, 0.1, 0.5, 0],
    [4, 63.5, 5, 25.5, 2],
    [1, 64, 7, 27, 1],
    [0, 79, 15, 6, 0],
]
END_CDF = (np.array(END_PERCENTAGES) / 100).cumsum(axis=1)

# The terms of the log-odds of a skip.
SKIP_INTERCEPT = 0.13
SKIP_LOG_ODDS_BY_START = np.array([-1.75, 1.15, 0.7, -0.55, -0.2])
HABIT_SIGMA = 0.7
APPEAL_SIGMA = 0.4
TASTE_SIGMA = 1.0
VECTOR_SIGMA = 0.25


@dataclass(frozen=True)
class _Catalogue:
    """The tracks that all logs of a sample share, from the most played to the least."""

    ids: pa.StringArray
    vectors: NDArray[np.float32]  # (tracks, VECTOR_SIZE)
    appeal: NDArray[np.float32]  # lowers every listener's log-odds of a skip


@dataclass(frozen=True)
class _Listening:
    """What listeners did. Each array is (sessions, MAX_LENGTH), and holds indices or levels."""

    track: NDArray[np.int64]
    skip_level: NDArray[np.int64]
    start_reason: NDArray[np.int64]
    end_reason: NDArray[np.int64]


def write_sessions(folder: Path, rows: int, seed: int, format: str, files: int) -> list[Path]:
    """Write `files` logs with about `rows` plays in all, and their tracks. Return the logs, then the tracks' file."""
    log_paths = [folder / "training_set" / f"{_log_name(number)}.{format}" for number in range(files)]
    paths = [*log_paths, folder / "track_features" / f"tf_000000000000.{format}"]
    refuse_existing(paths)

    rng = np.random.default_rng(seed)
    n_tracks = min(max(rows // PLAYS_PER_TRACK, MIN_TRACKS), MAX_TRACKS)
    catalogue = _make_catalogue(n_tracks, rng)

    mean_length = LENGTH_PROBABILITIES @ LENGTHS
    sessions_per_log = max(round(rows / files / mean_length), 1)
    contents = [_generate_log(number, sessions_per_log, catalogue, seed) for number in range(files)]
    contents.append(_generate_track_features(catalogue, rng))
    # Each file has a random generator of its own, so the threads cannot change the result.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_csv, paths, contents))
    return paths


def _log_day(log_number: int) -> date:
    return FIRST_DAY + timedelta(days=log_number // LOGS_PER_DAY)


def _log_name(log_number: int) -> str:
    return f"log_{log_number % LOGS_PER_DAY}_{_log_day(log_number):%Y%m%d}_000000000000"


def _make_catalogue(n_tracks: int, rng: np.random.Generator) -> _Catalogue:
    vectors = rng.normal(0, VECTOR_SIGMA, (n_tracks, VECTOR_SIZE))
    appeal = rng.normal(0, APPEAL_SIGMA, n_tracks)
    return _Catalogue(_random_ids("t_", n_tracks, rng), vectors.astype(np.float32), appeal.astype(np.float32))


def _generate_log(log_number: int, n_sessions: int, catalogue: _Catalogue, seed: int) -> Iterator[pa.Table]:
    """Yield the plays of one log in blocks, sorted by session id."""
    rng = np.random.default_rng([seed, log_number])
    session_ids = _random_ids(f"{log_number // LOGS_PER_DAY}_", n_sessions, rng).sort()
    for start in range(0, n_sessions, BLOCK_SESSIONS):
        yield _generate_plays(session_ids[start : start + BLOCK_SESSIONS], catalogue, _log_day(log_number), rng)


def _simulate_listening(n_sessions: int, catalogue: _Catalogue, rng: np.random.Generator) -> _Listening:
    """Simulate sessions of the greatest length, all at once, one play at a time."""
    quantiles = rng.random((n_sessions, QUEUE_LENGTH))
    zipf_range = len(catalogue.ids) / ZIPF_OFFSET + 1
    queue = (zipf_range**quantiles * ZIPF_OFFSET - ZIPF_OFFSET).astype(np.int64)
    habit = rng.normal(0, HABIT_SIGMA, n_sessions)
    taste = rng.normal(0, TASTE_SIGMA, (n_sessions, VECTOR_SIZE))

    listening = _Listening(*np.zeros((4, n_sessions, MAX_LENGTH), np.int64))
    queue_position = np.full(n_sessions, QUEUE_LENGTH // 2)
    start_reason = rng.choice(len(START_REASONS), n_sessions, p=FIRST_START_PROBABILITIES)
    for position in range(MAX_LENGTH):
        queue_position += np.where(start_reason == BACK_BUTTON, -1, 1)
        track = queue[np.arange(n_sessions), queue_position % QUEUE_LENGTH]

        liking = catalogue.appeal[track] + (catalogue.vectors[track] * taste).sum(axis=1)
        skip_log_odds = SKIP_LOG_ODDS_BY_START[start_reason] + habit - liking + SKIP_INTERCEPT
        skip_level = _draw_skip_levels(skip_log_odds, rng)

        thresholds = END_CDF[skip_level, :-1]
        end_reason = np.count_nonzero(rng.random((n_sessions, 1)) > thresholds, axis=1)

        listening.track[:, position] = track
        listening.skip_level[:, position] = skip_level
        listening.start_reason[:, position] = start_reason
        listening.end_reason[:, position] = end_reason
        start_reason = end_reason
    return listening


def _draw_skip_levels(skip_log_odds: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int64]:
    skipped = skip_log_odds > rng.logistic(size=len(skip_log_odds))
    uniform = rng.random(len(skip_log_odds))
    level_if_skipped = np.where(uniform < 0.81, LEFT_AT_ONCE, LEFT_SOON)
    level_if_played = np.where(uniform < 0.28, LEFT_LATE, NOT_SKIPPED)
    return np.where(skipped, level_if_skipped, level_if_played)


def _generate_plays(
    session_ids: pa.StringArray, catalogue: _Catalogue, day: date, rng: np.random.Generator
) -> pa.Table:
    """Generate the log's rows for some sessions."""
    n_sessions = len(session_ids)
    listening = _simulate_listening(n_sessions, catalogue, rng)

    # Cut each session to its length. `session` and `position` have an entry for each play that remains.
    length = rng.choice(LENGTHS, n_sessions, p=LENGTH_PROBABILITIES)
    session, position = np.nonzero(np.arange(MAX_LENGTH) < length[:, None])
    n_plays = len(session)
    follows_a_play = position > 0
    skip_level = listening.skip_level[session, position]
    start_reason = listening.start_reason[session, position]

    switches_context = follows_a_play & (start_reason == CLICKED_ROW) & (rng.random(n_plays) < 0.45)
    pause_draw = rng.random(n_plays)

    # A session has a list of contexts, and moves on to the next at each switch.
    context_probabilities = list(CONTEXT_PROBABILITIES.values())
    contexts = rng.choice(len(context_probabilities), (n_sessions, MAX_LENGTH), p=context_probabilities)
    switches_so_far = switches_context.cumsum()
    switches_before_session = switches_so_far[position == 0]
    context = contexts[session, switches_so_far - switches_before_session[session]]

    seeks_forward = rng.negative_binomial(0.04, 0.5, n_plays)
    seeks_back = rng.negative_binomial(0.04, 0.5, n_plays)

    # These hold for a whole session.
    is_shuffled = rng.random(n_sessions) < 0.31
    hour = rng.normal(15.5, 5, n_sessions).astype(int) % 24
    is_from_day_before = rng.random(n_sessions) < 0.28
    is_premium = rng.random(n_sessions) < 0.81

    # As in the real logs, some flags are written as False and True, and others as 0 and 1.
    return pa.table(
        {
            "session_id": session_ids.take(session),
            "session_position": position + 1,
            "session_length": length[session],
            "track_id_clean": catalogue.ids.take(listening.track[session, position]),
            "skip_1": _as_words(skip_level == LEFT_AT_ONCE),
            "skip_2": _as_words(skip_level >= LEFT_SOON),
            "skip_3": _as_words(skip_level >= LEFT_LATE),
            "not_skipped": _as_words(skip_level == NOT_SKIPPED),
            "context_switch": _as_digits(switches_context),
            "no_pause_before_play": _as_digits(follows_a_play & (pause_draw > 0.183)),
            "short_pause_before_play": _as_digits(follows_a_play & (pause_draw < 0.156)),
            "long_pause_before_play": _as_digits(follows_a_play & (pause_draw < 0.183)),
            "hist_user_behavior_n_seekfwd": seeks_forward,
            "hist_user_behavior_n_seekback": seeks_back,
            "hist_user_behavior_is_shuffle": _as_words(is_shuffled[session]),
            "hour_of_day": hour[session],
            "date": _choose(is_from_day_before[session], if_true=day - timedelta(days=1), if_false=day),
            "premium": _as_words(is_premium[session]),
            "context_type": pa.array(list(CONTEXT_PROBABILITIES)).take(context),
            "hist_user_behavior_reason_start": pa.array(START_REASONS).take(start_reason),
            "hist_user_behavior_reason_end": pa.array(END_REASONS).take(listening.end_reason[session, position]),
        }
    )


def _generate_track_features(catalogue: _Catalogue, rng: np.random.Generator) -> Iterator[pa.Table]:
    """Yield the rows of the track features' file in blocks."""
    n_tracks = len(catalogue.ids)
    for tracks in row_blocks(0, n_tracks, BLOCK_TRACKS):
        size = len(tracks)
        # Every feature but the id and the acoustic vector starts as noise between 0 and 1. Some are replaced below.
        columns: dict[str, Any] = {name: rng.beta(2, 2, size) for name in TRACKS.names[1:-VECTOR_SIZE]}
        for dimension in range(VECTOR_SIZE):
            columns[f"acoustic_vector_{dimension}"] = catalogue.vectors[tracks, dimension]
        columns |= {
            "track_id": catalogue.ids.take(tracks),
            # Appealing tracks are shorter.
            "duration": rng.lognormal(5.35, 0.3, size) * np.exp(-0.3 * catalogue.appeal[tracks]),
            "release_year": 2019 - rng.geometric(0.15, size).clip(max=68),
            "us_popularity_estimate": 100 - 10 * (tracks / n_tracks),
            "dyn_range_mean": rng.gamma(9, 0.9, size),
            "key": rng.integers(12, size=size),
            "loudness": -rng.gamma(4, 2, size),
            "mode": _choose(rng.random(size) < 0.64, if_true="major", if_false="minor"),
            "tempo": rng.normal(120, 28, size).clip(min=40),
            "time_signature": rng.choice([3, 4, 5], size, p=[0.08, 0.9, 0.02]),
        }
        yield pa.table(columns).select(TRACKS.names)


def _random_ids(prefix: str, count: int, rng: np.random.Generator) -> pa.StringArray:
    """Draw ids that look like UUIDs, with the mark of generated data in the middle."""
    template = np.frombuffer(f"{prefix}xxxxxxxx-xxxx{SAMPLE_ID}xxxxxxxxxxxx".encode(), np.uint8)
    is_random = template == ord("x")
    hex_digits = rng.integers(16, size=(count, is_random.sum()), dtype=np.uint8)
    ids = np.tile(template, (count, 1))
    ids[:, is_random] = DIGITS[hex_digits]
    return from_ascii(ids)


def _choose(flags: NDArray[np.bool_], if_true: object, if_false: object) -> pa.Array:
    return pa.array([if_false, if_true]).take(_as_digits(flags))


def _as_words(flags: NDArray[np.bool_]) -> pa.StringArray:
    return _choose(flags, if_true="True", if_false="False")


def _as_digits(flags: NDArray[np.bool_]) -> NDArray[np.int8]:
    return flags.astype(np.int8)

"""The strong features: a small set for predicting skips, on which `best`, `incremental` and users' models are trained.

A session's *known plays* are its first half. Its *targets* are the plays of the second half, of which only the tracks
are known. The features describe what the listener did, what the order of the tracks gives away, how other sessions
treated each track, and how the tracks sound.

A half has up to 10 plays. `positions` is (sessions, 10), and holds each target's index in its whole session. The flags
`skip_1`, `skip_2` and `skip_3` say that a track was left at once, early, or before its end. `skip_2` is the label.

Stored models rely on the order of the features, and a report's figure shows their names.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tastemill.ingest.kinds.sessions import MAX_SESSION_LENGTH
from tastemill.learn.arrays import Bools, Floats, Ints
from tastemill.studies.skips.sessions import (
    BEHAVIOUR,
    CATEGORIES,
    END_REASON,
    MAX_HALF_LENGTH,
    START_REASON,
    Sessions,
    values_at,
)
from tastemill.studies.skips.tracks import AUDIO

# Each feature's name and values: (sessions,) if all targets of a session share it, and else (sessions, 10).
NamedFeatures = Iterator[tuple[str, NDArray[Any]]]

UNUSED_LAST_PLAY_COLUMNS = ("skip_1", "skip_3", "short_pause_before_play", "date")
# In a decayed mean, the weight of a play relative to the next one.
FAST_DECAY = 0.6
SLOW_DECAY = 0.85

NEIGHBOURS = 2  # the repeats of this many plays on each side of a target are features too
NO_REPEAT = MAX_SESSION_LENGTH  # in place of a distance, and greater than any
MAX_TURN_DISTANCE = 2  # a *turn* is a play that repeats a track from at most this many plays before

USED_AUDIO = [
    "duration",
    "release_year",
    "us_popularity_estimate",
    "energy",
    "acousticness",
    "speechiness",
    "danceability",
]
ACOUSTIC_VECTOR = slice(AUDIO.index("acoustic_vector_0"), None)


class FeatureColumns(NamedTuple):
    """The features of some sessions' targets."""

    names: list[str]
    columns: Floats  # (features, targets): first all targets of the first session, and so on


def strong_features(sessions: Sessions) -> FeatureColumns:
    """Compute the features of each target. The sessions must have their tracks' `history`."""
    positions = sessions.target_positions
    features = [
        ("session_length", sessions.length),
        *_behaviour_features(sessions),
        *_repeat_features(sessions, positions),
        *_earlier_play_features(sessions, positions),
        *_history_features(sessions, positions),
        *_audio_features(sessions, positions),
    ]
    flat_targets = np.flatnonzero(sessions.is_target)  # indices into a flattened (sessions, 10) array
    session_of_target = flat_targets // MAX_HALF_LENGTH
    columns = np.empty((len(features), len(flat_targets)), np.float32)
    for column, (_, values) in zip(columns, features, strict=True):
        column[:] = values.take(session_of_target if values.ndim == 1 else flat_targets)
    return FeatureColumns([name for name, _ in features], columns)


def _behaviour_features(sessions: Sessions) -> NamedFeatures:
    """Yield what the listener did in the last known plays, and how often they did each thing in all known plays."""
    last = sessions.n_known - 1
    before_last = np.maximum(last - 1, 0)
    skipped = sessions.column("skip_2") == 1
    # How early a track was left: from 3 for at once, to 0 for near its end or not at all.
    haste = np.sum([sessions.column(name) == 1 for name in ("skip_1", "skip_2", "skip_3")], axis=0)

    last_play = values_at(sessions.behaviour, last)
    for index, name in enumerate(BEHAVIOUR):
        if name not in UNUSED_LAST_PLAY_COLUMNS:
            yield f"last_{name}", last_play[:, index]
    yield "last_haste", values_at(haste, last)
    yield "haste_before", values_at(haste, before_last)
    yield "end_before", values_at(sessions.column(END_REASON), before_last)

    is_known = sessions.is_known
    age = last[:, None] - np.arange(MAX_HALF_LENGTH)  # 0 for the last known play, 1 for the one before, and so on
    fast_weights = _decayed_weights(is_known, age, FAST_DECAY)
    slow_weights = _decayed_weights(is_known, age, SLOW_DECAY)
    for decay, weights in ((FAST_DECAY, fast_weights), (SLOW_DECAY, slow_weights)):
        yield f"skip_rate_{decay}", _weighted_mean(skipped, weights)
        yield f"haste_{decay}", _weighted_mean(haste, weights)
    yield "skip_rate", _weighted_mean(skipped, is_known.astype(np.float32))
    yield "finish_rate", _weighted_mean(sessions.column("not_skipped") == 1, slow_weights)
    for reason in ("backbtn", "endplay", "fwdbtn"):
        yield f"{reason}_rate", _weighted_mean(_has_category(sessions, END_REASON, reason), slow_weights)
    for name in ("context_switch", "long_pause_before_play", "hist_user_behavior_n_seekfwd"):
        yield f"{name}_rate", _weighted_mean(sessions.column(name) > 0, slow_weights)
    for reason in ("trackdone", "fwdbtn"):
        started_for_reason = is_known & _has_category(sessions, START_REASON, reason)
        yield f"skip_rate_after_{reason}", _smoothed_rate(skipped, among=started_for_reason)

    # The length of the run of skips, or of plays without one, with which the known plays end.
    differs_from_last = is_known & (skipped != values_at(skipped, last)[:, None])
    yield "run", np.where(differs_from_last, age, sessions.n_known[:, None]).min(axis=1)
    differs_from_previous = skipped != np.roll(skipped, 1, axis=1)
    has_previous = is_known & (np.arange(MAX_HALF_LENGTH) > 0)
    yield "change_rate", _smoothed_rate(differs_from_previous, among=has_previous)


def _has_category(sessions: Sessions, column: str, value: str) -> Bools:
    return np.asarray(sessions.column(column) == CATEGORIES[column].index(value))


def _decayed_weights(is_known: Bools, age: Ints, decay: float) -> Floats:
    return np.where(is_known, np.float32(decay) ** age.astype(np.float32), 0)


def _weighted_mean(values: NDArray[Any], weights: Floats) -> Floats:
    return np.asarray((weights * values).sum(axis=1) / weights.sum(axis=1))


def _smoothed_rate(events: Bools, among: Bools) -> Floats:
    """Return each session's rate of events among some plays. It is smoothed towards 0.5, as there may be none."""
    n_events = (events & among).sum(axis=1, dtype=np.float32)
    n_plays = among.sum(axis=1, dtype=np.float32)
    return np.asarray((n_events + 0.5) / (n_plays + 1))


def _repeat_features(sessions: Sessions, positions: Ints) -> NamedFeatures:
    """Yield where each target stands, and where tracks are played again around it.

    Repeats give skips away: in the order A, B, A, it was probably the back button that ended B.
    """
    back, forward, other_plays = _find_repeated_tracks(sessions)
    yield "step", positions - sessions.n_known[:, None]
    yield "remaining", sessions.length[:, None] - 1 - positions
    yield "plays", values_at(other_plays, positions)
    for direction, distances in (("back", back), ("forward", forward)):
        padded = np.pad(distances, [(0, 0), (NEIGHBOURS, NEIGHBOURS)], constant_values=NO_REPEAT)
        for offset in range(-NEIGHBOURS, NEIGHBOURS + 1):
            yield f"{direction}_{offset}", values_at(padded, positions + NEIGHBOURS + offset)
    yield "repeat_share", (back != NO_REPEAT).sum(axis=1) / sessions.length

    # Turns between the last known play and the target show that the listener is still pressing buttons.
    turns_so_far = (back <= MAX_TURN_DISTANCE).cumsum(axis=1)
    turns_in_known_plays = values_at(turns_so_far, sessions.n_known - 1)
    turns_up_to_target = values_at(turns_so_far, positions)
    yield "turns_before", turns_up_to_target - turns_in_known_plays[:, None]
    yield "turns_after", turns_so_far[:, -1:] - turns_up_to_target


def _find_repeated_tracks(sessions: Sessions) -> tuple[Ints, Ints, Ints]:
    """Return each play's distance to the previous and to the next play of its track, and the count of other plays.

    That count is of the same track in the same session. All three arrays are (sessions, 20).
    """
    track = sessions.track
    exists = np.arange(MAX_SESSION_LENGTH) < sessions.length[:, None]
    back = np.full(track.shape, NO_REPEAT, np.int8)
    forward = np.full(track.shape, NO_REPEAT, np.int8)
    other_plays = np.zeros(track.shape, np.int8)
    for distance in range(MAX_SESSION_LENGTH - 1, 0, -1):  # downwards, so that the nearest repeat is written last
        earlier = slice(None, -distance)
        later = slice(distance, None)
        is_repeat = (track[:, later] == track[:, earlier]) & exists[:, later]
        back[:, later][is_repeat] = distance
        forward[:, earlier][is_repeat] = distance
        other_plays[:, later] += is_repeat
        other_plays[:, earlier] += is_repeat
    return back, forward, other_plays


def _earlier_play_features(sessions: Sessions, positions: Ints) -> NamedFeatures:
    """Yield how the last known play of each target's own track ended, or NaN if there is none."""
    target_tracks = values_at(sessions.track, positions)
    same_track = target_tracks[:, :, None] == sessions.track[:, None, :MAX_HALF_LENGTH]  # (sessions, targets, plays)
    matches = same_track & sessions.is_known[:, None]
    # With the plays numbered from 1, the highest product belongs to the last match, and is 0 without any.
    play_numbers = np.arange(1, MAX_HALF_LENGTH + 1, dtype=np.int8)
    last_match = (matches * play_numbers).max(axis=2) - 1
    has_match = last_match >= 0
    for name in ("skip_2", "not_skipped", END_REASON):
        yield f"earlier_{name}", np.where(has_match, values_at(sessions.column(name), last_match), np.nan)


def _history_features(sessions: Sessions, positions: Ints) -> NamedFeatures:
    """Yield how often the tracks were played and skipped in other sessions."""
    assert sessions.history is not None
    skip_rate, popularity = np.moveaxis(sessions.history, -1, 0)
    yield "track_skip_rate", values_at(skip_rate, positions)
    yield "popularity", values_at(popularity, positions)
    yield "popularity_before", values_at(popularity, positions - 1)
    yield "session_popularity", np.nanmean(popularity, axis=1)

    # How much more this listener skipped than others did on the same tracks.
    skipped = sessions.column("skip_2") == 1
    excess_skips = np.where(sessions.is_known, skipped - skip_rate[:, :MAX_HALF_LENGTH], 0)
    yield "surprise", excess_skips.sum(axis=1) / sessions.n_known


def _audio_features(sessions: Sessions, positions: Ints) -> NamedFeatures:
    """Yield each target's audio features and its acoustic distance from other plays, if the job has audio features."""
    if not sessions.audio.shape[1]:
        return
    audio = sessions.audio.take(sessions.audio_row[sessions.track], axis=0)  # (sessions, 20, AUDIO)
    for name in USED_AUDIO:
        yield name, values_at(audio[:, :, AUDIO.index(name)], positions)

    vectors = np.ascontiguousarray(audio[:, :, ACOUSTIC_VECTOR])
    target_vectors = values_at(vectors, positions)
    next_positions = np.minimum(positions + 1, MAX_SESSION_LENGTH - 1)
    yield "distance_from_previous", _distance(target_vectors, values_at(vectors, positions - 1))
    yield "distance_from_next", _distance(target_vectors, values_at(vectors, next_positions))

    first_vectors = vectors[:, :MAX_HALF_LENGTH]
    skip = sessions.column("skip_2")  # neither 0 nor 1 after the known plays
    from_skipped = _distance(target_vectors, _mean_vector(first_vectors, among=skip == 1))
    from_played = _distance(target_vectors, _mean_vector(first_vectors, among=skip == 0))
    yield "distance_from_skipped", from_skipped
    yield "distance_from_played", from_played
    yield "nearer_to_skipped", from_played - from_skipped


def _mean_vector(vectors: Floats, among: Bools) -> Floats:
    """Average (sessions, 10, dimensions) over some plays, to (sessions, 1, dimensions). NaN if none has a vector."""
    has_vector = ~np.isnan(vectors[:, :, 0])
    weights = (among & has_vector)[:, None].astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray(weights @ np.nan_to_num(vectors) / weights.sum(axis=2, keepdims=True))


def _distance(vectors: Floats, others: Floats) -> Floats:
    """Return the Euclidean distances along the last axis of (sessions, plays, dimensions)."""
    difference = vectors - others
    return np.asarray(np.sqrt(np.einsum("spd,spd->sp", difference, difference)))

"""Few, strong features: how the listener behaved, what the order of the tracks betrays, and the tracks themselves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tastemill.learn.arrays import Floats, Ints
from tastemill.studies.skips.sessions import BEHAVIOUR, CATEGORIES, HALF, LONGEST, Sessions
from tastemill.studies.skips.tracks import AUDIO

Features = Iterator[tuple[str, NDArray[Any]]]  # each (sessions,) or (sessions, 10)
START, END = "hist_user_behavior_reason_start", "hist_user_behavior_reason_end"
SOUND = ["duration", "release_year", "us_popularity_estimate", "energy", "acousticness", "speechiness", "danceability"]
VECTOR = slice(AUDIO.index("acoustic_vector_0"), None)
MARGIN = 2  # how many neighbours of a track are looked at


def strong_features(sessions: Sessions) -> tuple[list[str], Floats]:
    """The names, and (features, rows): a row is a position to predict, session by session."""
    position = np.minimum(sessions.seen[:, None] + np.arange(HALF), LONGEST - 1)
    groups = [_listener(sessions), _order(sessions, position), _history(sessions, position)]
    named = [feature for group in [*groups, _sound(sessions, position)] for feature in group]
    asked = np.flatnonzero(sessions.asked)
    session = asked // HALF
    columns = np.empty((len(named), len(asked)), np.float32)
    for column, (_, values) in zip(columns, named, strict=True):
        column[:] = values.take(session if values.ndim == 1 else asked)
    return [name for name, _ in named], columns


def _listener(sessions: Sessions) -> Features:
    known, last, before = sessions.known, sessions.last(), sessions.last(1)
    age = sessions.seen[:, None] - 1 - np.arange(HALF)
    skipped = sessions.column("skip_2") == 1
    yield "session_length", sessions.length
    for name in BEHAVIOUR:
        if name not in ("skip_1", "skip_3", "short_pause_before_play", "date"):
            yield f"last_{name}", last[:, BEHAVIOUR.index(name)]
    # How early a track was left: 3 for at once, 0 for hardly or not at all.
    haste = sum(sessions.column(f"skip_{n}") == 1 for n in (1, 2, 3))
    yield "last_haste", _at(haste, sessions.seen - 1)
    yield "haste_before", _at(haste, np.maximum(sessions.seen - 2, 0))
    yield "end_before", before[:, BEHAVIOUR.index(END)]

    def rate(events: Any, among: Any = True, decay: float = 1, prior: float = 0) -> Floats:
        weights = (known & among) * np.float32(decay) ** age.astype(np.float32)
        return np.asarray(((weights * events).sum(axis=1) + prior / 2) / (weights.sum(axis=1) + prior))

    for decay in (0.6, 0.85):
        yield f"skip_rate_{decay}", rate(skipped, decay=decay)
        yield f"haste_{decay}", rate(haste, decay=decay)
    yield "skip_rate", rate(skipped)
    yield "finish_rate", rate(sessions.column("not_skipped") == 1, decay=0.85)
    for reason in ("backbtn", "endplay", "fwdbtn"):
        yield f"{reason}_rate", rate(sessions.column(END) == CATEGORIES[END].index(reason), decay=0.85)
    for name in ("context_switch", "long_pause_before_play", "hist_user_behavior_n_seekfwd"):
        yield f"{name}_rate", rate(sessions.column(name) > 0, decay=0.85)
    for reason in ("trackdone", "fwdbtn"):
        started = sessions.column(START) == CATEGORIES[START].index(reason)
        yield f"skip_rate_after_{reason}", rate(skipped, started, prior=1)
    changed = known & (skipped != _at(skipped, sessions.seen - 1)[:, None])
    yield "run", np.where(changed, age, sessions.seen[:, None]).min(axis=1)
    yield "change_rate", rate(skipped != np.roll(skipped, 1, axis=1), np.arange(HALF) > 0, prior=1)


def _order(sessions: Sessions, position: Ints) -> Features:
    """A track that comes back says much: in A-B-A, the back button ended B."""
    track, places = sessions.track, np.arange(LONGEST)
    exists = places < sessions.length[:, None]
    back, forward, plays = (np.zeros(track.shape, np.int8) for _ in range(3))  # 0 for never
    for distance in range(LONGEST - 1, 0, -1):
        same = (track[:, distance:] == track[:, :-distance]) & exists[:, distance:]
        back[:, distance:][same] = forward[:, :-distance][same] = distance
        plays[:, distance:] += same
        plays[:, :-distance] += same

    yield "step", position - sessions.seen[:, None]
    yield "remaining", sessions.length[:, None] - 1 - position
    yield "plays", _at(plays, position)
    for name, distances in (("back", back), ("forward", forward)):
        padded = np.pad(np.where(distances, distances, LONGEST), [(0, 0), (MARGIN, MARGIN)], constant_values=LONGEST)
        for offset in range(-MARGIN, MARGIN + 1):
            yield f"{name}_{offset}", _at(padded, position + MARGIN + offset)
    yield "repeat_share", (back > 0).sum(axis=1) / sessions.length
    # Repeats between now and the track show that the listener is still at the controls.
    turns = ((back > 0) & (back <= 2)).cumsum(axis=1)
    yield "turns_before", _at(turns, position) - _at(turns, sessions.seen - 1)[:, None]
    yield "turns_after", turns[:, -1:] - _at(turns, position)

    # The last known play of the same track, if there is one.
    same = (_at(track, position)[:, :, None] == track[:, None, :HALF]) & sessions.known[:, None]
    earlier = (same * np.arange(1, HALF + 1, dtype=np.int8)).max(axis=2) - 1
    for name in ("skip_2", "not_skipped", END):
        yield f"earlier_{name}", np.where(earlier >= 0, _at(sessions.column(name), earlier), np.nan)


def _history(sessions: Sessions, position: Ints) -> Features:
    assert sessions.history is not None
    rate, popularity = np.moveaxis(sessions.history, -1, 0)
    yield "track_skip_rate", _at(rate, position)
    yield "popularity", _at(popularity, position)
    yield "popularity_before", _at(popularity, position - 1)
    yield "session_popularity", np.nanmean(popularity, axis=1)
    surprise = np.where(sessions.known, (sessions.column("skip_2") == 1) - rate[:, :HALF], 0)
    yield "surprise", surprise.sum(axis=1) / sessions.seen


def _sound(sessions: Sessions, position: Ints) -> Features:
    if not sessions.audio.shape[1]:
        return
    audio = sessions.audio.take(sessions.audio_row[sessions.track], axis=0)
    each = np.arange(len(sessions))[:, None]
    for name in SOUND:
        yield name, audio[each, position, AUDIO.index(name)]
    vectors = np.ascontiguousarray(audio[:, :, VECTOR])
    target, heard = vectors[each, position], vectors[:, :HALF]
    yield "distance_from_previous", _distance(target, vectors[each, position - 1])
    yield "distance_from_next", _distance(target, vectors[each, np.minimum(position + 1, LONGEST - 1)])
    distances = []
    for skipped in (1, 0):
        weights = ((sessions.column("skip_2") == skipped) & ~np.isnan(heard[:, :, 0]))[:, None].astype(np.float32)
        with np.errstate(invalid="ignore"):
            distances.append(_distance(target, weights @ np.nan_to_num(heard) / weights.sum(axis=2, keepdims=True)))
    yield "distance_from_skipped", distances[0]
    yield "distance_from_played", distances[1]
    yield "nearer_to_skipped", distances[1] - distances[0]


def _at(values: Any, position: Ints) -> NDArray[Any]:
    """Each session's values at one position, or at several."""
    each = np.arange(len(position))
    return np.asarray(values[each if position.ndim == 1 else each[:, None], position])


def _distance(one: Floats, other: Floats) -> Floats:
    difference = one - other
    return np.asarray(np.sqrt(np.einsum("spv,spv->sp", difference, difference)))

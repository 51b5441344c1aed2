"""The features of the published solution to the skip challenge, on which the model `chained` is trained.

A session's *known plays* are its first half. Its *targets* are the plays of the second half, and a target's *step* is
its index there. The features summarise the known plays, and compare each target's audio features with those of the
known plays that were skipped and of those that were not.
"""

from __future__ import annotations

import numpy as np

from tastemill.learn.arrays import Bools, Floats
from tastemill.studies.skips.sessions import BEHAVIOUR, MAX_HALF_LENGTH, MEASURES, MISSING, Sessions, values_at
from tastemill.studies.skips.tracks import AUDIO, NOT_FOUND

# Each audio feature of a target appears once with each of these prefixes.
TARGET_PREFIXES = [
    "",  # the value itself
    "from_skipped_",  # minus the mean of the known plays that were skipped
    "from_played_",  # minus the mean of those that were not
    "from_contrast_",  # the first of these two differences minus the second
    "z_skipped_",  # the same three, with each difference divided by the deviation of its plays
    "z_played_",
    "z_contrast_",
]
MIN_RELATIVE_DEVIATION = 1e-6  # of the mean. A smaller deviation is rounding error among equal values


def published_names(with_audio: bool) -> list[str]:
    """Return the names of the features, in the order of `published_features`."""
    audio = AUDIO if with_audio else []
    names = ["session_length"]
    names += [f"last_{name}" for name in [*BEHAVIOUR, *audio]]
    for summary in ("mean", "min", "max"):
        names += [f"{summary}_{name}" for name in [*MEASURES, *audio]]
    for prefix in TARGET_PREFIXES:
        names += [f"{prefix}{name}" for name in audio]
    return names


def published_features(sessions: Sessions, steps: slice = slice(MAX_HALF_LENGTH)) -> Floats:
    """Compute (sessions, steps, features) for the targets at some steps, or at all. What is not known is NaN."""
    audio_rows = sessions.audio_row[sessions.track]
    known_rows = np.where(sessions.is_known, audio_rows[:, :MAX_HALF_LENGTH], NOT_FOUND)
    target_rows = values_at(audio_rows, sessions.target_positions[:, steps])
    known_audio = sessions.audio.take(known_rows, axis=0)  # (sessions, 10, audio): NaN after the known plays
    target_audio = sessions.audio.take(target_rows, axis=0)  # (sessions, steps, audio)

    summary = _summarise_known_plays(sessions, known_audio)
    n_sessions, n_steps, n_audio = target_audio.shape
    n_summary = summary.shape[1]
    features = np.empty((n_sessions, n_steps, n_summary + len(TARGET_PREFIXES) * n_audio), np.float32)
    features[:, :, :n_summary] = summary[:, None]
    for index, values in enumerate(_compare_targets(target_audio, known_audio, sessions)):
        start = n_summary + index * n_audio
        features[:, :, start : start + n_audio] = values
    return features


def _summarise_known_plays(sessions: Sessions, known_audio: Floats) -> Floats:
    """Return the (sessions, features) that a session's targets share: its last known play, and statistics of all."""
    behaviour = np.where(sessions.behaviour == MISSING, np.float32(np.nan), sessions.behaviour)
    numeric = np.concatenate([behaviour[:, :, : len(MEASURES)], known_audio], axis=2)
    last = sessions.n_known - 1
    return np.hstack(
        [
            sessions.length[:, None],
            values_at(behaviour, last),
            values_at(known_audio, last),
            _mean(numeric, among=sessions.is_known),
            np.fmin.reduce(numeric, axis=1),  # fmin and fmax ignore NaN
            np.fmax.reduce(numeric, axis=1),
        ],
        dtype=np.float32,
    )


def _compare_targets(target_audio: Floats, known_audio: Floats, sessions: Sessions) -> Floats:
    """Return (TARGET_PREFIXES, sessions, steps, audio)."""
    compared = np.empty((len(TARGET_PREFIXES), *target_audio.shape), np.float32)
    value, from_skipped, from_played, from_contrast, z_skipped, z_played, z_contrast = compared  # views to fill
    value[:] = target_audio

    skip = sessions.column("skip_2")  # neither 0 nor 1 after the known plays
    for plays, difference, z_score in ((skip == 1, from_skipped, z_skipped), (skip == 0, from_played, z_played)):
        mean = _mean(known_audio, among=plays)[:, None]
        deviation = np.sqrt(_mean((known_audio - mean) ** 2, among=plays))[:, None]
        deviation[deviation <= MIN_RELATIVE_DEVIATION * np.abs(mean)] = np.nan
        np.subtract(target_audio, mean, out=difference)
        np.divide(difference, deviation, out=z_score)
    np.subtract(from_skipped, from_played, out=from_contrast)
    np.subtract(z_skipped, z_played, out=z_contrast)
    return compared


def _mean(values: Floats, among: Bools) -> Floats:
    """Average (sessions, 10, features) over some of each session's plays, ignoring NaN. NaN if nothing is left."""
    is_present = values == values  # false only for NaN, and one pass where `~np.isnan` takes two
    weights = among[:, None].astype(np.float32)
    total = weights @ np.where(is_present, values, 0)
    count = weights @ is_present.astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray((total / count)[:, 0])

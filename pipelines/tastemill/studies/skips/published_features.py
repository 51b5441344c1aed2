"""The features of the published solution: the first half in summary, and a track against what was skipped in it."""

from __future__ import annotations

import numpy as np

from tastemill.learn.arrays import Bools, Floats
from tastemill.studies.skips.sessions import BEHAVIOUR, HALF, MEASURES, MISSING, Sessions
from tastemill.studies.skips.tracks import AUDIO

COMPARISONS = ["", "from_skipped_", "from_played_", "from_contrast_", "z_skipped_", "z_played_", "z_contrast_"]


def published_names(with_audio: bool) -> list[str]:
    audio = AUDIO if with_audio else []
    return [
        "session_length",
        *(f"last_{name}" for name in [*BEHAVIOUR, *audio]),
        *(f"{summary}_{name}" for summary in ("mean", "min", "max") for name in [*MEASURES, *audio]),
        *(f"{comparison}{name}" for comparison in COMPARISONS for name in audio),
    ]


def published_features(sessions: Sessions, steps: slice = slice(HALF)) -> Floats:
    """(sessions, steps, features), for the given steps into the second half."""
    known, each = sessions.known, np.arange(len(sessions))
    behaviour = np.where(sessions.behaviour == MISSING, np.float32(np.nan), sessions.behaviour)
    rows = sessions.audio_row[sessions.track]
    audio = sessions.audio.take(np.where(known, rows[:, :HALF], -1), axis=0)
    measured = np.concatenate([behaviour[:, :, : len(MEASURES)], audio], axis=2)
    last = each, sessions.seen - 1
    summaries = [_mean(measured, known), np.fmin.reduce(measured, axis=1), np.fmax.reduce(measured, axis=1)]
    shared = np.hstack([sessions.length[:, None], behaviour[last], audio[last], *summaries], dtype=np.float32)

    target = sessions.audio.take(rows[each[:, None], sessions.seen[:, None] + np.arange(HALF)[steps]], axis=0)
    width = target.shape[2]
    features = np.empty((*target.shape[:2], shared.shape[1] + len(COMPARISONS) * width), np.float32)
    features[:, :, : shared.shape[1]] = shared[:, None]
    compared = np.empty((len(COMPARISONS), *target.shape), np.float32)
    compared[0] = target
    for group, skipped in enumerate((1, 0)):
        members = sessions.column("skip_2") == skipped
        mean = _mean(audio, members)[:, None]
        deviation = np.sqrt(_mean((audio - mean) ** 2, members))[:, None]
        # Rounding leaves a trace of deviation among equal values.
        deviation[deviation <= 1e-6 * np.abs(mean)] = np.nan
        np.divide(np.subtract(target, mean, out=compared[1 + group]), deviation, out=compared[4 + group])
    np.subtract(compared[1], compared[2], out=compared[3])
    np.subtract(compared[4], compared[5], out=compared[6])
    for number, values in enumerate(compared):
        features[:, :, shared.shape[1] + number * width :][:, :, :width] = values
    return features


def _mean(values: Floats, members: Bools) -> Floats:
    """Over the positions of (sessions, 10, features) that are members and not NaN."""
    present, weights = values == values, members[:, None].astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.asarray((weights @ np.where(present, values, 0) / (weights @ present.astype(np.float32)))[:, 0])

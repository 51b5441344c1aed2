"""Each track's skip rate and popularity, learned from the training sessions.

A training session gets them from the other four fifths of those, so that no label reaches its own features.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.engine.storage import Storage
from tastemill.engine.task import report_progress
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import Block
from tastemill.learn.fold import TrainingData
from tastemill.learn.sampling import hashed_folds
from tastemill.studies.skips.sessions import HALF, LONGEST, Sessions
from tastemill.studies.skips.tracks import find

SHARES = 5
PRIOR_PLAYS = 20  # a track's rate starts from the overall one, with this weight
MERGED_BLOCKS = 16


@dataclass(frozen=True)
class TrackHistory:
    keys: NDArray[np.uint64]  # sorted
    counts: NDArray[np.int32]  # (tracks, SHARES, 2): sessions that played a track, and that skipped it at first
    seed: int

    def transform_training(self, block: Block) -> Block:
        return self._with_history(block, _shares(block, self.seed))

    def transform(self, block: Block) -> Block:
        return self._with_history(block, np.full(len(block), SHARES))

    def _with_history(self, block: Block, left_out: Ints) -> Block:
        sessions: Sessions = block.X
        used, track = _used_tracks(sessions)
        place = find(self.keys, sessions.keys[used])
        counts = np.zeros((len(used) + 1, SHARES + 1, 2), np.float32)  # the last share is empty
        counts[np.flatnonzero(place >= 0), :SHARES] = self.counts[place[place >= 0]]
        plays, skips = np.moveaxis(counts.sum(axis=1)[track] - counts[track, left_out[:, None]], -1, 0)
        rate = (skips + PRIOR_PLAYS * self._overall_rate) / (plays + PRIOR_PLAYS)
        popularity = np.log1p(plays * np.where(left_out < SHARES, 1, (SHARES - 1) / SHARES)[:, None])
        history = np.stack([rate, popularity], axis=-1).astype(np.float32)
        history[track == len(used)] = np.nan
        return replace(block, X=replace(sessions, history=history))

    @cached_property
    def _overall_rate(self) -> float:
        plays, skips = self.counts.sum(axis=(0, 1), dtype=np.int64)
        return float(skips / max(plays, 1))


def learn_track_history(training: TrainingData) -> TrackHistory:
    total = np.empty(0, np.uint64), np.empty((0, SHARES, 2), np.int32)
    blocks, seed = training.blocks, training.seed
    for start in range(0, len(blocks), MERGED_BLOCKS):
        total = _merge([total, *(_count(block, seed) for block in blocks[start : start + MERGED_BLOCKS])])
    return TrackHistory(*total, seed)


def _count(block: Block, seed: int) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
    report_progress()
    sessions: Sessions = block.X
    skips = np.zeros((len(block), LONGEST + 1), np.int64)
    skips[:, :HALF] = sessions.column("skip_2")
    np.put_along_axis(skips, sessions.seen[:, None] + np.arange(HALF), block.y, axis=1)
    used, track = _used_tracks(sessions)
    # Only a session's first play of a track counts, or one listener's repeats would pass for popularity.
    repeated = np.tril(track[:, :, None] == track[:, None, :], -1).any(axis=2)
    counted = (track < len(used)) & ~repeated
    cell = (track * SHARES + _shares(block, seed)[:, None])[counted]
    sums = [np.bincount(cell, weights, len(used) * SHARES) for weights in (None, skips[:, :LONGEST][counted])]
    return sessions.keys[used], np.stack(sums, axis=-1).astype(np.int32).reshape(-1, SHARES, 2)


def _merge(
    tallies: Iterable[tuple[NDArray[np.uint64], NDArray[np.int32]]],
) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
    tallies = list(tallies)
    keys = np.sort(np.concatenate([keys for keys, _ in tallies]))
    keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]
    total = np.zeros((len(keys), SHARES, 2), np.int32)
    for some_keys, counts in tallies:
        total[keys.searchsorted(some_keys)] += counts
    return keys, total


def _used_tracks(sessions: Sessions) -> tuple[Ints, Ints]:
    """The tracks that occur, and the sessions' tracks as indices into those. One past them is no track."""
    used = np.zeros(len(sessions.keys) + 1, bool)
    used[sessions.track] = used[-1] = True
    return np.flatnonzero(used)[:-1], (used.cumsum() - 1)[sessions.track]


def _shares(block: Block, seed: int) -> Ints:
    return hashed_folds(block.ids, SHARES, seed, purpose="cross-fitting")


def _save(history: TrackHistory, draft: Draft) -> int:
    columns = {str(n): column for n, column in enumerate(history.counts.reshape(-1, SHARES * 2).T)}
    draft.write_table("tracks.parquet", pa.table({"key": history.keys, **columns}), use_dictionary=list(columns))
    return history.seed


def _load(folder: StoragePath) -> TrackHistory:
    keys, *counts = (column.to_numpy() for column in folder.read_table("tracks.parquet").columns)
    return TrackHistory(keys, np.column_stack(counts).reshape(-1, SHARES, 2), folder.summary(int))


TRACK_HISTORY = Storage(_load, _save)

"""The table of tracks as one dense array, which the steps on a worker share."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tastemill.engine.task import report_progress
from tastemill.ingest.kinds.tracks import TRACKS
from tastemill.lake.publish import Draft
from tastemill.lake.scans import PartFile
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.sampling import stable_hash

AUDIO = TRACKS.names[1:]


@dataclass(frozen=True)
class Tracks:
    """Its arrays are loaded at their first use."""

    index: StoragePath
    parts: tuple[PartFile, ...]

    @property
    def audio(self) -> Floats:
        """(tracks + 1, AUDIO), the last row NaN. It has no columns if there are no tracks."""
        with _LOADING:
            return _load_audio(self.index, self.parts)

    def rows_of(self, sorted_keys: NDArray[np.uint64]) -> Ints:
        """The row of each key, and after them the row that stands for no track."""
        with _LOADING:
            keys, rows = _load_index(self.index)
        place = np.append(find(keys, sorted_keys), -1)
        place[place >= 0] = rows[place[place >= 0]]
        return place


def find(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> Ints:
    """The index of each wanted key in the sorted `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    place = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    return np.where(keys[place] == wanted, place, -1)


def index_tracks(draft: Draft, parts: Sequence[PartFile]) -> list[int]:
    """Of two rows for one track, the first counts. Returns the rows of each part."""
    keys = [stable_hash(part.folder.read_table(part.name, ["track_id"])["track_id"], 0) for part in parts]
    distinct, rows = np.unique(np.concatenate([np.empty(0, np.uint64), *keys]), return_index=True)
    draft.write_table("index.parquet", pa.table({"key": distinct, "row": rows.astype(np.int32)}), use_dictionary=False)
    return list(map(len, keys))


_LOADING = threading.Lock()


@lru_cache(maxsize=1)
def _load_audio(index: StoragePath, parts: tuple[PartFile, ...]) -> Floats:
    sizes = index.summary(list[int])
    audio = np.empty((sum(sizes) + 1, len(AUDIO) if parts else 0), np.float32)
    audio[-1] = np.nan
    for part, start in zip(parts, np.cumsum([0, *sizes]), strict=False):
        report_progress()
        rows = part.folder.read_table(part.name, AUDIO)
        major = pc.is_in(pc.ascii_lower(rows["mode"]), pa.array(["major", "1", "1.0", "true"]))
        rows = rows.set_column(AUDIO.index("mode"), "mode", pc.if_else(rows["mode"].is_valid(), major, None))
        columns = np.array([column.cast(pa.float32()).to_numpy() for column in rows.columns])
        audio[start : start + len(rows)] = np.where(np.isfinite(columns), columns, np.nan).T
    return audio


@lru_cache(maxsize=1)
def _load_index(index: StoragePath) -> tuple[NDArray[np.uint64], Ints]:
    """The sorted hashes of the ids, and the row of each."""
    found = index.read_table("index.parquet")
    return found["key"].to_numpy(), found["row"].to_numpy()

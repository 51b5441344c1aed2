"""Examples, in blocks that are loaded one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
GROUP = "group"
UNUSABLE_REASON = "fault"  # a tag of new examples: why one cannot be predicted, or null


class Count(msgspec.Struct, frozen=True):
    """A fact about the data, which becomes a row of `metrics` with the model `data`."""

    metric: str
    value: int | float
    subset: str = "all"


@dataclass(frozen=True)
class Block:
    ids: pa.Array
    X: Any  # a row for each example
    y: Ints  # (examples, ...) indices into the classes, or -1 where there is no label
    # What else is known of each example. Those with the same GROUP stay within one fold.
    tags: dict[str, pa.Array] = field(default_factory=dict)
    # The fold in which each example is held out, once folds are drawn: see `folds.py` for negative ones.
    folds: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> Block:
        folds = None if self.folds is None else self.folds[rows]
        tags = {name: values.take(rows) for name, values in self.tags.items()}
        return Block(self.ids.take(rows), rows_of(self.X, rows), self.y[rows], tags, folds)

    @property
    def groups(self) -> pa.Array:
        return self.tags.get(GROUP, self.ids)

    def tag(self, name: str) -> NDArray[Any]:
        return np.asarray(self.tags[name])


class DatasetMetadata(msgspec.Struct, frozen=True):
    classes: list[str]
    feature_names: list[str]
    counts: list[Count]
    notes: list[str]


@dataclass(frozen=True)
class Examples:
    blocks: Sequence[Block]
    metadata: DatasetMetadata
    quick_ids: Sequence[pa.Array] | None = None  # each block's ids or groups, where that spares loading it

    def ids(self) -> Iterable[pa.Array]:
        return self.quick_ids or (block.ids for block in self.blocks)


class BlocksSummary(msgspec.Struct, rename={"metadata": "about"}):
    """What the receipt of stored examples holds."""

    blocks: int
    metadata: DatasetMetadata


def block_file(number: int) -> str:
    return f"block-{number:05}.parquet"


def rows_of(X: Any, rows: Ints | Bools) -> Any:
    """Of an array, a sparse matrix or a pandas table."""
    return getattr(X, "iloc", X)[rows]


def concat_ranges(starts: Ints, sizes: Ints) -> Ints:
    """`sizes` consecutive indices from each of `starts`, all in one array."""
    return np.asarray(np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum()))


def concat_blocks(blocks: Iterable[Block]) -> Block:
    blocks = list(blocks)
    return Block(
        pa.concat_arrays([block.ids for block in blocks]),
        _stacked([block.X for block in blocks]),
        np.concatenate([block.y for block in blocks]),
        {name: pa.concat_arrays([block.tags[name] for block in blocks]) for name in blocks[0].tags},
    )


def _stacked(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if hasattr(parts[0], "iloc"):
        import pandas as pd

        return pd.concat(parts, ignore_index=True)
    import scipy.sparse

    return scipy.sparse.vstack(parts, format="csr")

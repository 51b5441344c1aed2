"""Examples, in blocks that are loaded one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]


class Count(msgspec.Struct, frozen=True):
    """A fact about the data, which becomes a row of `metrics` with the model `data`."""

    metric: str
    value: int
    subset: str = "all"


@dataclass(frozen=True)
class Block:
    ids: pa.Array
    X: Any  # a row for each example
    y: Ints  # indices into the classes
    # The fold in which each example is held out, or -1 if it is in none. Set once folds are drawn.
    folds: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> Block:
        folds = None if self.folds is None else self.folds[rows]
        return replace(self, ids=self.ids.take(rows), X=self.X[rows], y=self.y[rows], folds=folds)


class Description(msgspec.Struct, frozen=True):
    classes: list[str]
    feature_names: list[str]
    counts: list[Count]
    notes: list[str]


@dataclass(frozen=True)
class Examples:
    blocks: Sequence[Block]
    about: Description


def join(blocks: Iterable[Block]) -> Block:
    import scipy.sparse

    blocks = list(blocks)
    rows = [block.X for block in blocks]
    return Block(
        pa.concat_arrays([block.ids for block in blocks]),
        scipy.sparse.vstack(rows, format="csr") if scipy.sparse.issparse(rows[0]) else np.concatenate(rows),
        np.concatenate([block.y for block in blocks]),
    )

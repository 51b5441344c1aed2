"""A study's examples. They come in blocks, which are loaded one at a time so that memory follows the block size.

A *study* is a prediction task. A *tag* is a per-example column that is not a feature, such as the example's group.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tastemill.learn.arrays import Ints

ALL = "all"  # the name of the subset that holds every example
NO_LABEL = -1

# Tags that mean the same in every study.
GROUP = "group"  # examples with the same value stay within one fold
UNUSABLE_REASON = "fault"  # of new examples: why one cannot be predicted, or null


class Count(msgspec.Struct, frozen=True):
    """A fact about the data, which becomes a row of the table `metrics` with the model `data`."""

    metric: str
    value: int | float
    subset: str = ALL


class DatasetMetadata(msgspec.Struct, frozen=True):
    """The names of the classes and features, and what the output says about the data."""

    classes: list[str]
    feature_names: list[str]
    counts: list[Count] = []
    notes: list[str] = []


@dataclass(frozen=True)
class Block:
    """Some examples, held in memory."""

    ids: pa.Array
    X: Any  # a row for each example: an array, a sparse matrix, a DataFrame, or anything else that takes row indices
    y: Ints  # (examples, ...): indices into the classes, or NO_LABEL
    tags: dict[str, pa.Array] = field(default_factory=dict)  # further values for each example, which are not features
    # Once folds are drawn, the one in which each example is held out. -1: never used; -2: only trained on.
    folds: Ints | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> Block:
        """Return the examples at these positions."""
        by_position = getattr(self.X, "iloc", self.X)
        return Block(
            ids=self.ids.take(rows),
            X=by_position[rows],
            y=self.y[rows],
            tags={name: values.take(rows) for name, values in self.tags.items()},
            folds=None if self.folds is None else self.folds[rows],
        )

    @property
    def groups(self) -> pa.Array:
        """Each example's group. Without the tag, an example is a group of its own."""
        return self.tags.get(GROUP, self.ids)

    def tag(self, name: str) -> NDArray[Any]:
        """Return a tag as a NumPy array."""
        return np.asarray(self.tags[name])


@dataclass(frozen=True)
class Examples:
    """All examples of a study. `blocks` is usually a lazy sequence."""

    blocks: Sequence[Block]
    metadata: DatasetMetadata
    block_groups: Sequence[pa.Array] | None = None  # each block's groups, where reading them spares loading the block

    def groups(self) -> Iterable[pa.Array]:
        """Yield the groups of each block."""
        return self.block_groups or (block.groups for block in self.blocks)


class BlocksSummary(msgspec.Struct, rename={"metadata": "about"}):
    """The JSON summary that is stored beside the files of the blocks."""

    blocks: int
    metadata: DatasetMetadata


def block_file(number: int) -> str:
    """Return the name of the file that holds a block, or something about each of its examples."""
    return f"block-{number:05}.parquet"


def concat_blocks(blocks: Iterable[Block]) -> Block:
    """Load all blocks, and join them into one, which has no `folds`."""
    blocks = list(blocks)
    return Block(
        ids=pa.concat_arrays([block.ids for block in blocks]),
        X=_stack_rows([block.X for block in blocks]),
        y=np.concatenate([block.y for block in blocks]),
        tags={name: pa.concat_arrays([block.tags[name] for block in blocks]) for name in blocks[0].tags},
    )


def _stack_rows(matrices: list[Any]) -> Any:
    """Stack arrays, DataFrames or sparse matrices."""
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices)
    if hasattr(matrices[0], "iloc"):
        import pandas as pd

        return pd.concat(matrices, ignore_index=True)
    import scipy.sparse

    return scipy.sparse.vstack(matrices, format="csr")

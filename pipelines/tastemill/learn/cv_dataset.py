"""Examples with their cross-validation folds, from which training and held-out blocks are cut as they are read.

A *block* is a batch of examples that fits in memory. Each example has the number of the fold that holds it out, or
`NEVER_HELD_OUT` if it is only trained on, or `LEFT_OUT` if it was dropped to balance the classes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from tastemill.engine.storage import LazySequence, Storage
from tastemill.errors import InputError
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import Block, Examples, block_file
from tastemill.learn.sampling import LEFT_OUT
from tastemill.learn.splits import NEVER_HELD_OUT, Splitter


class Shard(msgspec.Struct, frozen=True):
    """One of `count` equal, consecutive parts of the training examples."""

    index: int
    count: int


WHOLE = Shard(0, 1)


def draw_folds(draft: Draft, examples: Examples, splitter: Splitter, seed: int) -> list[list[int]]:
    """Write each example's fold to the staging folder `draft`, block by block. Return `FoldAssignment.sizes`."""
    counted_folds = [*range(splitter.folds), NEVER_HELD_OUT]
    sizes = []
    for number, folds in enumerate(splitter.assign(examples, seed)):
        draft.write_table(block_file(number), pa.table({"fold": folds.astype(np.int8)}))
        sizes.append([int((folds == fold).sum()) for fold in counted_folds])

    totals = np.sum(sizes, axis=0)
    held_out = totals[:-1]
    if (held_out == 0).any() or (held_out == totals.sum()).any():
        raise InputError(
            f"{totals.sum():,} examples leave a fold with none to train on or none to score. "
            "Add data, and if there is a holdout, see that it is not all of it."
        )
    return sizes


@dataclass(frozen=True)
class FoldAssignment:
    """What `draw_folds` stored."""

    folder: StoragePath
    sizes: Ints  # (blocks, folds + 1): the examples held out in each fold, and last those that never are

    def of_block(self, number: int) -> Ints:
        """Read the fold of each example of a block."""
        return np.asarray(self.folder.read_table(block_file(number))["fold"].to_numpy())


def _load_assignment(folder: StoragePath) -> FoldAssignment:
    return FoldAssignment(folder, np.array(folder.summary(list[list[int]])))


FOLD_ASSIGNMENT = Storage(_load_assignment)


@dataclass(frozen=True)
class CVDataset:
    """Examples with their folds. Wherever `fold` may be None, that holds out nothing, as for the final refit."""

    examples: Examples
    assignment: FoldAssignment

    @property
    def blocks(self) -> LazySequence[Block]:
        """All examples, each block with its `folds`."""
        return LazySequence([partial(self._block, number) for number in range(len(self.examples.blocks))])

    @property
    def scored_size(self) -> int:
        """The number of examples that some fold holds out."""
        return int(self.assignment.sizes[:, :-1].sum())

    def held_out(self, fold: int) -> LazySequence[Block]:
        """Return the examples that a fold holds out."""
        numbers = np.flatnonzero(self.assignment.sizes[:, fold]).tolist()
        return LazySequence([partial(self._held_out_block, number, fold) for number in numbers])

    def training(self, fold: int | None, shard: Shard = WHOLE) -> LazySequence[Block]:
        """Return the examples that a fold trains on, or one shard of them."""
        shard_start, shard_stop = self._shard_bounds(fold, shard)
        loaders = []
        block_start = 0
        for number, size in enumerate(self._training_sizes(fold).tolist()):
            rows = slice(max(shard_start - block_start, 0), min(shard_stop - block_start, size))
            if rows.start < rows.stop:
                loaders.append(partial(self._training_block, number, fold, rows))
            block_start += size
        return LazySequence(loaders)

    def training_size(self, fold: int | None, shard: Shard = WHOLE) -> int:
        """Count the examples that `training` returns, without loading any."""
        start, stop = self._shard_bounds(fold, shard)
        return stop - start

    def not_held_out(self, fold: int | None) -> LazySequence[Block]:
        """Return the training examples together with those that the splitter left out to balance the classes."""
        numbers = range(len(self.examples.blocks))
        return LazySequence([partial(self._not_held_out_block, number, fold) for number in numbers])

    def _shard_bounds(self, fold: int | None, shard: Shard) -> tuple[int, int]:
        total = int(self._training_sizes(fold).sum())
        return total * shard.index // shard.count, total * (shard.index + 1) // shard.count

    def _training_sizes(self, fold: int | None) -> Ints:
        sizes = self.assignment.sizes
        held_out = 0 if fold is None else sizes[:, fold]
        return np.asarray(sizes.sum(axis=1) - held_out)

    def _block(self, number: int) -> Block:
        return replace(self.examples.blocks[number], folds=self.assignment.of_block(number))

    def _held_out_block(self, number: int, fold: int) -> Block:
        block = self._block(number)
        return block.take(np.flatnonzero(block.folds == fold))

    def _not_held_out_block(self, number: int, fold: int | None) -> Block:
        block = self._block(number)
        return block.take(np.flatnonzero(block.folds != fold))

    def _training_block(self, number: int, fold: int | None, rows: slice) -> Block:
        block = self._block(number)
        trained_on = (block.folds != fold) & (block.folds != LEFT_OUT)
        return block.take(np.flatnonzero(trained_on)[rows])

"""Folds: a function of the ids, the labels and the seed, and so of no order or block size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tastemill.errors import InputError
from tastemill.learn.examples import Block, Examples, Ints
from tastemill.steps.storage import Lazy

LEFT_OUT = -1


@dataclass(frozen=True)
class Folding:
    folds: int
    seed: int
    balanced: bool


def shuffle_keys(ids: pa.Array, seed: int) -> NDArray[np.uint64]:
    """Sorting by these shuffles the ids, the same way whatever others there are."""
    return np.fromiter((xxhash.xxh3_64_intdigest(id.encode(), seed) for id in ids.to_pylist()), np.uint64, len(ids))


def stratify(keys: NDArray[np.uint64], y: Ints, folds: int, balanced: bool = False) -> Ints:
    """Deal each class to the folds in the order of `keys`. Balancing leaves out what exceeds the smallest class."""
    order = np.lexsort((keys, y))
    _, sizes = np.unique(y, return_counts=True)
    rank = np.arange(len(y)) - np.repeat(sizes.cumsum() - sizes, sizes)
    assigned = np.empty(len(y), np.int8)
    assigned[order] = np.where(rank < (sizes.min() if balanced else len(y)), rank % folds, LEFT_OUT)
    return assigned


def inner_splits(y: Ints, folds: int, seed: int) -> list[tuple[Ints, Ints]]:
    """Splits of a training fold, as scikit-learn's `cv` takes them. Its rows come in an order that the ids fix."""
    assigned = stratify(np.random.default_rng(seed).integers(1 << 63, size=len(y), dtype=np.uint64), y, folds)
    return [(np.flatnonzero(assigned != fold), np.flatnonzero(assigned == fold)) for fold in range(folds)]


def draw_folds(examples: Examples, folding: Folding) -> pa.Table:
    """The block and the fold of every example."""
    keys, labels = zip(*((shuffle_keys(block.ids, folding.seed), block.y) for block in examples.blocks), strict=True)
    y = np.concatenate(labels)
    classes = examples.about.classes
    for name, size in zip(classes, np.bincount(y, minlength=len(classes)), strict=True):
        if size < folding.folds:
            raise InputError(
                f"{name!r} has {size} usable examples, too few for {folding.folds} folds. Widen it, or add data."
            )
    block = np.repeat(np.arange(len(labels), dtype=np.int32), [len(part) for part in labels])
    return pa.table({"block": block, "fold": stratify(np.concatenate(keys), y, folding.folds, folding.balanced)})


@dataclass(frozen=True)
class Folded:
    """Examples with their folds."""

    examples: Examples
    assigned: pa.Table

    def block(self, number: int) -> Block:
        start, stop = self.assigned["block"].to_numpy().searchsorted([number, number + 1])
        return replace(self.examples.blocks[number], folds=self.assigned["fold"].to_numpy()[start:stop])

    def __iter__(self) -> Iterator[Block]:
        return map(self.block, range(len(self.examples.blocks)))

    def training(self, fold: int) -> Lazy[Block]:
        return Lazy([partial(self._rows, number, fold, False) for number in range(len(self.examples.blocks))])

    def held_out(self, fold: int) -> Lazy[Block]:
        return Lazy([partial(self._rows, number, fold, True) for number in range(len(self.examples.blocks))])

    def training_size(self, fold: int) -> int:
        return int(np.isin(self.assigned["fold"].to_numpy(), [fold, LEFT_OUT], invert=True).sum())

    def _rows(self, number: int, fold: int, held_out: bool) -> Block:
        block = self.block(number)
        return block.take(np.flatnonzero(((block.folds == fold) == held_out) & (block.folds != LEFT_OUT)))

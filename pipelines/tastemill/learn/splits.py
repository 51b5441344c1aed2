"""Folds: a function of the ids, the labels, the groups and the seed, and so of no order or block size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from tastemill.engine.storage import LazySequence, Storage
from tastemill.errors import InputError
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Block, Examples, Ints, block_file

LEFT_OUT = -1  # neither trained on nor scored
NEVER_HELD_OUT = -2
INNER_FOLDS = 3
SINGLE_SPLIT_EXAMPLES = 20_000
Split = tuple[Ints, Ints]


def stable_hash(ids: pa.Array | pa.ChunkedArray, seed: int, purpose: str = "") -> NDArray[np.uint64]:
    """Sorting by these shuffles the ids, the same way whatever others there are. Each purpose has its own shuffle."""
    seed = xxhash.xxh3_64_intdigest(purpose.encode(), seed)
    return np.array([xxhash.xxh3_64_intdigest(id, seed) for id in ids.cast(pa.binary()).to_pylist()], np.uint64)


def hashed_folds(ids: pa.Array, folds: int, seed: int, purpose: str = "") -> Ints:
    return (stable_hash(ids, seed, purpose) % np.uint64(folds)).astype(np.int64)


def ranks_in_class(y: Ints, keys: NDArray[np.uint64] | None = None) -> Ints:
    """The place of each example among those of its class, by key or else as they stand."""
    order = np.argsort(y, kind="stable") if keys is None else np.lexsort((keys, y))
    sizes, ranks = np.bincount(y), np.empty(len(y), np.int32)
    ranks[order] = np.arange(len(y)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ranks


def stratify(keys: NDArray[np.uint64], y: Ints, folds: int, balanced: bool = False) -> Ints:
    """Deal each class to the folds in the order of `keys`. Balancing leaves out what exceeds the smallest class."""
    ranks = ranks_in_class(y, keys)
    most = np.unique(y, return_counts=True)[1].min(initial=len(y)) if balanced else len(y)
    return np.where(ranks < most, ranks % folds, LEFT_OUT).astype(np.int8)


def balanced_rows(ids: pa.Array | pa.ChunkedArray, y: Ints, seed: int, purpose: str) -> Ints:
    """A sample with as many examples of each class as the smallest has."""
    return np.flatnonzero(stratify(stable_hash(ids, seed, purpose), y, 1, balanced=True) != LEFT_OUT)


def stratify_groups(keys: NDArray[np.uint64], y: Ints, folds: int) -> Ints:
    """Deal whole groups, known by their key, by their commonest class, and in it the largest first."""
    distinct, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    classes = int(y.max()) + 1
    pairs, counts = np.unique(group * classes + y, return_counts=True)
    rising = pairs[np.argsort(counts, kind="stable")]
    commonest = np.empty(len(distinct), np.int64)
    commonest[rising // classes] = rising % classes
    # Sizes count only by their magnitude, or every seed would give nearly the same folds.
    order = np.lexsort((distinct, -np.log2(sizes).astype(np.int64), commonest))
    assigned = np.empty(len(distinct), np.int8)
    assigned[order] = np.arange(len(distinct)) % folds
    return assigned[group]


def inner_splits(examples: Block, seed: int) -> list[Split]:
    """Splits of a training fold, as scikit-learn's `cv` takes them. With ample examples, one decides as well as three.

    Only splits that can train on every class are given, so there may be none.
    """
    y = examples.y
    assigned = stratify_groups(stable_hash(examples.groups, seed, purpose="tuning"), y, INNER_FOLDS)
    splits = [(np.flatnonzero(assigned != fold), np.flatnonzero(assigned == fold)) for fold in range(INNER_FOLDS)]
    whole: list[Split] = [
        (train, check) for train, check in splits if len(check) and len(np.unique(y[train])) == len(np.unique(y))
    ]
    return whole[:1] if len(y) >= SINGLE_SPLIT_EXAMPLES else whole


class Splitter(Protocol):
    @property
    def folds(self) -> int: ...

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """For each block, the fold in which each example is held out."""


@dataclass(frozen=True)
class StratifiedKFold:
    folds: int
    balanced: bool

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        keys, labels = zip(*((stable_hash(block.ids, seed), block.y) for block in examples.blocks), strict=True)
        y, classes = np.concatenate(labels), examples.metadata.classes
        for name, size in zip(classes, np.bincount(y, minlength=len(classes)), strict=True):
            if size < self.folds:
                raise InputError(
                    f"{name!r} has {size} usable examples, too few for {self.folds} folds. Widen it, or add data."
                )
        return _by_block(stratify(np.concatenate(keys), y, self.folds, self.balanced), keys)


@dataclass(frozen=True)
class GroupKFold:
    """Stratified as far as whole groups allow."""

    folds: int
    unit: str  # what the groups are, in the plural

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        keys, labels = zip(*((stable_hash(block.groups, seed), block.y) for block in examples.blocks), strict=True)
        y, everyone = np.concatenate(labels), np.concatenate(keys)
        assigned = stratify_groups(everyone, y, self.folds)
        has_empty_fold = len(np.unique(assigned)) < self.folds
        for label in np.unique(y):
            name, own = examples.metadata.classes[label], y == label
            if has_empty_fold or len(np.unique(assigned[own])) < 2:
                raise InputError(
                    f"{name!r} has {own.sum():,} usable examples from {len(np.unique(everyone[own]))} "
                    f"{self.unit}, too few for {self.folds} folds that keep them apart. Add data, or lower `folds`."
                )
        return _by_block(assigned, keys)


@dataclass(frozen=True)
class KFold:
    """Folds of equal size, dealt in the order of a hash of the id."""

    folds: int

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        keys = [stable_hash(ids, seed) for ids in examples.ids()]
        everyone = np.concatenate(keys)
        return _by_block(stratify(everyone, np.zeros(len(everyone), np.int8), self.folds), keys)


@dataclass(frozen=True)
class Holdout:
    """One of `shares`, cut by a hash of the id, is held out. It needs only one block at a time."""

    shares: int
    folds: int = 1

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        return (np.where(hashed_folds(ids, self.shares, seed) == 0, 0, NEVER_HELD_OUT) for ids in examples.ids())


@dataclass(frozen=True)
class PredefinedHoldout:
    """The first `blocks` are held out."""

    blocks: int
    folds: int = 1

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        for number, ids in enumerate(examples.ids()):
            yield np.full(len(ids), 0 if number < self.blocks else NEVER_HELD_OUT)


def _by_block(folds: Ints, blocks: Iterable[Sized]) -> Iterator[Ints]:
    return iter(np.split(folds, np.cumsum(list(map(len, blocks)))[:-1]))


def draw_folds(draft: Draft, examples: Examples, folding: Splitter, seed: int) -> list[list[int]]:
    """Store each block's folds. Returns, by block, the examples in each fold and then those never held out."""
    sizes = []
    for number, folds in enumerate(folding.assign(examples, seed)):
        draft.write_table(block_file(number), pa.table({"fold": folds.astype(np.int8)}))
        sizes.append([int((folds == fold).sum()) for fold in [*range(folding.folds), NEVER_HELD_OUT]])
    totals = np.sum(sizes, axis=0)
    if not (totals[:-1] > 0).all() or not (totals[:-1] < totals.sum()).all():
        raise InputError(
            f"{totals.sum():,} examples leave a fold with none to train on or none to score. "
            "Add data, and if there is a holdout, see that it is not all of it."
        )
    return sizes


@dataclass(frozen=True)
class Folds:
    folder: StoragePath
    sizes: Ints  # (blocks, folds + 1), as `draw_folds` returns them

    def of_block(self, number: int) -> Ints:
        return np.asarray(self.folder.read_table(block_file(number))["fold"].to_numpy())


def _load_folds(folder: StoragePath) -> Folds:
    return Folds(folder, np.array(folder.summary(list[list[int]])))


FOLDS = Storage(_load_folds)


@dataclass(frozen=True)
class CVDataset:
    """Examples with their folds. To train with `fold` None is to train on them all."""

    examples: Examples
    folds: Folds

    @property
    def blocks(self) -> LazySequence[Block]:
        return LazySequence([partial(self._block, number) for number in range(len(self.examples.blocks))])

    def held_out(self, fold: int) -> LazySequence[Block]:
        return LazySequence(
            [partial(self._held_out, n, fold) for n in np.flatnonzero(self.folds.sizes[:, fold]).tolist()]
        )

    def training(self, fold: int | None, subset: int = 0, subsets: int = 1) -> LazySequence[Block]:
        """The blocks of one of `subsets` equal runs of the training examples."""
        sizes = self._training_sizes(fold)
        start, stop = self._bounds(fold, subset, subsets)
        ends = sizes.cumsum().tolist()
        return LazySequence(
            [
                partial(self._training, number, fold, slice(max(start - end + size, 0), stop - end + size))
                for number, (end, size) in enumerate(zip(ends, sizes.tolist(), strict=True))
                if min(end, stop) > max(end - size, start)
            ]
        )

    def outside(self, fold: int | None) -> LazySequence[Block]:
        """All that is not held out in `fold`, with what the folds left out."""
        return LazySequence([partial(self._outside, number, fold) for number in range(len(self.examples.blocks))])

    def outside_size(self, fold: int | None) -> int:
        return sum(int((self.folds.of_block(number) != fold).sum()) for number in range(len(self.examples.blocks)))

    def training_size(self, fold: int | None, subset: int = 0, subsets: int = 1) -> int:
        start, stop = self._bounds(fold, subset, subsets)
        return stop - start

    def _bounds(self, fold: int | None, subset: int, subsets: int) -> tuple[int, int]:
        total = int(self._training_sizes(fold).sum())
        return total * subset // subsets, total * (subset + 1) // subsets

    def _training_sizes(self, fold: int | None) -> Ints:
        return np.asarray(self.folds.sizes.sum(axis=1) - (0 if fold is None else self.folds.sizes[:, fold]))

    def _block(self, number: int) -> Block:
        return replace(self.examples.blocks[number], folds=self.folds.of_block(number))

    def _held_out(self, number: int, fold: int) -> Block:
        block = self._block(number)
        return block.take(np.flatnonzero(block.folds == fold))

    def _outside(self, number: int, fold: int | None) -> Block:
        block = self._block(number)
        return block.take(np.flatnonzero(block.folds != fold))

    def _training(self, number: int, fold: int | None, rows: slice) -> Block:
        block = self._block(number)
        return block.take(np.flatnonzero((block.folds != fold) & (block.folds != LEFT_OUT))[rows])

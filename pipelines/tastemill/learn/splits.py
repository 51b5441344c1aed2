"""Splitters, which decide the fold in which each example is held out, and the inner splits that models are tuned on.

A *block* is a batch of examples that fits in memory. All splitters but `PredefinedHoldout` go by hashes of ids or
groups, so their folds do not depend on the order of the examples or on the size of a block.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tastemill.errors import InputError
from tastemill.learn.arrays import Hashes, Ints
from tastemill.learn.examples import Block, Examples
from tastemill.learn.sampling import hashed_folds, stable_hash, stratify, stratify_groups

NEVER_HELD_OUT = -2  # in place of a fold: the example is only trained on
INNER_FOLDS = 3
SINGLE_SPLIT_EXAMPLES = 20_000  # with this many or more, one inner split tunes as well as three

Split = tuple[Ints, Ints]  # the positions of the training and of the validation examples


class Splitter(Protocol):
    """A way to divide examples into folds."""

    @property
    def folds(self) -> int:
        """The number of folds that are scored."""

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """Yield for each block the fold in which each of its examples is held out."""

    def cache_key(self) -> dict[str, Any]:
        """Return the splitter's name and settings."""


@dataclass(frozen=True)
class KFold:
    """Folds of equal size, whatever the labels. Each example must be a group of its own."""

    folds: int

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """Yield for each block the fold of each example."""
        block_hashes = [stable_hash(groups, seed) for groups in examples.groups()]
        hashes = np.concatenate(block_hashes)
        one_class = np.zeros(len(hashes), np.int8)
        return _split_like(stratify(hashes, one_class, self.folds), block_hashes)

    def cache_key(self) -> dict[str, Any]:
        """Return the splitter's name and settings."""
        return {"splitter": "k_fold", "folds": self.folds}


@dataclass(frozen=True)
class StratifiedKFold:
    """Folds with the same mix of classes. Each example must be a group of its own."""

    folds: int
    balanced: bool = False  # whether each class is first cut to the size of the smallest

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """Yield for each block the fold of each example."""
        block_hashes, y = _hashes_and_labels(examples, lambda block: block.ids, seed)

        classes = examples.metadata.classes
        for name, size in zip(classes, np.bincount(y, minlength=len(classes)), strict=True):
            if size < self.folds:
                raise InputError(
                    f"{name!r} has {size} usable examples, too few for {self.folds} folds. Widen it, or add data."
                )
        return _split_like(stratify(np.concatenate(block_hashes), y, self.folds, self.balanced), block_hashes)

    def cache_key(self) -> dict[str, Any]:
        """Return the splitter's name and settings."""
        return {"splitter": "stratified_k_fold", "folds": self.folds, "balanced": self.balanced}


@dataclass(frozen=True)
class GroupKFold:
    """Folds that keep each group together, and are stratified as far as that allows."""

    folds: int
    unit: str = "groups"  # what messages call the groups, such as "artists"

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """Yield for each block the fold of each example."""
        block_hashes, y = _hashes_and_labels(examples, lambda block: block.groups, seed)
        group_hashes = np.concatenate(block_hashes)
        assigned = stratify_groups(group_hashes, y, self.folds)

        has_empty_fold = len(np.unique(assigned)) < self.folds
        for label in np.unique(y):
            in_class = y == label
            # A class that lies within one fold is never trained on while it is scored.
            if has_empty_fold or len(np.unique(assigned[in_class])) < 2:
                n_groups = len(np.unique(group_hashes[in_class]))
                raise InputError(
                    f"{examples.metadata.classes[label]!r} has {in_class.sum():,} usable examples from {n_groups} "
                    f"{self.unit}, too few for {self.folds} folds that keep them apart. Add data, or lower `folds`."
                )
        return _split_like(assigned, block_hashes)

    def cache_key(self) -> dict[str, Any]:
        """Return the splitter's name and settings."""
        return {"splitter": "group_k_fold", "folds": self.folds}


@dataclass(frozen=True)
class Holdout:
    """A single fold that holds out about one group in `one_in`. It needs only one block in memory at a time."""

    one_in: int
    folds: int = 1

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """Yield for each block 0 where an example is held out, and else `NEVER_HELD_OUT`."""
        for groups in examples.groups():
            yield np.where(hashed_folds(groups, self.one_in, seed) == 0, 0, NEVER_HELD_OUT)

    def cache_key(self) -> dict[str, Any]:
        """Return the splitter's name and settings."""
        return {"splitter": "holdout", "one_in": self.one_in}


@dataclass(frozen=True)
class PredefinedHoldout:
    """A single fold that holds out the first `blocks` blocks."""

    blocks: int
    folds: int = 1

    def assign(self, examples: Examples, seed: int) -> Iterator[Ints]:
        """Yield for each block 0 where an example is held out, and else `NEVER_HELD_OUT`."""
        for number, groups in enumerate(examples.groups()):
            yield np.full(len(groups), 0 if number < self.blocks else NEVER_HELD_OUT)

    def cache_key(self) -> dict[str, Any]:
        """Return the splitter's name and settings."""
        return {"splitter": "predefined_holdout", "blocks": self.blocks}


def inner_splits(examples: Block, seed: int) -> list[Split]:
    """Split a fold's training examples for tuning, in the form that scikit-learn's `cv` takes.

    Only splits that can train on every class are returned, so there may be none.
    """
    y = examples.y
    n_classes = len(np.unique(y))
    assigned = stratify_groups(stable_hash(examples.groups, seed, purpose="tuning"), y, INNER_FOLDS)
    splits: list[Split] = []
    for fold in range(INNER_FOLDS):
        train = np.flatnonzero(assigned != fold)
        validation = np.flatnonzero(assigned == fold)
        if len(validation) and len(np.unique(y[train])) == n_classes:
            splits.append((train, validation))
    return splits[:1] if len(y) >= SINGLE_SPLIT_EXAMPLES else splits


def _hashes_and_labels(
    examples: Examples, keys_of: Callable[[Block], pa.Array], seed: int
) -> tuple[list[Hashes], Ints]:
    """Load each block once. Return the hashes of each block's keys, and the labels of all examples."""
    block_hashes = []
    block_labels = []
    for block in examples.blocks:
        block_hashes.append(stable_hash(keys_of(block), seed))
        block_labels.append(block.y)
    return block_hashes, np.concatenate(block_labels)


def _split_like(values: Ints, blocks: Sequence[Sized]) -> Iterator[Ints]:
    """Cut an array into pieces as long as the blocks."""
    block_ends = np.cumsum([len(block) for block in blocks])
    return iter(np.split(values, block_ends[:-1]))

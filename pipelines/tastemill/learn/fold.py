"""One fold of a cross-validation: the data that a model may learn from, and the examples that it is scored on.

A *block* is a batch of examples that fits in memory. A *shard* is one of several equal parts of the training examples.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from tastemill.engine.storage import LazySequence
from tastemill.learn.cv_dataset import WHOLE, CVDataset, Shard
from tastemill.learn.examples import Block


class Preprocessor(Protocol):
    """A transformation that is learned once from a fold's training examples, and that all its models share."""

    def transform_training(self, block: Block) -> Block:
        """Transform examples that it was learned from. It must cross-fit, so that none sees its own label."""

    def transform(self, block: Block) -> Block:
        """Transform examples that it has not seen."""


@dataclass(frozen=True)
class TrainingData:
    """All that a model may learn from. It holds no example that the model will be scored on."""

    blocks: Sequence[Block]
    size: int  # the number of examples in `blocks`
    n_classes: int
    seed: int
    unbalanced_blocks: Sequence[Block]  # with the examples that the splitter left out to balance the classes

    def epochs(self, count: int) -> Iterator[Block]:
        """Yield all blocks `count` times, in a new order for each pass."""
        rng = np.random.default_rng(self.seed)
        for _ in range(count):
            for number in rng.permutation(len(self.blocks)).tolist():
                yield self.blocks[number]


@dataclass(frozen=True)
class Fold:
    """A dataset as one fold divides it."""

    dataset: CVDataset
    number: int | None  # None: nothing is held out, as for the final refit
    seed: int
    preprocessor: Preprocessor | None = None

    def training(self, shard: Shard = WHOLE) -> TrainingData:
        """Return the preprocessed training examples, or one shard of them."""
        return TrainingData(
            blocks=self._preprocessed(self.dataset.training(self.number, shard)),
            size=self.dataset.training_size(self.number, shard),
            n_classes=len(self.dataset.examples.metadata.classes),
            seed=self.seed,
            unbalanced_blocks=self._preprocessed(self.dataset.not_held_out(self.number)),
        )

    def held_out(self) -> Iterator[Block]:
        """Yield the preprocessed blocks of the examples to score."""
        assert self.number is not None
        for block in self.dataset.held_out(self.number):
            yield self.preprocessor.transform(block) if self.preprocessor else block

    def _preprocessed(self, training_blocks: LazySequence[Block]) -> LazySequence[Block]:
        if not self.preprocessor:
            return training_blocks
        return LazySequence([partial(_load_for_training, load, self.preprocessor) for load in training_blocks.loaders])


def _load_for_training(load: Callable[[], Block], preprocessor: Preprocessor) -> Block:
    return preprocessor.transform_training(load())

"""A model: a name, a scikit-learn estimator that holds all that is learned, and a way to train it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tastemill.learn.examples import Block, join
from tastemill.steps.task import advance

Estimator = Any


@dataclass(frozen=True)
class Training:
    """What a model may learn from."""

    blocks: Sequence[Block]
    size: int
    classes: int
    seed: int


class Trainer(Protocol):
    def __call__(self, estimator: Estimator, training: Training, /) -> Estimator: ...


def in_memory(estimator: Estimator, training: Training) -> Estimator:
    examples = join(training.blocks)
    return estimator.fit(examples.X, examples.y)


@dataclass(frozen=True)
class Streamed:
    """Passes over the blocks, one in memory at a time, for a Pipeline whose last step has `partial_fit`.

    The steps before it must need no more than one block to be fitted.
    """

    epochs: int

    def __call__(self, pipeline: Estimator, training: Training) -> Estimator:
        with IMPORTING:
            from dask_ml.wrappers import Incremental

        name, learner = pipeline.steps[-1]
        incremental = Incremental(learner, random_state=training.seed)
        rng, prepare = np.random.default_rng(training.seed), None
        for _ in range(self.epochs):
            for number in rng.permutation(len(training.blocks)).tolist():
                advance()
                if len(block := training.blocks[number]):
                    prepare = prepare or pipeline[:-1].fit(block.X)
                    incremental.partial_fit(prepare.transform(block.X), block.y, classes=np.arange(training.classes))
        pipeline.steps[-1] = name, incremental.estimator_
        return pipeline


@dataclass(frozen=True)
class Model:
    name: str
    # Called on a worker as make(training, **params), so that planning need not import scikit-learn.
    make: Callable[..., Estimator]
    params: dict[str, Any] = field(default_factory=dict)
    train: Trainer = in_memory
    # Raise it whenever the same params come to mean another model.
    version: int = 1

    def fit(self, training: Training) -> Estimator:
        with IMPORTING:
            estimator = self.make(training, **self.params)
        with one_blas_thread():
            return self.train(estimator, training)


# scikit-learn's modules import each other in circles, which fails when two threads enter at different points.
IMPORTING = threading.RLock()

_blas_lock, _blas_limits, _blas_users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The cluster already fills the cores, and a threaded sum would round differently on another machine.

    The limit is one for the whole process, so the last fit to end lifts it.
    """
    from threadpoolctl import threadpool_limits

    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limits.enter_context(threadpool_limits(1, "blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limits.close()

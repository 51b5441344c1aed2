"""A model: a name, a scikit-learn estimator that holds all that is learned, and a way to train it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tastemill.engine.task import report_progress
from tastemill.learn.examples import Block, Floats, Ints, concat_blocks

Estimator = Any
# From what `predict_proba` returns, averaged over subsets, to predictions and the probability of each class.
Decoder = Callable[[Floats], tuple[Ints, Floats]]

# scikit-learn's modules import each other in circles, which fails when two threads enter at different points.
IMPORT_LOCK = threading.RLock()


@dataclass(frozen=True)
class TrainingData:
    """What a model may learn from."""

    blocks: Sequence[Block]
    size: int
    classes: int
    seed: int
    background: Any = None  # the experiment's, for a model that draws on all there is

    def epochs(self, count: int) -> Iterator[Block]:
        """The blocks, in a new order for each pass."""
        rng = np.random.default_rng(self.seed)
        return (self.blocks[number] for _ in range(count) for number in rng.permutation(len(self.blocks)).tolist())


def in_memory(estimator: Estimator, training: TrainingData) -> Estimator:
    examples = concat_blocks(training.blocks)
    return estimator.fit(examples.X, examples.y)


def by_blocks(estimator: Estimator, training: TrainingData) -> Estimator:
    """For an estimator that goes through the blocks by itself."""
    return estimator.fit(training)


@dataclass(frozen=True)
class Streamed:
    """For a Pipeline that ends in a learner with `partial_fit`, and whose other steps learn from the first block."""

    epochs: int

    def __call__(self, pipeline: Estimator, training: TrainingData) -> Estimator:
        prepare, (name, learner) = pipeline[:-1].fit(training.blocks[0].X), pipeline.steps[-1]
        batches = ((prepare.transform(block.X), block.y) for block in training.epochs(self.epochs))
        pipeline.steps[-1] = name, stream(learner, batches, training)
        return pipeline


def averaged_sgd(training: TrainingData, epochs: int, alpha: float, rate: float) -> Estimator:
    """A logistic regression to stream, whose weights are averaged over the second half of its steps."""
    from sklearn.linear_model import SGDClassifier

    average = epochs * training.size // 2 + 2
    return SGDClassifier(
        "log_loss", alpha=alpha, learning_rate="constant", eta0=rate, average=average, random_state=training.seed
    )


def stream(learner: Estimator, batches: Iterable[tuple[Any, Ints]], training: TrainingData) -> Estimator:
    """Feed a learner through dask-ml, with one batch in memory."""
    with IMPORT_LOCK:
        from dask_ml.wrappers import Incremental

    incremental = Incremental(learner, random_state=training.seed)
    for X, y in batches:
        report_progress()
        incremental.partial_fit(X, y, classes=np.arange(training.classes))
    return incremental.estimator_


def likeliest(p: Floats) -> tuple[Ints, Floats]:
    return p.argmax(axis=-1), p


@dataclass(frozen=True)
class Subsets:
    """Train apart on subsets of up to `size` examples, at `most` so many of them, and average."""

    size: int
    most: int | None

    def chosen(self, examples: int) -> list[tuple[int, int]]:
        """Each subset's number, and how many the examples are cut into."""
        count = -(-examples // self.size)
        used = min(count, self.most or count)
        return [(number * count // used, count) for number in range(used)]


@dataclass(frozen=True)
class Sweep:
    """Values of one of a model's params. The model must be a Pipeline, trained in memory."""

    param: str
    values: tuple[Any, ...]
    axis: str  # what the values count
    shared: int  # the leading steps, on which the param has no effect
    # Whether the steps between those and the classifier ignore the labels, so that inner folds need not refit them.
    label_free: bool = False


@dataclass(frozen=True)
class Model:
    name: str
    # Called on a worker as make(training, **params), so that planning need not import scikit-learn.
    make: Callable[..., Estimator]
    params: dict[str, Any] = field(default_factory=dict)
    train: Callable[[Estimator, TrainingData], Estimator] = in_memory
    decode: Decoder = likeliest
    # Raise it whenever the same params come to mean another model.
    version: int = 1
    # Not a part of the key: a fit is known by the subset that it gets.
    subsets: Subsets | None = field(default=None, compare=False)
    memory: int = field(default=0, compare=False)  # the bytes that one fit needs
    sweep: Sweep | None = field(default=None, compare=False)  # each of its points is a model with a key of its own
    needs: str | None = field(default=None, compare=False)  # an optional input, without which it is not run
    # These two go with `make`: a change of either needs a new version.
    linear: bool = field(default=False, compare=False)  # in the features: its `instability` is measured
    draws_on_all: bool = field(default=False, compare=False)  # what the folds left out, and the background

    def at(self, value: Any) -> Model:
        assert self.sweep
        return replace(self, params={**self.params, self.sweep.param: value})

    def unfitted(self, training: TrainingData) -> Estimator:
        with IMPORT_LOCK:
            return self.make(training, **self.params)

    def fit(self, training: TrainingData) -> Estimator:
        estimator = self.unfitted(training)
        with one_blas_thread():
            return self.train(estimator, training)


_blas_lock, _blas_limits, _blas_users = threading.Lock(), ExitStack(), 0


@lru_cache(1)
def _thread_pools(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The cluster already fills the cores, and a threaded sum would round differently on another machine.

    The limit is one for the whole process, so the last fit to end lifts it.
    """
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limits.enter_context(_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limits.close()

"""Mapping a function over a stream on a pool of threads, in order and in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tastemill.engine.task import worker_is_full

T = TypeVar("T")
R = TypeVar("R")


class IdleThreadPool(ThreadPoolExecutor):
    """A thread pool that uses its threads only while the Dask worker has idle ones.

    On a fully busy worker, further threads would only push each other's data out of the CPU cache.
    """

    def submit(self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        """Run the function on the pool or, if the worker is fully busy, at once on the calling thread."""
        if not worker_is_full():
            return super().submit(function, *args, **kwargs)
        finished: Future[R] = Future()
        finished.set_result(function(*args, **kwargs))
        return finished


def prefetch_map(function: Callable[[T], R], items: Iterable[T], pool: Executor, ahead: int) -> Iterator[R]:
    """Yield `function(item)` for each item, in order, while the pool works on the following items.

    When an item is taken from `items`, at most `ahead` earlier ones are unfinished. If taking an item raises, the
    results of the earlier ones are yielded first, so that the caller sees the earliest error in the stream.
    """
    pending: deque[Future[R]] = deque()
    iterator = iter(items)
    while True:
        try:
            pending.append(pool.submit(function, next(iterator)))
        except StopIteration:
            break
        except Exception:
            yield from _drain(pending)
            raise
        while pending and (len(pending) > ahead or pending[0].done()):
            yield pending.popleft().result()
    yield from _drain(pending)


def _drain(pending: deque[Future[R]]) -> Iterator[R]:
    """Wait for each future in turn, and yield its result."""
    while pending:
        yield pending.popleft().result()

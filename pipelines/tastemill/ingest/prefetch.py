"""A map that works ahead on threads, within a fixed number of items."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tastemill.engine.task import worker_is_full

T = TypeVar("T")
R = TypeVar("R")


class IdleThreadPool(ThreadPoolExecutor):
    """Its threads are used only while the worker has idle ones. More would just push each other out of the cache."""

    def submit(self, function: Callable[..., R], /, *arguments: Any, **named: Any) -> Future[R]:
        if not worker_is_full():
            return super().submit(function, *arguments, **named)
        done: Future[R] = Future()
        done.set_result(function(*arguments, **named))
        return done


def prefetch_map(function: Callable[[T], R], items: Iterable[T], pool: Executor, ahead: int) -> Iterator[R]:
    """Results in order. When an item is taken, at most `ahead` earlier ones are unfinished.

    If taking an item fails, the results of the earlier ones come first, so that the first fault is the one raised.
    """
    pending: deque[Future[R]] = deque()
    iterator = iter(items)
    while True:
        try:
            pending.append(pool.submit(function, next(iterator)))
        except Exception as end:
            while pending:
                yield pending.popleft().result()
            if isinstance(end, StopIteration):
                return
            raise
        while pending and (len(pending) > ahead or pending[0].done()):
            yield pending.popleft().result()

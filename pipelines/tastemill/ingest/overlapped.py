"""A map that works ahead on threads, within a fixed number of items."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_ahead(function: Callable[[T], R], items: Iterable[T], pool: Executor, ahead: int) -> Iterator[R]:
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

"""The arguments of a step, walked once to find the steps among them.

A *step* is a function call whose result is cached. One that is an argument of another is its dependency.

The walk gives a template, in which a placeholder stands for each step. The cache key, the dependencies and the
values that a worker passes to the function all come from that template, so they cannot disagree.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from tastemill.engine.storage import LazySequence

T = TypeVar("T")


@dataclass(frozen=True)
class Unkeyed:
    """Marks an argument that is left out of the cache key. The function gets the bare value."""

    value: Any

    def cache_key(self) -> None:
        """Add nothing to the key."""


@dataclass(frozen=True)
class _Placeholder:
    index: int  # among the steps that the walk found
    key: str  # of that step

    def cache_key(self) -> dict[str, str]:
        return {"step": self.key}


class _ListWithSteps(list[Any]):
    """A list that holds steps. It arrives as a lazy sequence, since their results may not fit in memory together."""


def split_steps(value: Any, step_type: type[Any]) -> tuple[Any, list[Any]]:
    """Return the template of a value, and the steps in it, at any depth of lists, tuples and dicts."""
    steps: list[Any] = []

    def walk(item: Any) -> Any:
        if isinstance(item, step_type):
            steps.append(item)
            return _Placeholder(len(steps) - 1, item.key)
        if type(item) is tuple:
            return tuple(map(walk, item))
        if type(item) is dict:
            return {name: walk(child) for name, child in item.items()}
        if type(item) is list:
            steps_before = len(steps)
            children = list(map(walk, item))
            return _ListWithSteps(children) if len(steps) > steps_before else children
        return item

    return walk(value), steps


@dataclass(frozen=True)
class Call(Generic[T]):
    """A function with its arguments, small enough to send to a worker, which then loads the steps' results itself."""

    function: Callable[..., T]
    template: tuple[Any, ...]
    loaders: Sequence[Callable[[], Any]] = ()  # one for each placeholder

    def __call__(self, *leading: Any, **named: Any) -> T:
        """Call the function, with `leading` before its own arguments."""
        return self.function(*leading, *self._fill(self.template), **named)

    def _fill(self, template: Any) -> Any:
        if isinstance(template, _Placeholder):
            return self.loaders[template.index]()
        if isinstance(template, Unkeyed):
            return template.value
        if isinstance(template, _ListWithSteps):
            return LazySequence([partial(self._fill, child) for child in template])
        if type(template) in (list, tuple):
            return type(template)(map(self._fill, template))
        if type(template) is dict:
            return {name: self._fill(child) for name, child in template.items()}
        return template

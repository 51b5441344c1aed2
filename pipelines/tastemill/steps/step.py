"""A step: one piece of work, described lazily and known by a hash of all that decides its result."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import msgspec

from tastemill.lake.folder import Folder
from tastemill.steps.storage import Lazy, Storage

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Step(Generic[T]):
    """`function(*arguments)`, where a step among the arguments arrives as its result.

    A list of steps arrives as a sequence that loads each result when it is asked for.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    _: KW_ONLY
    # None: never stored, but computed inside each step that uses it.
    storage: Storage[T] | None
    # Raise it whenever the function's result changes.
    version: int = 1
    # The rest does not enter the key.
    label: str = ""
    home: str = "_steps/{name}/{key}"
    # Tables that get the draft's subfolder of the same name, before the step itself is published.
    annexes: tuple[str, ...] = ()
    # Calls that fill the draft side by side, on any worker. `function` gets their results as `pieces`.
    pieces: tuple[Callable[..., Any], ...] = ()
    # The bytes that a worker must have free to start it.
    memory: int = 0
    # The bytes that it will report as read, if it reports any.
    size: int = 0

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def key(self) -> str:
        return fingerprint([self.name, self.version, self.arguments])

    @cached_property
    def path(self) -> str:
        return self.home.format(name=self.name, key=self.key)

    @cached_property
    def needs(self) -> list[Step[Any]]:
        """The stored steps that must be finished first."""
        return list(_stored_steps(self.arguments))

    def __str__(self) -> str:
        return f"{self.name} {self.label}".strip()


def step(function: Callable[..., Any], *arguments: Any, stored_as: Storage[T] | None, **details: Any) -> Step[T]:
    return Step(function, arguments, storage=stored_as, **details)


def with_needs(goals: Iterable[Step[Any]], done: Callable[[Step[Any]], bool] = lambda _: False) -> list[Step[Any]]:
    """The stored steps, each after those that it needs. What only steps that are `done` need is left out too."""
    visited: set[str] = set()
    order: list[Step[Any]] = []

    def visit(step: Step[Any]) -> None:
        if step.path not in visited:
            visited.add(step.path)
            if not (step.storage and done(step)):
                for need in step.needs:
                    visit(need)
                if step.storage:
                    order.append(step)

    for goal in goals:
        visit(goal)
    return order


def fingerprint(value: Any) -> str:
    """80 bits in base 32, which no Parquet reader takes for a number."""
    text = json.dumps(value, default=_identity, sort_keys=True)
    return base64.b32encode(hashlib.sha256(text.encode()).digest()[:10]).decode().lower()


def _identity(value: Any) -> Any:
    if isinstance(value, Step):
        return {"step": value.key}
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value)
    if dataclasses.is_dataclass(value):
        # A field that plays no part in equality, such as where a file lies, plays none in the key.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if callable(value):
        return {"function": value.__name__}
    raise TypeError(f"A {type(value).__name__} cannot be the argument of a step.")


def _stored_steps(value: Any) -> Iterator[Step[Any]]:
    if isinstance(value, Step):
        yield from [value] if value.storage else value.needs
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _stored_steps(item)


@dataclass(frozen=True)
class Call(Generic[T]):
    """A value that a worker can fetch: all that travels of a step's arguments."""

    function: Callable[..., T]
    arguments: tuple[Any, ...]

    def __call__(self, *first: Any, **named: Any) -> T:
        values = (value() if isinstance(value, Call) else value for value in self.arguments)
        return self.function(*first, *values, **named)


def call_of(step: Step[Any], lake: Folder) -> Call[Any]:
    """The step's function, bound to its arguments."""
    return Call(step.function, tuple(_bind(argument, lake) for argument in step.arguments))


def result_of(step: Step[T], lake: Folder) -> Call[T]:
    """Fetches the result of a step, once `build` has finished it."""
    return Call(step.storage.load, (lake / step.path,)) if step.storage else call_of(step, lake)


def _bind(argument: Any, lake: Folder) -> Any:
    if isinstance(argument, Step):
        return result_of(argument, lake)
    if isinstance(argument, list) and argument and isinstance(argument[0], Step):
        return Lazy([result_of(item, lake) for item in argument])
    return argument

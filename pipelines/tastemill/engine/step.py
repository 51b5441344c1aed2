"""A step: a function call whose result is cached under a *key*, the hash of its name, version and arguments.

Results are stored in the *lake*, the folder of outputs, with a subfolder for each.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from tastemill.engine.arguments import Call, split_steps
from tastemill.engine.keys import fingerprint
from tastemill.engine.storage import Storage
from tastemill.lake import layout
from tastemill.lake.storage_path import StoragePath

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Step(Generic[T]):
    """Describes the call `function(*arguments)` without making it.

    A step among the arguments, also inside a tuple or a dict, reaches the function as its result.
    A list of steps reaches it as a sequence that loads each result when it is asked for.
    """

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    _: KW_ONLY
    # None: the result is never stored, but computed inside each step that uses it.
    storage: Storage[T] | None
    # Raise it whenever the same arguments come to give another result.
    version: int | str = 1

    # The fields below do not enter the key.
    label: str = ""  # shown beside the name
    path_template: str = layout.STEP_PATH  # where the result lies in the lake, given the `name` and the `key`
    # Subfolders of the result. Each is published to the lake's table of the same name, just before the result is.
    side_outputs: tuple[str, ...] = ()
    # Calls that write to the result's folder side by side, on any worker. `function` gets their returns as `pieces`.
    pieces: tuple[Callable[..., Any], ...] = ()
    memory: int = 0  # the bytes that a worker must have free to start it
    size: int = 0  # the bytes that it will report as read, if it reports any

    @cached_property
    def key(self) -> str:
        """The hash of all that decides the result."""
        template, _ = self._split_arguments
        return fingerprint([self.name, self.version, template])

    @cached_property
    def path(self) -> str:
        """The folder of the result, relative to the lake."""
        return self.path_template.format(name=self.name, key=self.key)

    @cached_property
    def dependencies(self) -> list[Step[Any]]:
        """The stored steps that must be finished first, also those behind an argument that is not stored."""
        _, arguments = self._split_arguments
        dependencies: list[Step[Any]] = []
        for argument in arguments:
            dependencies += [argument] if argument.storage else argument.dependencies
        return dependencies

    def bind(self, lake: StoragePath) -> Call[Any]:
        """Return the call that computes the result, once the dependencies are in `lake`."""
        template, arguments = self._split_arguments
        return Call(self.function, template, [argument.loader(lake) for argument in arguments])

    def loader(self, lake: StoragePath) -> Call[T]:
        """Return the call that loads the result, or computes it if it is never stored."""
        if self.storage:
            return Call(self.storage.load, (lake / self.path,))
        return self.bind(lake)

    def load(self, lake: StoragePath) -> T:
        """Return the result of a step that has been built."""
        return self.loader(lake)()

    def __str__(self) -> str:
        return f"{self.name} {self.label}".strip()

    @cached_property
    def _split_arguments(self) -> tuple[tuple[Any, ...], list[Step[Any]]]:
        return split_steps(self.arguments, Step)


def step(
    name: str, function: Callable[..., Any], *arguments: Any, stored_as: Storage[T] | None, **details: Any
) -> Step[T]:
    """Describe `function(*arguments)` as a step. `details` are further fields of `Step`, such as `version`."""
    return Step(name, function, arguments, storage=stored_as, **details)


def with_dependencies(
    goals: Iterable[Step[Any]], is_done: Callable[[Step[Any]], bool] = lambda _: False
) -> list[Step[Any]]:
    """List the stored steps that the goals need, each after its dependencies.

    Steps that are done are left out, and so is all that only they depend on.
    """
    visited: set[str] = set()
    ordered: list[Step[Any]] = []

    def visit(step: Step[Any]) -> None:
        if step.path in visited:
            return
        visited.add(step.path)
        if step.storage and is_done(step):
            return
        for dependency in step.dependencies:
            visit(dependency)
        if step.storage:
            ordered.append(step)

    for goal in goals:
        visit(goal)
    return ordered

"""How the result of a step, a cached function call, is saved to its folder in the lake and loaded again.

A result is written to a *draft*, a staging folder that is then published whole. Each published folder has a *receipt*:
a JSON file that lists the other files, and holds a small value of the step's choice, the *summary*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, overload

import pyarrow as pa

from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath

T = TypeVar("T")
TABLE_FILE = "table.parquet"


@dataclass(frozen=True)
class Storage(Generic[T]):
    """The functions that load and save one type of result."""

    # Reads the result from its published folder.
    load: Callable[[StoragePath], T]
    # Writes the result's files and returns the summary. None: the step's function streams its result out,
    # so it takes the draft as its first argument and returns the summary itself.
    save: Callable[[T, Draft], Any] | None = None


@dataclass(frozen=True)
class LazySequence(Sequence[T]):
    """A sequence that loads an item each time it is asked for, and keeps none."""

    loaders: Sequence[Callable[[], T]]

    def __len__(self) -> int:
        return len(self.loaders)

    def __iter__(self) -> Iterator[T]:
        return (load() for load in self.loaders)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> LazySequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | LazySequence[T]:
        if isinstance(index, slice):
            return LazySequence(self.loaders[index])
        load = self.loaders[index]
        return load()


def _load_table(folder: StoragePath) -> pa.Table:
    return folder.read_table(TABLE_FILE)


def _save_table(table: pa.Table, draft: Draft) -> None:
    draft.write_table(TABLE_FILE, table)


# An Arrow table, as one Parquet file.
TABLE: Storage[pa.Table] = Storage(load=_load_table, save=_save_table)


def _load_folder(folder: StoragePath) -> StoragePath:
    return folder


# For a step that writes its own files. Its dependents get the folder, and read what they need of it.
FOLDER: Storage[StoragePath] = Storage(load=_load_folder)


def _save_as_summary(value: T, _draft: Draft) -> T:
    return value


def json_storage(shape: type[T]) -> Storage[T]:
    """Return the storage for a small value of the type `shape`, which is kept as the summary and needs no file."""
    return Storage(load=partial(StoragePath.summary, shape=shape), save=_save_as_summary)

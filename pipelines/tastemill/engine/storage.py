"""How the result of a step is stored, and loaded again."""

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
    load: Callable[[StoragePath], T]
    # Writes the files and returns the receipt's summary. None: the step's function streams its result out,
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
        return LazySequence(self.loaders[index]) if isinstance(index, slice) else self.loaders[index]()


def _load_table(folder: StoragePath) -> pa.Table:
    return folder.read_table(TABLE_FILE)


def _save_table(table: pa.Table, draft: Draft) -> None:
    draft.write_table(TABLE_FILE, table)


def _as_summary(value: T, _: Draft) -> T:
    return value


TABLE: Storage[pa.Table] = Storage(_load_table, _save_table)


def _itself(folder: StoragePath) -> StoragePath:
    return folder


# For a step that writes its own files, and whose users read what they need of them.
FOLDER: Storage[StoragePath] = Storage(_itself)


def json_storage(shape: type[T]) -> Storage[T]:
    """A small value, kept as JSON in the receipt."""
    return Storage(partial(StoragePath.summary, shape=shape), _as_summary)

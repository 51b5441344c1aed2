"""Sources: what the lake knows about each ingested file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from tastemill.errors import UsageError, suggest
from tastemill.lake.selection import Selection
from tastemill.lake.storage_path import StoragePath


class TimeSpan(msgspec.Struct, frozen=True):
    """When the comments of a part were written, in seconds since 1970."""

    month: str
    first: int
    last: int
    without_id: int


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """One Parquet file of a source."""

    name: str
    rows: int
    span: TimeSpan | None = None
    sessions: int = 0
    half: Literal["first", "second"] | None = None  # of each session, in the test set's files
    member: str = ""  # the name of the file in an archive that its rows came from
    filled: list[str] = []  # of songs, lyrics and posts: the columns that hold anything
    gaps: int = 0  # and the empty rows that stand for rejects


class SourceMetadata(msgspec.Struct, frozen=True):
    """The summary in a source's receipt."""

    kind: str
    options: dict[str, Any]
    file: str
    digest: str  # of the file's contents
    parts: list[Part]
    repeats: int
    rejects: int
    first_rejects: list[str]
    generated: bool  # by `tastemill sample`
    unselected: int  # the rows that its filters dropped
    matched: list[tuple[str, str]]  # the column and name of each that its filters found

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


@dataclass(frozen=True)
class Source:
    folder: StoragePath
    metadata: SourceMetadata
    selection: Selection = Selection()  # of its rows, for those who read it

    @property
    def key(self) -> str:
        return self.folder.name.removeprefix("source=")

    @property
    def table(self) -> str:
        return self.folder.path.split("/")[-2]


def load_source(folder: StoragePath, selection: Selection | None = None) -> Source:
    return Source(folder, folder.summary(SourceMetadata), selection or Selection())


def duplicate_source_message(sources: Iterable[Source]) -> str | None:
    """What to do, if two of the sources are one file that was read with different hints."""
    seen: dict[str, Source] = {}
    for source in sources:
        if (other := seen.setdefault(source.metadata.digest, source)) is not source:
            return (
                f"The table {source.table!r} holds {source.metadata.file} twice, read in different ways, so it cannot "
                f"be read whole. Remove the wrong one of {other.key} and {source.key} with `tastemill clean --source`."
            )
    return None


def published_folders(lake: StoragePath, table: str) -> list[StoragePath]:
    """The finished folders of a table."""
    return [folder for folder in (lake / table).children() if folder.is_published()]


def table_names(lake: StoragePath) -> list[str]:
    tables = [folder for folder in lake.children() if not folder.name.startswith("_")]
    return [table.name for table in tables if any(folder.is_published() for folder in table.children())]


def require_table(lake: StoragePath, table: str) -> list[StoragePath]:
    if table not in (names := table_names(lake)):
        raise UsageError(f"The lake {lake.url} has no table {table!r}. {suggest(table, names)}")
    return published_folders(lake, table)

"""Sources: what the lake knows about each ingested file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import msgspec

from tastemill.errors import UsageError, suggest
from tastemill.lake.folder import Folder


class Span(msgspec.Struct, frozen=True):
    """When the comments of a part were written, in seconds since 1970."""

    month: str
    first: int
    last: int
    without_id: int


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """One Parquet file of a source."""

    name: str
    rows: int
    span: Span | None = None


class Contents(msgspec.Struct, frozen=True):
    """The summary in a source's receipt."""

    kind: str
    options: dict[str, Any]
    file: str
    parts: list[Part]
    repeats: int
    rejects: int
    first_rejects: list[str]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


@dataclass(frozen=True)
class Source:
    folder: Folder
    contents: Contents

    @property
    def key(self) -> str:
        return self.folder.name.removeprefix("source=")


def load_source(folder: Folder) -> Source:
    return Source(folder, folder.summary(Contents))


def published(lake: Folder, table: str) -> list[Folder]:
    """The finished folders of a table."""
    return [folder for folder in (lake / table).children() if folder.is_published()]


def require_table(lake: Folder, table: str) -> list[Folder]:
    tables = [folder.name for folder in lake.children() if not folder.name.startswith("_")]
    if table in tables and (folders := published(lake, table)):
        return folders
    filled = [name for name in tables if published(lake, name)]
    raise UsageError(f"The lake {lake.url} has no table {table!r}. {suggest(table, filled)}")

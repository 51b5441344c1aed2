"""What a user asks to be read, in a job's inputs or by `ingest`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tastemill.cluster.options import parse_duration
from tastemill.errors import UsageError, without_secrets
from tastemill.lake.selection import Selection

MAX_BAD_SHARE = 0.001
SOME_DAY = datetime(2018, 7, 15, tzinfo=UTC)

Names = str | list[str] | None
Moment = str | int | None


class Input(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Files to ingest, a table of the lake, or both."""

    path: Annotated[str | list[str] | None, Meta(description="A file, folder, glob or URL, or a list of them.")] = None
    exclude: Annotated[Names, Meta(description="Patterns for the names or paths of files to leave out.")] = None
    min_age: Annotated[str | None, Meta(description="A run leaves files that changed more recently, as in 10m.")] = None
    storage_options: Annotated[dict[str, Any], Meta(description="For fsspec: credentials, an endpoint.")] = {}
    table: Annotated[str | None, Meta(description="Add the files to this table, and study all that it holds.")] = None
    columns: Annotated[
        list[str] | None, Meta(description="Fields of comments to store besides id, author, subreddit, created_utc.")
    ] = None
    subreddits: Annotated[Names, Meta(description="Keep only these, in any letter case. @file names a list.")] = None
    authors: Annotated[Names, Meta(description="Keep only these, in any letter case. @file names a list.")] = None
    since: Annotated[Moment, Meta(description="Keep comments from the start of this year, month, day or time.")] = None
    until: Annotated[Moment, Meta(description="Keep comments up to the end of this year, month, day or time.")] = None
    last: Annotated[str | None, Meta(description="Such as '12 months', up to the newest month in the data.")] = None
    encoding: Annotated[str | None, Meta(description="Of text files, such as cp1252. Default: detected.")] = None
    rename: Annotated[dict[str, str], Meta(description="A column's name in the file, and the field that it is.")] = {}
    header: Annotated[list[str] | None, Meta(description="The names of the columns, for a file with none.")] = None
    date_format: Annotated[str | None, Meta(description="For ambiguous dates, in strptime's codes: %d/%m/%Y.")] = None
    max_bad_share: Annotated[
        float, Meta(ge=0, le=1, description="A file fails when more than 20 rows and this share of them are bad.")
    ] = MAX_BAD_SHARE

    def __post_init__(self) -> None:
        parse_duration(self.min_age or "0s")
        try:
            b"text".decode(self.encoding or "utf-8", "ignore")
        except (LookupError, ValueError):
            raise UsageError(f"There is no encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252.") from None
        if self.date_format is not None:
            try:
                readable = (
                    datetime.strptime(SOME_DAY.strftime(self.date_format), self.date_format).date() == SOME_DAY.date()
                )
            except (ValueError, re.error):
                readable = False
            if not readable:
                raise UsageError(
                    f"{self.date_format!r} is not a date_format with day, month and year, such as %d/%m/%Y."
                )

    def __repr__(self) -> str:
        return f"Input({msgspec.to_builtins(self.without_secrets())})"

    def without_secrets(self) -> Input:
        path = (
            without_secrets(self.path)
            if isinstance(self.path, str)
            else self.path and list(map(without_secrets, self.path))
        )
        return msgspec.structs.replace(self, path=path, storage_options={})

    @property
    def hints(self) -> Hints:
        return Hints(self.encoding, self.rename, self.header, self.date_format)

    @property
    def excluded(self) -> list[str]:
        return [self.exclude] if isinstance(self.exclude, str) else self.exclude or []

    @property
    def patterns(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path or []


class Hints(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a file does not say about itself. Files with different hints may share a table."""

    encoding: str | None = None
    rename: dict[str, str] = {}
    header: list[str] | None = None
    date_format: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    """How a file is read. `options` holds how its table differs from the standard one."""

    options: dict[str, Any]
    hints: Hints
    max_bad_share: float = field(compare=False)

    def cache_key(self) -> dict[str, Any]:
        """Return what decides the stored rows. The limit on bad rows only decides whether they are accepted."""
        return {"options": self.options, "hints": self.hints}

    @property
    def selection(self) -> Selection:
        return msgspec.convert(self.options, Selection)

"""What a user asks to be read, in a job's inputs or by `ingest`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta

MAX_BAD_SHARE = 0.001


class Input(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Files to ingest, a table of the lake, or both."""

    path: Annotated[str | list[str] | None, Meta(description="A file, folder, glob or URL, or a list of them.")] = None
    table: Annotated[str | None, Meta(description="Add the files to this table, and study all that it holds.")] = None
    columns: Annotated[
        list[str] | None, Meta(description="Fields of comments to store besides id, author, subreddit, created_utc.")
    ] = None
    max_bad_share: Annotated[
        float, Meta(ge=0, le=1, description="A file fails when more than 20 rows and this share of them are bad.")
    ] = MAX_BAD_SHARE

    @property
    def patterns(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path or []


@dataclass(frozen=True)
class Reading:
    """How a file is read. `options` holds what differs from the standard, and decides the rows."""

    options: dict[str, Any]
    max_bad_share: float = field(compare=False)

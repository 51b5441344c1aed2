"""A slice of the comments: some subreddits, some authors, a stretch of time."""

from __future__ import annotations

from functools import reduce

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.lake.schemas import TIME

NAME_FIELDS = {"subreddits": "subreddit", "authors": "author"}


class Selection(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row must meet every condition that is given. Names are in lower case, and times in seconds since 1970."""

    subreddits: list[str] | None = None
    authors: list[str] | None = None
    since: int | None = None
    before: int | None = None

    @property
    def names(self) -> dict[str, list[str]]:
        """By the column that holds them."""
        return {column: names for field, column in NAME_FIELDS.items() if (names := getattr(self, field)) is not None}

    @property
    def columns(self) -> list[str]:
        return [*self.names, *["created_utc"] * (self.since is not None or self.before is not None)]

    def within(self, first: int, last: int) -> Selection | None:
        """What is left to check of rows in this span of time, or None if none of them is selected."""
        since = self.since if self.since is not None and self.since > first else None
        before = self.before if self.before is not None and self.before <= last else None
        if (since is not None and since > last) or (before is not None and before <= first):
            return None
        return msgspec.structs.replace(self, since=since, before=before)

    def mask(self, rows: pa.Table) -> pa.ChunkedArray:
        conditions = [
            pc.is_in(_lower(rows[column]), pa.array(names, pa.string())) for column, names in self.names.items()
        ]
        for compare, seconds in ((pc.greater_equal, self.since), (pc.less, self.before)):
            if seconds is not None:
                conditions.append(compare(rows["created_utc"], pa.scalar(seconds * 1000, TIME)))
        return reduce(pc.and_, conditions)

    def apply(self, rows: pa.Table) -> pa.Table:
        return rows.filter(self.mask(rows)) if self.columns else rows

    def matched(self, rows: pa.Table) -> set[tuple[str, str]]:
        """The column and name of all that selected rows have."""
        return {(column, name) for column in self.names for name in _lower(rows[column].unique()).to_pylist()}

    def unmatched(self, matched: set[tuple[str, str]]) -> dict[str, list[str]]:
        absent = {
            column: [name for name in names if (column, name) not in matched] for column, names in self.names.items()
        }
        return {column: names for column, names in absent.items() if names}


def _lower(names: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(names.cast(pa.string()))

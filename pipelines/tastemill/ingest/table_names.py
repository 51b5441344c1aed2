"""Choosing and checking the table that an input's files go to.

A kind of input, such as comments, has a standard table of the same name. `options` say how another table differs from
that one: its filters and its `columns`. All files in a table have one kind and the same options.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any

from tastemill.engine.keys import fingerprint
from tastemill.errors import UsageError, format_list
from tastemill.ingest.kinds import KINDS
from tastemill.ingest.kinds.kind import Kind
from tastemill.lake import layout

MAX_NAME_LENGTH = 64
# How much of the subreddit filter, and of the hash of the options, goes into a default name.
SUBREDDITS_IN_NAME = 3
SUBREDDIT_CHARACTERS = 40
HASH_CHARACTERS = 8


def default_table_name(kind: Kind, options: dict[str, Any]) -> str:
    """Name a table after its kind and options.

    If `columns` is the only option and the name fits, the name lists them. Otherwise it ends in a hash of the options.
    """
    if not options:
        return kind.name
    if list(options) == ["columns"]:
        chosen_columns = [column for column in options["columns"] if column not in kind.key_columns]
        name = "_".join([kind.name, *(chosen_columns or ["narrow"])])
        if len(name) <= MAX_NAME_LENGTH:
            return name
    subreddits = "_".join(options.get("subreddits", [])[:SUBREDDITS_IN_NAME])
    subreddits = re.sub(r"\W+", "", subreddits, flags=re.ASCII)[:SUBREDDIT_CHARACTERS]
    words = [kind.name, subreddits, fingerprint(options)[:HASH_CHARACTERS]]
    return "_".join(word for word in words if word)


def check_table_name(table: str) -> None:
    """Raise unless a table of ingested files may have this name."""
    if len(table) > MAX_NAME_LENGTH or not re.fullmatch(r"[A-Za-z][\w-]*", table, re.ASCII):
        raise UsageError(
            f"{table!r} cannot name a table. Start with a letter, and use up to {MAX_NAME_LENGTH} letters, digits, "
            "_ and -."
        )
    if table in layout.OWN_TABLES:
        raise UsageError(f"The name {table!r} is kept for Tastemill's own table. Choose another.")


def check_new_table(table: str, kind: str, options: dict[str, Any]) -> None:
    """Raise if a new table would take the name of a standard table, in any letter case, without being that table."""
    is_standard = table == kind and not options
    if table.lower() in [*KINDS, *layout.OWN_TABLES] and not is_standard:
        raise UsageError(f"The name {table!r} is kept for the standard table of {table.lower()}. Choose another.")


def describe_contents(kind: str, options: dict[str, Any]) -> str:
    """Say what a table holds, as in "comments with subreddits metal; since 2015-05-01 00:00:00"."""
    if not options:
        return f"{kind} with the standard options"
    settings = "; ".join(f"{name} {_format_option(value)}" for name, value in options.items())
    return f"{kind} with {settings}"


def _format_option(value: list[str] | int) -> str:
    """Format a list of names, or a time in seconds since 1970."""
    if isinstance(value, list):
        return format_list(value)
    return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}"

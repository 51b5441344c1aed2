"""Keeping the names of Reddit users out of a report."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from tastemill.figures import Figure

# "u/name", which mentions a user, or "u_name", the subreddit of a user's profile.
PROFILE = re.compile(r"(?<![\w-])u[/_](?P<name>[\w-]{3,})", re.IGNORECASE | re.ASCII)
OPTIONS_THAT_NAME_USERS = ("authors", "exclude_authors")


class Anonymiser:
    """Replaces each user's name with a number, the same one throughout a report, so that two stay apart in a figure."""

    def __init__(self) -> None:
        self._number_by_name: dict[str, int] = {}

    def figure(self, figure: Figure) -> Figure:
        """Return a figure without names in its texts and its table."""
        return msgspec.convert(self.values(msgspec.to_builtins(figure)), Figure)

    def values(self, value: Any) -> Any:
        """Return a text, or nested lists and dicts of texts, without names."""
        if isinstance(value, str):
            return PROFILE.sub(self._placeholder, value)
        if isinstance(value, list | tuple):
            return [self.values(item) for item in value]
        if isinstance(value, dict):
            return {self.values(key): self._dict_value(key, item) for key, item in value.items()}
        return value

    def _dict_value(self, key: str, value: Any) -> Any:
        if key in OPTIONS_THAT_NAME_USERS and value:
            return "(not shown)"
        return self.values(value)

    def _placeholder(self, match: re.Match[str]) -> str:
        next_number = len(self._number_by_name) + 1
        number = self._number_by_name.setdefault(match["name"].lower(), next_number)
        return f"(profile {number})"

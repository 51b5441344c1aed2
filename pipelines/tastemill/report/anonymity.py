"""Keeping the names of Reddit users out of a report."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from tastemill.figures import Figure

# A mention, or a profile's subreddit.
PROFILE = re.compile(r"(?<![\w-])u[/_][\w-]{3,}", re.IGNORECASE | re.ASCII)
NAME_LISTS = ("authors", "exclude_authors")


class Anonymiser:
    """Profiles are numbered, so that two stay apart in a figure."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def figure(self, figure: Figure) -> Figure:
        return msgspec.convert(self.values(msgspec.to_builtins(figure)), Figure)

    def values(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self.values(key): "(not shown)" if key in NAME_LISTS and item else self.values(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return list(map(self.values, value))
        return PROFILE.sub(self._numbered, value) if isinstance(value, str) else value

    def _numbered(self, match: re.Match[str]) -> str:
        return f"(profile {self._numbers.setdefault(match[0][2:].lower(), len(self._numbers) + 1)})"

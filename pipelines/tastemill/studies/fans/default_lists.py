"""The fan study's default lists of subreddits, which are about music. They are read from `defaults.toml`.

In that file each list is a table of themes, and each theme is a string of names with spaces between them.
"""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from tastemill.errors import format_list


@dataclass(frozen=True)
class DefaultLists:
    """The default values of the job options `groups`, `also_tracked` and `exclude`."""

    groups: dict[str, list[str]]
    also_tracked: list[str]
    exclude: list[str]

    def lower_case_names(self) -> set[str]:
        """Return the subreddits of all the lists."""
        names = [*self.also_tracked, *self.exclude]
        for group in self.groups.values():
            names += group
        return {name.lower() for name in names}


@cache
def default_lists() -> DefaultLists:
    """Read the default lists."""
    tables = tomllib.loads(files(__package__).joinpath("defaults.toml").read_text("utf-8"))
    return DefaultLists(
        groups={group: _names_of(themes) for group, themes in tables["groups"].items()},
        also_tracked=_names_of(tables["also_tracked"]),
        exclude=_names_of(tables["exclude"]),
    )


def unmatched_names_notes(message: str, names: Iterable[str], found: Iterable[str]) -> list[str]:
    """Return a note that lists the names which were not found in the data, or no note if there are none.

    Such a name may be a typo, unless it is in a default list, so those are left out. All names are in lower case.
    """
    unmatched = set(names) - set(found) - default_lists().lower_case_names()
    if not unmatched:
        return []
    return [f"{message}: {format_list(sorted(unmatched))}."]


def _names_of(themes: dict[str, str]) -> list[str]:
    return " ".join(themes.values()).split()

"""The options of the fan study, and the rules that they amount to."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

from msgspec import Meta

from tastemill.errors import UsageError, listing
from tastemill.ingest.slices import plain_name
from tastemill.learn.study import Options, Settings

Names = list[str]
InversePenalty = Annotated[float, Meta(gt=0, le=1e9, description="The inverse strength of the L2 penalty.")]


class Logistic(Settings, frozen=True):
    C: InversePenalty = 1.0


class Agglomeration(Settings, frozen=True):
    n: Annotated[int, Meta(ge=1, description="The number of groups that the subreddits are summed into.")] = 15


class Incremental(Settings, frozen=True):
    C: InversePenalty = 1.0
    epochs: Annotated[int, Meta(ge=1, le=1000, description="Passes over the blocks.")] = 10


@dataclass(frozen=True)
class Rules:
    """Who is a fan. Names are in lower case, and groups in the order of their names."""

    groups: dict[str, Names]
    also_tracked: Names
    min_comments: int
    exclude_authors: Names

    @property
    def tracked(self) -> Names:
        return sorted([*self.also_tracked, *(name for names in self.groups.values() for name in names)])


class FanOptions(Options, frozen=True):
    groups: Annotated[
        dict[str, Names] | None, Meta(description="Two or more lists of subreddits. Default: hiphop and rockmetal.")
    ] = None
    also_tracked: Annotated[
        Names | None, Meta(description="A comment here makes nobody a fan. With the default groups: other genres.")
    ] = None
    exclude: Annotated[
        Names | None, Meta(description="Subreddits that are never features. With the default groups: music.")
    ] = None
    exclude_authors: Annotated[Names, Meta(description="Authors to leave out, besides well-known bots.")] = []
    min_comments: Annotated[int, Meta(ge=1, description="The comments in a group that make a fan.")] = 1
    subreddits: Annotated[int, Meta(ge=1, description="How many of the most used subreddits are features.")] = 2000
    folds: Annotated[int, Meta(ge=2, le=100, description="Folds of the cross-validation.")] = 4
    logistic: Logistic = Logistic()
    agglomeration: Agglomeration = Agglomeration()
    incremental: Incremental = Incremental()

    def __post_init__(self) -> None:
        self.rules()

    def rules(self) -> Rules:
        given = default_lists()["groups"] if self.groups is None else self.groups
        groups = {name: _plain(_words(names), "r") for name, names in sorted(given.items())}
        if len(groups) < 2:
            raise UsageError("`groups` needs two or more groups, each a list of subreddits.")
        also_tracked = self._subreddits("also_tracked")
        owners: dict[str, str] = {}
        for owner, names in [*groups.items(), ("also_tracked", also_tracked)]:
            for name in names:
                if owners.setdefault(name, owner) != owner:
                    raise UsageError(f"The subreddit {name!r} is in both {owners[name]} and {owner}. Keep it in one.")
        authors = _plain([*_words(default_lists()["not_people"]), *self.exclude_authors], "u")
        return Rules(groups, also_tracked, self.min_comments, authors)

    def excluded(self) -> Names:
        return self._subreddits("exclude")

    def _subreddits(self, option: str) -> Names:
        """The default lists are about music, so they come only with the default groups."""
        if (names := getattr(self, option)) is None:
            names = _words(default_lists()[option]) if self.groups is None else []
        return _plain(names, "r")


@cache
def default_lists() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("defaults.toml").read_text("utf-8"))


def absence_note(finding: str, absent: Iterable[str]) -> list[str]:
    """A name that matches nothing may be a slip, unless it is from the default lists."""
    lists = default_lists()
    themes = [*lists["groups"].values(), lists["also_tracked"], lists["exclude"]]
    names = sorted(set(absent) - {name.lower() for theme in themes for name in _words(theme)})
    return [f"{finding}: {listing(names)}."] if names else []


def _words(names: Names | dict[str, str]) -> Names:
    """The default lists are tables of themes, each a string of names."""
    return " ".join(names.values()).split() if isinstance(names, dict) else names


def _plain(names: Iterable[str], prefix: str) -> Names:
    return sorted({plain_name(name, prefix) for name in names})

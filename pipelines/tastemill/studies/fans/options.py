"""The options of the fan study, and the rules that they amount to."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

from msgspec import Meta

from tastemill.errors import UsageError, format_list
from tastemill.ingest.filters import normalise_name
from tastemill.ingest.request import Input
from tastemill.lake.pseudonyms import PLACEHOLDER_AUTHORS
from tastemill.learn.options import Folds, Options, Settings

Names = list[str]
Size = Annotated[int, Meta(ge=1, le=100_000)]
Sizes = Size | Annotated[list[Size], Meta(min_length=1, max_length=200)]
Epochs = Annotated[int, Meta(ge=1, le=1000, description="Passes over the examples.")]
SWEPT_GROUPS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 1500)
InversePenalty = Annotated[float, Meta(gt=0, le=1e9, description="The inverse strength of the L2 penalty.")]
WHOLE_DUMPS = (
    "The fan study cannot use a table that is filtered by subreddit: it learns from everywhere else that fans "
    "comment.\nUse whole dumps, with `columns = []` to keep them small, and name the subreddits in `groups`."
)


class Logistic(Settings, frozen=True):
    C: InversePenalty = 1.0


class Agglomeration(Settings, frozen=True):
    n: Annotated[
        Sizes | None,
        Meta(description="The groups that the subreddits are summed into, or a list to sweep. Default: 1 to all."),
    ] = None

    def values(self, features: int) -> tuple[int, ...]:
        return _rising(self.n or [*(n for n in SWEPT_GROUPS if n < features), features])


class Clustered(Settings, frozen=True):
    clusters: Annotated[Size, Meta(description="Of subreddits, by who posts in them together.")] = 4
    n: Annotated[Size, Meta(description="The groups by phi within each cluster.")] = 8


class Rbm(Settings, frozen=True):
    hidden: Annotated[Sizes | None, Meta(description="Hidden units, or a list to sweep. Default: 10 to 140.")] = None
    epochs: Epochs = 10

    def values(self) -> tuple[int, ...]:
        return _rising(self.hidden or list(range(10, 141, 10)))


class DiscriminativeRbm(Settings, frozen=True):
    hidden: Size = 32
    epochs: Epochs = 10


class Incremental(Settings, frozen=True):
    C: InversePenalty = 1.0
    epochs: Epochs = 10


@dataclass(frozen=True)
class Rules:
    """Who is a fan. Names are in lower case, and groups in the order of their names."""

    groups: dict[str, Names]
    also_tracked: Names
    min_comments: int
    exclude_authors: Names

    def cache_key(self) -> dict[str, Any]:
        """Return all the rules. The groups are a list, since their order decides the classes."""
        return {
            "groups": list(self.groups.items()),
            "also_tracked": self.also_tracked,
            "min_comments": self.min_comments,
            "exclude_authors": self.exclude_authors,
        }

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
    folds: Folds = 4
    per_month: Annotated[bool, Meta(description="Also repeat the study on each month alone.")] = False
    logistic: Logistic = Logistic()
    agglomeration: Agglomeration = Agglomeration()
    clustered: Clustered = Clustered()
    rbm: Rbm = Rbm()
    discriminative_rbm: DiscriminativeRbm = DiscriminativeRbm()
    incremental: Incremental = Incremental()

    def __post_init__(self) -> None:
        self.rules()

    def check_inputs(self, inputs: Mapping[str, Input]) -> None:
        """Refuse an input that is filtered by subreddit."""
        if any(request.subreddits is not None for request in inputs.values()):
            raise UsageError(WHOLE_DUMPS)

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
        authors = _plain([*PLACEHOLDER_AUTHORS, *self.exclude_authors], "u")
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
    return [f"{finding}: {format_list(names)}."] if names else []


def _rising(values: int | list[int]) -> tuple[int, ...]:
    return (values,) if isinstance(values, int) else tuple(sorted(set(values)))


def _words(names: Names | dict[str, str]) -> Names:
    """The default lists are tables of themes, each a string of names."""
    return " ".join(names.values()).split() if isinstance(names, dict) else names


def _plain(names: Iterable[str], prefix: str) -> Names:
    return sorted({normalise_name(name, prefix) for name in names})

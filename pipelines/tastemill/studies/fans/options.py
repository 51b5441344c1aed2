"""The options of the fan study, and the rules for who is a fan that follow from them.

A job names *groups* of subreddits, such as hip hop and rock, and the study predicts which group a fan belongs to.
To *sweep* a parameter is to fit a model for each of several values.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from tastemill.errors import UsageError
from tastemill.ingest.filters import normalise_name
from tastemill.ingest.request import Input
from tastemill.lake.pseudonyms import PLACEHOLDER_AUTHORS
from tastemill.learn.options import Folds, Options, Settings
from tastemill.studies.fans.default_lists import default_lists

Size = Annotated[int, Meta(ge=1, le=100_000)]
SizeOrSweep = Size | Annotated[list[Size], Meta(min_length=1, max_length=200)]
Epochs = Annotated[int, Meta(ge=1, le=1000, description="Passes over the examples.")]
InversePenalty = Annotated[float, Meta(gt=0, le=1e9, description="The inverse strength of the L2 penalty.")]

DEFAULT_AGGLOMERATION_SWEEP = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 1500)
DEFAULT_RBM_SWEEP = tuple(range(10, 141, 10))
NEEDS_WHOLE_DUMPS = (
    "The fan study cannot use a table that is filtered by subreddit: it learns from everywhere else that fans "
    "comment.\nUse whole dumps, with `columns = []` to keep them small, and name the subreddits in `groups`."
)


class LogisticOptions(Settings, frozen=True):
    """The model `logistic`: logistic regression on whether a fan comments in each subreddit."""

    C: InversePenalty = 1.0


class AgglomerationOptions(Settings, frozen=True):
    """The model `agglomeration`: subreddits are ranked by their correlation with the label, and summed in groups."""

    n: Annotated[
        SizeOrSweep | None,
        Meta(description="The number of sums, or a list of numbers to sweep. Default: from 1 to `subreddits`."),
    ] = None

    def sweep_values(self, n_features: int) -> tuple[int, ...]:
        """Return the values of `n` to fit, in ascending order. The default ends at one sum for each feature."""
        if self.n is not None:
            return _ascending(self.n)
        smaller = [n for n in DEFAULT_AGGLOMERATION_SWEEP if n < n_features]
        return (*smaller, n_features)


class ClusteredOptions(Settings, frozen=True):
    """The model `clustered`: `agglomeration` within clusters of subreddits that have the same commenters."""

    clusters: Annotated[Size, Meta(description="The number of clusters of subreddits.")] = 4
    n: Annotated[Size, Meta(description="The most sums that the subreddits of one cluster are divided into.")] = 8


class RbmOptions(Settings, frozen=True):
    """The model `rbm`: logistic regression on the hidden units of a restricted Boltzmann machine."""

    hidden: Annotated[
        SizeOrSweep | None,
        Meta(description="The number of hidden units, or a list of numbers to sweep. Default: 10, 20, ... 140."),
    ] = None
    epochs: Epochs = 10

    def sweep_values(self) -> tuple[int, ...]:
        """Return the values of `hidden` to fit, in ascending order."""
        return DEFAULT_RBM_SWEEP if self.hidden is None else _ascending(self.hidden)


class DiscriminativeRbmOptions(Settings, frozen=True):
    """The model `discriminative_rbm`: a restricted Boltzmann machine that is trained to predict the label."""

    hidden: Annotated[Size, Meta(description="The number of hidden units.")] = 32
    epochs: Epochs = 10


class IncrementalOptions(Settings, frozen=True):
    """The model `incremental`: logistic regression that is trained on one block of fans at a time."""

    C: InversePenalty = 1.0
    epochs: Epochs = 10


@dataclass(frozen=True)
class FanRules:
    """Decides who is a fan: an author with `min_comments` in one group, and none in any other tracked subreddit.

    The groups are sorted by name. Lists of subreddits and authors are sorted and in lower case.
    """

    groups: dict[str, list[str]]
    also_tracked: list[str]
    min_comments: int
    exclude_authors: list[str]

    @property
    def tracked(self) -> list[str]:
        """The subreddits of all groups and of `also_tracked`, sorted."""
        names = list(self.also_tracked)
        for group in self.groups.values():
            names += group
        return sorted(names)

    def cache_key(self) -> dict[str, Any]:
        """Return all the rules. The groups are a list, since their order decides the classes."""
        return {
            "groups": list(self.groups.items()),
            "also_tracked": self.also_tracked,
            "min_comments": self.min_comments,
            "exclude_authors": self.exclude_authors,
        }


class FanOptions(Options, frozen=True):
    """The options of the fan study."""

    groups: Annotated[
        dict[str, list[str]] | None,
        Meta(description="Two or more named lists of subreddits, whose fans are compared. Default: hiphop, rockmetal."),
    ] = None
    also_tracked: Annotated[
        list[str] | None,
        Meta(description="Subreddits whose commenters are never fans. Default, without `groups`: other music genres."),
    ] = None
    exclude: Annotated[
        list[str] | None,
        Meta(description="Subreddits that are never features. Default, without `groups`: other music subreddits."),
    ] = None
    exclude_authors: Annotated[list[str], Meta(description="Authors to leave out, besides well-known bots.")] = []
    min_comments: Annotated[int, Meta(ge=1, description="How many comments in a group's subreddits make a fan.")] = 1
    subreddits: Annotated[int, Meta(ge=1, description="How many of the most used subreddits are features.")] = 2000
    folds: Folds = 4
    per_month: Annotated[bool, Meta(description="Also repeat the study on each month alone.")] = False
    logistic: LogisticOptions = LogisticOptions()
    agglomeration: AgglomerationOptions = AgglomerationOptions()
    clustered: ClusteredOptions = ClusteredOptions()
    rbm: RbmOptions = RbmOptions()
    discriminative_rbm: DiscriminativeRbmOptions = DiscriminativeRbmOptions()
    incremental: IncrementalOptions = IncrementalOptions()

    def __post_init__(self) -> None:
        self.rules()  # refuses bad groups as soon as the job is read

    def check_inputs(self, inputs: Mapping[str, Input]) -> None:
        """Refuse an input that is filtered by subreddit."""
        if any(request.subreddits is not None for request in inputs.values()):
            raise UsageError(NEEDS_WHOLE_DUMPS)

    def rules(self) -> FanRules:
        """Return the rules for who is a fan. Raise UsageError if there are too few groups, or if lists overlap."""
        given_groups = default_lists().groups if self.groups is None else self.groups
        groups = {group: _normalised(names, prefix="r") for group, names in sorted(given_groups.items())}
        if len(groups) < 2:
            raise UsageError("`groups` needs two or more groups, each a list of subreddits.")
        also_tracked = self._given_or_default(self.also_tracked, default_lists().also_tracked)
        _check_disjoint([*groups.items(), ("also_tracked", also_tracked)])
        exclude_authors = _normalised([*PLACEHOLDER_AUTHORS, *self.exclude_authors], prefix="u")
        return FanRules(groups, also_tracked, self.min_comments, exclude_authors)

    def excluded_subreddits(self) -> list[str]:
        """Return the subreddits of `exclude`, sorted and in lower case."""
        return self._given_or_default(self.exclude, default_lists().exclude)

    def _given_or_default(self, given: list[str] | None, default: list[str]) -> list[str]:
        """Resolve a list of subreddits. The defaults are about music, so they come only with the default groups."""
        if given is not None:
            return _normalised(given, prefix="r")
        if self.groups is None:
            return _normalised(default, prefix="r")
        return []


def _check_disjoint(named_lists: list[tuple[str, list[str]]]) -> None:
    """Raise UsageError if a subreddit is in two of the lists."""
    list_of_subreddit: dict[str, str] = {}
    for list_name, subreddits in named_lists:
        for subreddit in subreddits:
            first_list = list_of_subreddit.setdefault(subreddit, list_name)
            if first_list != list_name:
                raise UsageError(
                    f"The subreddit {subreddit!r} is in both {first_list} and {list_name}. Keep it in one."
                )


def _normalised(names: Iterable[str], prefix: str) -> list[str]:
    """Return the distinct names, sorted, in lower case and without a leading `r/` or `u/`."""
    return sorted({normalise_name(name, prefix) for name in names})


def _ascending(values: int | list[int]) -> tuple[int, ...]:
    if isinstance(values, int):
        return (values,)
    return tuple(sorted(set(values)))

"""Who is a fan of which group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import InputError, listing, suggest
from tastemill.lake.folder import Folder
from tastemill.lake.publish import Draft
from tastemill.learn.bots import is_person
from tastemill.learn.examples import Count, Description
from tastemill.learn.folds import hashed_folds, shuffle_keys
from tastemill.steps.storage import Storage
from tastemill.studies.fans.activity import Activity
from tastemill.studies.fans.options import Rules, absence_note

MOST_OTHERS = 50_000


@dataclass(frozen=True)
class Fans:
    table: pa.Table  # author and y, with the groups mixed
    about: Description


def tracked_activity(activity: Activity, tracked: list[str]) -> pa.Table:
    author, subreddit, comments = activity.in_subreddits(tracked)
    names = pc.utf8_lower(activity.subreddits.take(subreddit))
    return pa.table({"author": activity.authors.take(author), "subreddit": names, "comments": comments})


def find_fans(tracked: Sequence[pa.Table], activity: Sequence[Activity], rules: Rules) -> Fans:
    counts = _summed(tracked)
    notes = _check_groups(rules, set(counts["subreddit"].unique().to_pylist()), activity)
    counts = counts.filter(is_person(counts["author"], rules.exclude_authors))

    lists = [*rules.groups.values(), rules.also_tracked]
    list_of_name = np.repeat(np.arange(len(lists)), [len(names) for names in lists])
    name = pc.index_in(counts["subreddit"], pa.array([name for names in lists for name in names]))
    author = counts["author"].combine_chunks().dictionary_encode()
    comments = np.zeros((len(author.dictionary), len(lists)), np.int64)
    np.add.at(comments, (author.indices.to_numpy(), list_of_name[name.to_numpy()]), counts["comments"].to_numpy())

    group = comments.argmax(axis=1)
    loyal = ((comments > 0).sum(axis=1) == 1) & (group < len(rules.groups))
    fans = pa.table({"author": author.dictionary, "y": group.astype(np.int32)})
    fans = fans.filter(loyal & (comments.max(axis=1) >= rules.min_comments))
    fans = fans.take(np.argsort(shuffle_keys(fans["author"], 0, purpose="mixing")))

    if not len(fans):
        raise InputError(
            f"Nobody is a fan: none has {rules.min_comments:,} or more comments in one group and none in another.\n"
            "Lower min_comments, or choose groups that share fewer people."
        )
    sizes = np.bincount(fans["y"].to_numpy(), minlength=len(rules.groups)).tolist()
    facts = [Count("comments", sum(stretch.comments for stretch in activity))]
    facts += [Count("fans", size, name) for name, size in zip(rules.groups, sizes, strict=True)]
    facts.append(Count("in_several_groups", int(((comments[:, :-1] > 0).sum(axis=1) > 1).sum())))
    return Fans(fans, Description(list(rules.groups), [], facts, notes))


def find_people(activity: Sequence[Activity], exclude_authors: list[str], shard: int, shards: int) -> Fans:
    """One share of all authors, by name, with no group."""
    people = pa.array([], pa.string())
    for stretch in activity:
        authors = (
            stretch.authors.filter(hashed_folds(stretch.authors, shards, 0) == shard) if shards > 1 else stretch.authors
        )
        people = pa.chunked_array([people, authors]).unique()
    people = people.filter(is_person(people, exclude_authors)).sort()
    return _without_group(people)


def find_others(activity: Sequence[Activity], fans: Fans, exclude_authors: list[str]) -> Fans:
    """A sample of the people who are no fans, by a hash of their names."""
    people = pa.array([], pa.string())
    for stretch in activity:
        people = pa.chunked_array([people, stretch.authors]).unique()
        people = people.filter(pc.invert(pc.is_in(people, fans.table["author"])))
        people = people.take(np.argsort(shuffle_keys(people, 0, purpose="others"))[:MOST_OTHERS])
    return _without_group(people.filter(is_person(people, exclude_authors)))


def _without_group(people: pa.Array) -> Fans:
    return Fans(pa.table({"author": people, "y": np.full(len(people), -1, np.int32)}), Description([], [], [], []))


def _summed(tables: Sequence[pa.Table]) -> pa.Table:
    total = None
    for start in range(0, len(tables), 16):
        both = pa.concat_tables(
            [*([] if total is None else [total]), *tables[start : start + 16]], promote_options="permissive"
        )
        total = both.group_by(["author", "subreddit"], use_threads=False).aggregate([("comments", "sum")])
        total = total.rename_columns({"comments_sum": "comments"})
    return total


def _check_groups(rules: Rules, found: set[str], activity: Sequence[Activity]) -> list[str]:
    notes = []
    for group, names in rules.groups.items():
        absent = [name for name in names if name not in found]
        if len(absent) == len(names):
            hint = suggest(names[0], activity[-1].subreddits.to_pylist()) if names else "It lists no subreddit."
            raise InputError(f"The group {group!r} matches no subreddit in the comments: {listing(names)}. {hint}")
        notes += absence_note(f"Of the group {group!r}, these have no comment", absent)
    return notes + absence_note("Of also_tracked, these have no comment", set(rules.also_tracked) - found)


def _save(fans: Fans, draft: Draft) -> Description:
    draft.write_table("fans.parquet", fans.table)
    return fans.about


def _load(folder: Folder) -> Fans:
    return Fans(folder.read_table("fans.parquet"), folder.summary(Description))


FANS = Storage(_load, _save)

"""Choosing the people who become examples: the fans of each group, a sample of non-fans, or everyone.

A *fan* has enough comments in the subreddits of one group, and none in any other tracked subreddit. The *tracked*
subreddits are those of all groups and of the option `also_tracked`. Authors are identified by their *key*, a 64-bit
hash of the name. Bots are never chosen.

*Activity* is the number of comments by each author in each subreddit. An *index* holds that of one month, or of a part.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.storage import Storage
from tastemill.errors import InputError, format_list, suggest
from tastemill.features.bots import is_person
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.arrays import Hashes, Ints
from tastemill.learn.examples import NO_LABEL, Count, DatasetMetadata
from tastemill.studies.fans.activity_index import ActivityIndex
from tastemill.studies.fans.default_lists import unmatched_names_notes
from tastemill.studies.fans.options import FanRules

MAX_PENDING_TABLES = 16  # once this many tables of activity are held, their rows are added up
MAX_NON_FANS = 50_000
PEOPLE_FILE = "fans.arrow"
AUTHORS_SCHEMA = pa.schema({"name": pa.string(), "key": pa.uint64()})


@dataclass(frozen=True)
class People:
    """Some authors, with their groups if they are fans."""

    table: pa.Table  # `author`, `key`, and `y`: the number of the group, or NO_LABEL
    metadata: DatasetMetadata  # for fans: the names of the groups, and the counts and notes to report


def _save_people(people: People, draft: Draft) -> DatasetMetadata:
    draft.write_mappable(PEOPLE_FILE, people.table)
    return people.metadata


def _load_people(folder: StoragePath) -> People:
    return People(pa.table(folder.read_mapped(PEOPLE_FILE)), folder.summary(DatasetMetadata))


PEOPLE = Storage(_load_people, _save_people)


def find_fans(tracked_activity: Sequence[pa.Table], indexes: Sequence[ActivityIndex], rules: FanRules) -> People:
    """Return the fans, sorted by key. Raise InputError if there are none, or if a group matches no subreddit.

    `tracked_activity` holds the result of `in_subreddits(rules.tracked)` for each index.
    """
    activity = _concat_activity(tracked_activity)
    notes = _check_subreddit_names(rules, activity, indexes)
    authors, keys, comments = _comments_by_list(activity, rules)
    comments[~np.asarray(is_person(authors, rules.exclude_authors))] = 0

    n_groups = len(rules.groups)
    is_in_list = comments > 0
    main_list = comments.argmax(axis=1)
    is_in_one_group_only = (is_in_list.sum(axis=1) == 1) & (main_list < n_groups)
    has_enough_comments = comments.max(axis=1) >= rules.min_comments
    candidates = pa.table({"author": authors, "key": keys, "y": main_list.astype(np.int32)})
    fans = candidates.filter(is_in_one_group_only & has_enough_comments)
    if not len(fans):
        raise InputError(
            f"Nobody is a fan: no author has {rules.min_comments:,} or more comments in one group and none in another."
            "\nLower min_comments, or choose groups that share fewer people."
        )

    group_sizes = np.bincount(fans["y"].to_numpy(), minlength=n_groups).tolist()
    is_in_several_groups = is_in_list[:, :n_groups].sum(axis=1) > 1
    counts = [Count("comments", sum(index.total_comments for index in indexes))]
    counts += [Count("fans", size, group) for group, size in zip(rules.groups, group_sizes, strict=True)]
    counts.append(Count("in_several_groups", int(is_in_several_groups.sum())))
    return People(fans, DatasetMetadata(classes=list(rules.groups), feature_names=[], counts=counts, notes=notes))


def sample_non_fans(indexes: Sequence[ActivityIndex], fans: People, exclude_authors: list[str]) -> People:
    """Return the non-fans with the lowest keys. Keys are hashes, so that is a random sample."""
    sample = AUTHORS_SCHEMA.empty_table()
    for index in indexes:
        # An index is sorted by key. This many authors fill the sample even if every fan is among them.
        lowest = index.authors.slice(0, MAX_NON_FANS + len(fans.table))
        is_fan = pc.is_in(lowest["key"], fans.table["key"])
        sample = _union(sample, lowest.filter(pc.invert(is_fan)))[:MAX_NON_FANS]
    return _unlabelled_people(sample, exclude_authors)


def find_people(indexes: Sequence[ActivityIndex], exclude_authors: list[str], shard: int, n_shards: int) -> People:
    """Divide all authors into `n_shards` by key, and return one shard, sorted by name and without groups."""
    authors = AUTHORS_SCHEMA.empty_table()
    for index in indexes:
        is_in_shard = index.authors["key"].to_numpy() % np.uint64(n_shards) == shard
        authors = _union(authors, index.authors.filter(is_in_shard))
    return _unlabelled_people(authors.sort_by("name"), exclude_authors)


def _concat_activity(tables: Sequence[pa.Table]) -> pa.Table:
    """Join the activity of several months. An author and a subreddit may still have several rows.

    Such rows are added up from time to time, so that memory follows the number of people and not of months.
    """
    pending: list[pa.Table] = []
    for table in tables:
        if len(pending) == MAX_PENDING_TABLES:
            grouped = pa.concat_tables(pending).group_by(["author", "key", "subreddit"], use_threads=False)
            sums = grouped.aggregate([("comments", "sum")])
            pending = [sums.rename_columns({"comments_sum": "comments"})]
        pending.append(table)
    return pa.concat_tables(pending)


def _comments_by_list(activity: pa.Table, rules: FanRules) -> tuple[pa.ChunkedArray, Hashes, Ints]:
    """Return the authors, their keys, and their comments in each list of subreddits.

    The comments are (authors, groups + 1). The last column is for the list `also_tracked`.
    """
    lists = [*rules.groups.values(), rules.also_tracked]
    list_of_name: dict[str, int] = {}
    for number, names in enumerate(lists):
        list_of_name |= dict.fromkeys(names, number)
    list_of_subreddit = np.array([list_of_name[name] for name in rules.tracked])
    list_of_row = list_of_subreddit[activity["subreddit"].to_numpy()]

    keys, first_rows, author_of_row = np.unique(activity["key"].to_numpy(), return_index=True, return_inverse=True)
    comments = np.zeros((len(keys), len(lists)), np.int64)
    np.add.at(comments, (author_of_row, list_of_row), activity["comments"].to_numpy())
    return activity["author"].take(first_rows), keys, comments


def _check_subreddit_names(rules: FanRules, activity: pa.Table, indexes: Sequence[ActivityIndex]) -> list[str]:
    """Return notes on the tracked subreddits that have no comments. Raise InputError if a whole group has none."""
    tracked = rules.tracked
    rows_per_subreddit = np.bincount(activity["subreddit"].to_numpy())
    found = {tracked[position] for position in np.flatnonzero(rows_per_subreddit)}

    notes = []
    for group, names in rules.groups.items():
        if found.isdisjoint(names):
            hint = "It lists no subreddit."
            if names:
                hint = suggest(names[0], indexes[-1].subreddits["name"].to_pylist())
            raise InputError(f"The group {group!r} matches no subreddit in the comments: {format_list(names)}. {hint}")
        notes += unmatched_names_notes(f"Nobody comments in these subreddits of the group {group!r}", names, found)
    notes += unmatched_names_notes("Nobody comments in these subreddits of also_tracked", rules.also_tracked, found)
    return notes


def _union(authors: pa.Table, more: pa.RecordBatch) -> pa.Table:
    """Return the distinct authors of both tables, sorted by key."""
    both = pa.concat_tables([authors, pa.table(more.select(AUTHORS_SCHEMA.names))])
    _, first_rows = np.unique(both["key"].to_numpy(), return_index=True)
    return both.take(first_rows)


def _unlabelled_people(authors: pa.Table, exclude_authors: list[str]) -> People:
    """Drop the bots and excluded authors, and give the rest no group."""
    people = authors.filter(is_person(authors["name"], exclude_authors))
    y = np.full(len(people), NO_LABEL, np.int32)
    table = pa.table({"author": people["name"], "key": people["key"], "y": y})
    return People(table, DatasetMetadata(classes=[], feature_names=[]))

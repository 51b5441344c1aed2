"""Who is a fan of which group."""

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
from tastemill.learn.examples import Count, DatasetMetadata
from tastemill.studies.fans.activity_index import Activity
from tastemill.studies.fans.options import Rules, absence_note

SUMMED_AT_ONCE = 16
MAX_OTHERS = 50_000


@dataclass(frozen=True)
class Fans:
    table: pa.Table  # author, key and y
    metadata: DatasetMetadata


def tracked_activity(activity: Activity, tracked: list[str]) -> pa.Table:
    return activity.in_subreddits(tracked)


def find_fans(tracked: Sequence[pa.Table], activity: Sequence[Activity], rules: Rules) -> Fans:
    counts, names = _summed(tracked), rules.tracked
    subreddit = counts["subreddit"].to_numpy()
    notes = _check_groups(rules, {names[n] for n in np.flatnonzero(np.bincount(subreddit))}, activity)

    lists = [*rules.groups.values(), rules.also_tracked]
    list_of = {name: number for number, some in enumerate(lists) for name in some}
    keys, first, author = np.unique(counts["key"].to_numpy(), return_index=True, return_inverse=True)
    authors = counts["author"].take(first)
    comments = np.zeros((len(keys), len(lists)), np.int64)
    np.add.at(comments, (author, np.array([list_of[name] for name in names])[subreddit]), counts["comments"].to_numpy())
    comments[~np.asarray(is_person(authors, rules.exclude_authors))] = 0

    group = comments.argmax(axis=1)
    loyal = ((comments > 0).sum(axis=1) == 1) & (group < len(rules.groups))
    fans = pa.table({"author": authors, "key": keys, "y": group.astype(np.int32)})
    fans = fans.filter(loyal & (comments.max(axis=1) >= rules.min_comments))

    if not len(fans):
        raise InputError(
            f"Nobody is a fan: none has {rules.min_comments:,} or more comments in one group and none in another.\n"
            "Lower min_comments, or choose groups that share fewer people."
        )
    sizes = np.bincount(fans["y"].to_numpy(), minlength=len(rules.groups)).tolist()
    facts = [Count("comments", sum(stretch.comments for stretch in activity))]
    facts += [Count("fans", size, name) for name, size in zip(rules.groups, sizes, strict=True)]
    facts.append(Count("in_several_groups", int(((comments[:, :-1] > 0).sum(axis=1) > 1).sum())))
    return Fans(fans, DatasetMetadata(list(rules.groups), [], facts, notes))


def find_people(activity: Sequence[Activity], exclude_authors: list[str], shard: int, shards: int) -> Fans:
    """One share of all authors, by name, with no group."""
    people = _no_people()
    for month in activity:
        people = _with(people, month.authors.filter(month.authors["key"].to_numpy() % np.uint64(shards) == shard))
    return _without_group(people.sort_by("name"), exclude_authors)


def find_others(activity: Sequence[Activity], fans: Fans, exclude_authors: list[str]) -> Fans:
    """A sample of the people who are no fans: those with the lowest keys."""
    people = _no_people()
    for month in activity:
        first = month.authors.slice(0, MAX_OTHERS + len(fans.table))
        people = _with(people, first.filter(pc.invert(pc.is_in(first["key"], fans.table["key"]))))[:MAX_OTHERS]
    return _without_group(people, exclude_authors)


def _no_people() -> pa.Table:
    return pa.schema({"name": pa.string(), "key": pa.uint64()}).empty_table()


def _with(people: pa.Table, more: pa.RecordBatch) -> pa.Table:
    """Each once, in the order of their keys."""
    both = pa.concat_tables([people, pa.table(more.select(people.column_names))])
    return both.take(np.unique(both["key"].to_numpy(), return_index=True)[1])


def _without_group(people: pa.Table, exclude_authors: list[str]) -> Fans:
    people = people.filter(is_person(people["name"], exclude_authors)).rename_columns(["author", "key"])
    return Fans(
        people.append_column("y", pa.array(np.full(len(people), -1, np.int32))), DatasetMetadata([], [], [], [])
    )


def _summed(tables: Sequence[pa.Table]) -> pa.Table:
    """Added up now and then, so that many months take no more memory than their people do."""
    held: list[pa.Table] = []
    for table in tables:
        if len(held) == SUMMED_AT_ONCE:
            sums = pa.concat_tables(held).group_by(["author", "key", "subreddit"], use_threads=False)
            held = [sums.aggregate([("comments", "sum")]).rename_columns({"comments_sum": "comments"})]
        held.append(table)
    return pa.concat_tables(held)


def _check_groups(rules: Rules, found: set[str], activity: Sequence[Activity]) -> list[str]:
    notes = []
    for group, names in rules.groups.items():
        absent = [name for name in names if name not in found]
        if len(absent) == len(names):
            hint = suggest(names[0], activity[-1].subreddits["name"].to_pylist()) if names else "It lists no subreddit."
            raise InputError(f"The group {group!r} matches no subreddit in the comments: {format_list(names)}. {hint}")
        notes += absence_note(f"Of the group {group!r}, these have no comment", absent)
    return notes + absence_note("Of also_tracked, these have no comment", set(rules.also_tracked) - found)


def _save(fans: Fans, draft: Draft) -> DatasetMetadata:
    draft.write_mappable("fans.arrow", fans.table)
    return fans.metadata


def _load(folder: StoragePath) -> Fans:
    return Fans(pa.table(folder.read_mapped("fans.arrow")), folder.summary(DatasetMetadata))


FANS = Storage(_load, _save)

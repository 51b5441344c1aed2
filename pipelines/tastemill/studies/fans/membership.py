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
from tastemill.learn.examples import Count, Description
from tastemill.learn.folds import shuffle_keys
from tastemill.steps.storage import Storage
from tastemill.studies.fans.activity import Activity
from tastemill.studies.fans.options import Rules, is_default

MODERATOR_TEAM = "-modteam"  # the account that Reddit gives each subreddit's moderators
MIXING_SEED = 1 << 40  # no job's seed, or the order of the fans would follow their folds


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
    lower_case = pc.utf8_lower(counts["author"])
    left_out = pc.or_(pc.is_in(lower_case, pa.array(rules.exclude_authors)), pc.ends_with(lower_case, MODERATOR_TEAM))
    counts = counts.filter(pc.invert(left_out))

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
    fans = fans.take(np.argsort(shuffle_keys(fans["author"], MIXING_SEED)))

    sizes = np.bincount(fans["y"].to_numpy(), minlength=len(rules.groups)).tolist()
    facts = [Count("comments", sum(stretch.comments for stretch in activity))]
    facts += [Count("fans", size, name) for name, size in zip(rules.groups, sizes, strict=True)]
    return Fans(fans, Description(list(rules.groups), [], facts, notes))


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
        if absent and not is_default(group, names):
            notes.append(f"Of the group {group!r}, these have no comment: {listing(absent)}.")
    return notes


def _save(fans: Fans, draft: Draft) -> Description:
    draft.write_table("fans.parquet", fans.table)
    return fans.about


def _load(folder: Folder) -> Fans:
    return Fans(folder.read_table("fans.parquet"), folder.summary(Description))


FANS = Storage(_load, _save)

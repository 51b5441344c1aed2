"""The matrix of comments by fan and subreddit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import InputError
from tastemill.learn.examples import Block, Count, Description, Examples
from tastemill.studies.fans.activity import Activity
from tastemill.studies.fans.membership import Fans
from tastemill.studies.fans.options import absence_note

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

BLOCK_FANS = 8192
ACTIVE_SUBREDDITS = 20
PROFILE_PAGE = "u_"
DROPPED = (
    "People in several groups are no fans, nor are bots. Fans without a feature are dropped, and each group is cut to "
    "the size of the smallest to be scored."
)


def fan_activity(activity: Activity, fans: Fans) -> pa.Table:
    fan = pc.index_in(activity.authors, fans.table["author"]).fill_null(-1).to_numpy()
    authors = np.flatnonzero(fan >= 0)
    position, subreddit, comments = activity.of_authors(authors)
    names = pa.DictionaryArray.from_arrays(subreddit, activity.subreddits)
    return pa.table({"fan": fan[authors][position], "subreddit": names, "comments": comments})


def fan_matrix(
    activity: Sequence[pa.Table], fans: Fans, tracked: list[str], excluded: list[str], most: int
) -> Examples:
    """Columns are the subreddits with the most fans, whatever their group. Ties go by name."""
    counts, names = _add_up(activity, len(fans.table))
    users = np.bincount(counts.indices, minlength=len(names)).tolist()
    barred = {*tracked, *excluded}
    ranked = sorted(
        (-users[column], name.lower(), column)
        for column, name in enumerate(names)
        if users[column] and name.lower() not in barred and not name.lower().startswith(PROFILE_PAGE)
    )
    columns = [column for _, _, column in ranked[:most]]
    blocks = _blocks(fans, counts[:, columns])
    if not blocks:
        raise InputError(
            f"None of the {len(fans.table):,} fans comments in another subreddit, so there is nothing to learn from.\n"
            "The study needs whole dumps, not only the groups' own subreddits."
        )
    sizes = np.bincount(np.concatenate([block.y for block in blocks]), minlength=len(fans.about.classes)).tolist()
    facts = [Count("fans_with_features", size, name) for name, size in zip(fans.about.classes, sizes, strict=True)]
    shares = np.array(users)[columns] / len(fans.table)
    for name, statistic in {"top": np.max, "mean": np.mean, "median": np.median}.items():
        facts.append(Count(f"{name}_share_of_fans", round(float(statistic(shares)), 6)))  # type: ignore[operator]
    about = msgspec.structs.replace(
        fans.about,
        feature_names=[names[column] for column in columns],
        counts=[*fans.about.counts, *facts, Count("features", len(columns))],
        notes=fans.about.notes
        + absence_note("Of exclude, these have no fan", set(excluded) - {name.lower() for name in names})
        + [DROPPED],
    )
    return Examples(blocks, about)


def matrix_like(trained: Examples, activity: Sequence[pa.Table], people: Fans) -> Examples:
    """The same columns for other people."""
    features = trained.about.feature_names
    counts, _ = _add_up(activity, len(people.table), first=features)
    blocks = _blocks(people, counts[:, : len(features)])
    left_out = Count("authors_without_features", len(people.table) - sum(map(len, blocks)))
    return Examples(blocks, Description(trained.about.classes, features, [left_out], []))


def _blocks(fans: Fans, counts: csr_matrix) -> list[Block]:
    """Those who have a feature."""
    used = np.diff(counts.indptr)
    tags = {"active": pa.array(used >= ACTIVE_SUBREDDITS)}
    everyone = Block(fans.table["author"].combine_chunks(), counts.sorted_indices(), fans.table["y"].to_numpy(), tags)
    kept = np.flatnonzero(used)
    return [everyone.take(rows) for rows in np.array_split(kept, -(-len(kept) // BLOCK_FANS))] if len(kept) else []


def _add_up(activity: Sequence[pa.Table], fans: int, first: Sequence[str] = ()) -> tuple[csr_matrix, list[str]]:
    """Comments by fan and subreddit. Spellings that differ in case share a column, named by the first in order."""
    from scipy.sparse import csr_matrix

    total = csr_matrix((fans, len(first)), dtype=np.int32)
    column_of = {name.lower(): column for column, name in enumerate(first)}
    column_of_spelling: dict[str, int] = {}
    for table in activity:
        subreddit = table["subreddit"].combine_chunks()
        spellings = subreddit.dictionary.to_pylist()
        columns = [column_of.setdefault(name.lower(), len(column_of)) for name in spellings]
        codes = subreddit.indices.to_numpy()
        column_of_spelling |= {spellings[code]: columns[code] for code in np.flatnonzero(np.bincount(codes)).tolist()}
        total.resize(fans, len(column_of))
        cells = table["fan"].to_numpy(), np.array(columns, np.int32)[codes]
        total += csr_matrix((table["comments"].to_numpy(), cells), shape=total.shape)
    names = list(column_of)
    for spelling in sorted(column_of_spelling, reverse=True):
        names[column_of_spelling[spelling]] = spelling
    return total, names

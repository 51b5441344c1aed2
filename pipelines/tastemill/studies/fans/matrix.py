"""The matrix of comments by fan and subreddit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import InputError
from tastemill.learn.examples import Block, Count, Examples
from tastemill.studies.fans.activity import Activity
from tastemill.studies.fans.membership import Fans

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

BLOCK_FANS = 8192
PROFILE_PAGE = "u_"


def fan_activity(activity: Activity, fans: Fans) -> pa.Table:
    fan = pc.index_in(activity.authors, fans.table["author"]).fill_null(-1).to_numpy()
    authors = np.flatnonzero(fan >= 0)
    position, subreddit, comments = activity.of_authors(authors)
    names = pa.DictionaryArray.from_arrays(subreddit, activity.subreddits)
    return pa.table({"fan": fan[authors][position], "subreddit": names, "comments": comments})


def fan_matrix(activity: Sequence[pa.Table], fans: Fans, never_features: list[str], most: int) -> Examples:
    """Columns are the subreddits with the most fans, whatever their group. Ties go by name."""
    counts, names = _add_up(activity, len(fans.table))
    users = np.bincount(counts.indices, minlength=len(names)).tolist()
    barred = set(never_features)
    ranked = sorted(
        (-users[column], name.lower(), column)
        for column, name in enumerate(names)
        if users[column] and name.lower() not in barred and not name.lower().startswith(PROFILE_PAGE)
    )
    columns = [column for _, _, column in ranked[:most]]
    counts = counts[:, columns].sorted_indices()
    everyone = Block(fans.table["author"].combine_chunks(), counts, fans.table["y"].to_numpy())

    kept = np.flatnonzero(np.diff(counts.indptr))
    if not len(kept):
        raise InputError(
            f"None of the {len(everyone):,} fans comments in another subreddit, so there is nothing to learn from.\n"
            "The study needs whole dumps, not only the groups' own subreddits."
        )
    sizes = np.bincount(everyone.y[kept], minlength=len(fans.about.classes)).tolist()
    facts = [Count("fans_with_features", size, name) for name, size in zip(fans.about.classes, sizes, strict=True)]
    about = msgspec.structs.replace(
        fans.about,
        feature_names=[names[column] for column in columns],
        counts=[*fans.about.counts, *facts, Count("features", len(columns))],
    )
    return Examples([everyone.take(rows) for rows in np.array_split(kept, -(-len(kept) // BLOCK_FANS))], about)


def _add_up(activity: Sequence[pa.Table], fans: int) -> tuple[csr_matrix, list[str]]:
    """Comments by fan and subreddit. Spellings that differ in case share a column, named by the first in order."""
    from scipy.sparse import csr_matrix

    total = csr_matrix((fans, 0), dtype=np.int32)
    column_of: dict[str, int] = {}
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

"""The matrix of comments by fan and subreddit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import InputError
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import Block, Count, DatasetMetadata, Examples
from tastemill.studies.fans.activity_index import Activity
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
    fan, subreddit, comments = activity.of_authors(fans.table["key"].to_numpy())
    names = pa.DictionaryArray.from_arrays(subreddit, activity.subreddits["name"], safe=False)
    return pa.table({"fan": fan, "subreddit": names, "comments": comments})


def fan_matrix(
    activity: Sequence[pa.Table], fans: Fans, tracked: list[str], excluded: list[str], most: int
) -> Examples:
    """Columns are the subreddits with the most fans, whatever their group. Ties go by name."""
    counts, names = _add_up(activity, len(fans.table))
    users, lower_case = np.bincount(counts.indices, minlength=len(names)), pc.utf8_lower(names)
    barred = pc.or_(pc.is_in(lower_case, pa.array([*tracked, *excluded])), pc.starts_with(lower_case, PROFILE_PAGE))
    ranked = pa.table({"users": users, "name": lower_case, "column": np.arange(len(names))})
    ranked = ranked.filter(~np.asarray(barred) & (users > 0))
    ranked = ranked.take(pc.select_k_unstable(ranked, most, [("users", "descending"), ("name", "ascending")]))
    columns = ranked["column"].to_numpy()
    blocks = _blocks(fans, counts[:, columns])
    if not blocks:
        raise InputError(
            f"None of the {len(fans.table):,} fans comments in another subreddit, so there is nothing to learn from.\n"
            "The study needs whole dumps, not only the groups' own subreddits."
        )
    sizes = np.bincount(np.concatenate([block.y for block in blocks]), minlength=len(fans.metadata.classes)).tolist()
    facts = [Count("fans_with_features", size, name) for name, size in zip(fans.metadata.classes, sizes, strict=True)]
    shares = users[columns] / len(fans.table)
    for name, statistic in {"top": np.max, "mean": np.mean, "median": np.median}.items():
        facts.append(Count(f"{name}_share_of_fans", round(float(statistic(shares)), 6)))  # type: ignore[operator]
    about = msgspec.structs.replace(
        fans.metadata,
        feature_names=names.take(columns).to_pylist(),
        counts=[*fans.metadata.counts, *facts, Count("features", len(columns))],
        notes=fans.metadata.notes
        + absence_note(
            "Of exclude, these have no fan",
            set(excluded) - set(lower_case.filter(np.asarray(barred) & (users > 0)).to_pylist()),
        )
        + [DROPPED],
    )
    return Examples(blocks, about)


def matrix_like(trained: DatasetMetadata, activity: Sequence[pa.Table], people: Fans) -> Examples:
    """The same columns for other people."""
    features = trained.feature_names
    counts, _ = _add_up(activity, len(people.table), first=features)
    blocks = _blocks(people, counts[:, : len(features)])
    left_out = Count("authors_without_features", len(people.table) - sum(map(len, blocks)))
    return Examples(blocks, DatasetMetadata(trained.classes, features, [left_out], []))


def _blocks(fans: Fans, counts: csr_matrix) -> list[Block]:
    """Those who have a feature."""
    used = np.diff(counts.indptr)
    tags = {"active": pa.array(used >= ACTIVE_SUBREDDITS)}
    everyone = Block(fans.table["author"].combine_chunks(), counts.sorted_indices(), fans.table["y"].to_numpy(), tags)
    kept = np.flatnonzero(used)
    return [everyone.take(rows) for rows in np.array_split(kept, -(-len(kept) // BLOCK_FANS))] if len(kept) else []


def _add_up(activity: Sequence[pa.Table], fans: int, first: Sequence[str] = ()) -> tuple[csr_matrix, pa.Array]:
    """Comments by fan and subreddit. Spellings that differ in case share a column, named by the first in order."""
    from scipy.sparse import csr_matrix

    total, names = csr_matrix((fans, len(first)), dtype=np.int32), pa.array(first, pa.string())
    for table in activity:
        subreddit = table["subreddit"].combine_chunks()
        codes, spellings = subreddit.indices.to_numpy(), subreddit.dictionary
        used = np.flatnonzero(np.bincount(codes))
        names, columns = _united(names, spellings.take(used))
        column_of = np.zeros(len(spellings), np.int32)
        column_of[used] = columns
        total.resize(fans, len(names))
        total += csr_matrix((table["comments"].to_numpy(), (table["fan"].to_numpy(), column_of[codes])), total.shape)
    return total, names


def _united(names: pa.Array, more: pa.Array) -> tuple[pa.Array, Ints]:
    """`names` keep their places. Returns all the names, and the place of each of `more`."""
    both = pa.concat_arrays([names, more])
    places = pc.utf8_lower(both).dictionary_encode().indices.to_numpy()
    rivals = np.flatnonzero(places[len(names) :] < len(names))
    other = np.full(len(names), -1)
    other[places[len(names) + rivals]] = rivals
    kept = pc.min_element_wise(names, more.take(pa.array(other, mask=other < 0)))
    return pa.concat_arrays([kept, more.filter(places[len(names) :] >= len(names))]), places[len(names) :]

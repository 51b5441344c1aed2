"""The features of the fan study: a sparse matrix of comment counts, by person and subreddit.

The columns are the subreddits in which most fans comment, the most popular first. A person who comments in none of
them gets no row. *Activity* here is a list of tables from `activity_of`, one for each index of a month's comments.
A *fan* is an author who comments in just one of the job's *groups* of subreddits, and that group is the label.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.errors import InputError
from tastemill.learn.arrays import Bools, Floats, Ints
from tastemill.learn.examples import Block, Count, DatasetMetadata, Examples
from tastemill.studies.fans.activity_index import ActivityIndex
from tastemill.studies.fans.default_lists import unmatched_names_notes
from tastemill.studies.fans.membership import People

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_BLOCK_ROWS = 8192
ACTIVE_TAG = "active"  # of an example: whether at least MIN_ACTIVE_SUBREDDITS of its features are not zero
MIN_ACTIVE_SUBREDDITS = 20
PROFILE_PAGE_PREFIX = "u_"  # Reddit stores a user's profile page as a subreddit
LEFT_OUT_NOTE = (
    "Bots and people who comment in several groups do not count as fans. Fans who comment in no feature subreddit are "
    "dropped. For scoring, each group is cut to the size of the smallest."
)


def activity_of(people: People, index: ActivityIndex) -> pa.Table:
    """Look up these people's `comments` in each `subreddit`. The column `person` is a row number in their table."""
    person_rows, subreddit_rows, comments = index.of_authors(people.table["key"].to_numpy())
    subreddits = pa.DictionaryArray.from_arrays(subreddit_rows, index.subreddits["name"], safe=False)
    return pa.table({"person": person_rows, "subreddit": subreddits, "comments": comments})


def fan_matrix(
    activity: Sequence[pa.Table], fans: People, tracked: list[str], excluded: list[str], max_features: int
) -> Examples:
    """Choose the feature subreddits, and return the fans' examples. Raise InputError if no fan has a feature.

    The choice ignores the fans' groups. It never takes a profile page, an `excluded` subreddit, or a `tracked` one,
    which would give away the label. Both lists are in lower case.
    """
    n_fans = len(fans.table)
    comments, names = _sum_activity(activity, n_fans)
    lower_case = pc.utf8_lower(names)
    fans_per_subreddit = np.bincount(comments.indices, minlength=len(names))
    has_fans = fans_per_subreddit > 0
    is_listed = pc.is_in(lower_case, pa.array([*tracked, *excluded]))
    is_ineligible = np.asarray(pc.or_(is_listed, pc.starts_with(lower_case, PROFILE_PAGE_PREFIX)))
    columns = _most_popular(fans_per_subreddit, lower_case, has_fans & ~is_ineligible, max_features)

    blocks = _to_blocks(fans, comments[:, columns])
    if not blocks:
        raise InputError(
            f"None of the {n_fans:,} fans comments in another subreddit, so there is nothing to learn from.\n"
            "The study needs whole dumps, not only the groups' own subreddits."
        )

    groups = fans.metadata.classes
    counts = [
        *fans.metadata.counts,
        *_group_size_counts(blocks, groups),
        *_popularity_counts(fans_per_subreddit[columns] / n_fans),
        Count("features", len(columns)),
    ]
    ineligible_names = lower_case.filter(has_fans & is_ineligible).to_pylist()
    notes = [
        *fans.metadata.notes,
        *unmatched_names_notes("No fan comments in these excluded subreddits", excluded, found=ineligible_names),
        LEFT_OUT_NOTE,
    ]
    return Examples(blocks, DatasetMetadata(groups, names.take(columns).to_pylist(), counts, notes))


def unlabelled_matrix(activity: Sequence[pa.Table], people: People, fan_metadata: DatasetMetadata) -> Examples:
    """Return the examples of any people, with the columns that `fan_matrix` chose for the fans."""
    features = fan_metadata.feature_names
    comments, _ = _sum_activity(activity, len(people.table), first_columns=features)
    blocks = _to_blocks(people, comments[:, : len(features)])
    n_examples = sum(len(block) for block in blocks)
    left_out = Count("authors_without_features", len(people.table) - n_examples)
    return Examples(blocks, DatasetMetadata(fan_metadata.classes, features, counts=[left_out]))


def _sum_activity(
    activity: Sequence[pa.Table], n_people: int, first_columns: Sequence[str] = ()
) -> tuple[csr_matrix, pa.Array]:
    """Return the total comments, (people, subreddits), and the subreddits' names, which start with `first_columns`."""
    from scipy.sparse import csr_matrix

    total = csr_matrix((n_people, len(first_columns)), dtype=np.int32)
    names = pa.array(first_columns, pa.string())
    for table in activity:
        subreddits = table["subreddit"].combine_chunks()
        codes = subreddits.indices.to_numpy()
        # The dictionary names all the month's subreddits. Only those of these people get a column.
        used_codes = np.flatnonzero(np.bincount(codes))
        names, used_columns = _merge_names(names, subreddits.dictionary.take(used_codes))
        column_of_code = np.zeros(len(subreddits.dictionary), np.int32)
        column_of_code[used_codes] = used_columns

        total.resize(n_people, len(names))
        cells = (table["person"].to_numpy(), column_of_code[codes])
        total += csr_matrix((table["comments"].to_numpy(), cells), total.shape)
    return total, names


def _merge_names(names: pa.Array, incoming: pa.Array) -> tuple[pa.Array, Ints]:
    """Append the incoming names that are new. Return all the names, and the position of each incoming one among them.

    Spellings that differ only in case share a position, which takes the spelling that sorts first.
    Neither array may hold two such spellings itself.
    """
    # Codes are given in the order of first appearance, so `names` keep their positions.
    codes = pc.utf8_lower(pa.concat_arrays([names, incoming])).dictionary_encode().indices.to_numpy()
    positions = codes[len(names) :]
    is_known = positions < len(names)

    incoming_row_of_name = np.full(len(names), -1)
    incoming_row_of_name[positions[is_known]] = np.flatnonzero(is_known)
    incoming_spellings = incoming.take(pa.array(incoming_row_of_name, mask=incoming_row_of_name < 0))
    first_spellings = pc.min_element_wise(names, incoming_spellings)  # skips nulls
    return pa.concat_arrays([first_spellings, incoming.filter(~is_known)]), positions


def _most_popular(fans_per_subreddit: Ints, names: pa.Array, is_eligible: Bools, limit: int) -> Ints:
    """Return the positions of the eligible subreddits that have the most fans. Ties go by name."""
    subreddits = pa.table({"fans": fans_per_subreddit, "name": names, "position": np.arange(len(names))})
    eligible = subreddits.filter(is_eligible)
    top_rows = pc.select_k_unstable(eligible, limit, [("fans", "descending"), ("name", "ascending")])
    return np.asarray(eligible["position"].take(top_rows).to_numpy())


def _to_blocks(people: People, comments: csr_matrix) -> list[Block]:
    """Divide the people who have a feature into blocks of about equal size. Each row's columns are sorted."""
    subreddits_per_person = np.diff(comments.indptr)
    rows_with_features = np.flatnonzero(subreddits_per_person)
    if not len(rows_with_features):
        return []
    everyone = Block(
        ids=people.table["author"].combine_chunks(),
        X=comments.sorted_indices(),
        y=people.table["y"].to_numpy(),
        tags={ACTIVE_TAG: pa.array(subreddits_per_person >= MIN_ACTIVE_SUBREDDITS)},
    )
    n_blocks = math.ceil(len(rows_with_features) / MAX_BLOCK_ROWS)
    return [everyone.take(rows) for rows in np.array_split(rows_with_features, n_blocks)]


def _group_size_counts(blocks: list[Block], groups: list[str]) -> list[Count]:
    y = np.concatenate([block.y for block in blocks])
    sizes = np.bincount(y, minlength=len(groups)).tolist()
    return [Count("fans_with_features", size, group) for group, size in zip(groups, sizes, strict=True)]


def _popularity_counts(fan_fractions: Floats) -> list[Count]:
    """Summarise the fraction of fans who comment in each feature subreddit."""
    statistics = {"top": np.max(fan_fractions), "mean": np.mean(fan_fractions), "median": np.median(fan_fractions)}
    return [Count(f"{name}_share_of_fans", round(float(value), 6)) for name, value in statistics.items()]

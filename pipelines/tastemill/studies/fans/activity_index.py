"""A month's activity, laid out so that new groups cost only the pairs that they touch.

Its files are Arrow's own, uncompressed, and on a disk they are mapped and not read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.storage import Storage
from tastemill.engine.task import report_progress
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.arrays import Ints, concat_ranges
from tastemill.learn.sampling import stable_hash

MAX_ROWS = 64_000_000  # of comments, in one


def author_keys(authors: pa.Array) -> Any:
    """Their order mixes people, and is the same in every month."""
    return stable_hash(authors, 0, purpose="mixing")


def index_activity(draft: Draft, counted: Sequence[StoragePath]) -> int:
    """Add up the counts of some stretches. Spellings of a subreddit that differ in case become the first in order."""
    from scipy.sparse import csr_matrix

    authors = [folder.read_table("authors.parquet") for folder in counted]
    author = pa.chunked_array([chunk for table in authors for chunk in table["author"].chunks], pa.string())
    author = author.dictionary_encode().combine_chunks()
    keys = author_keys(author.dictionary)
    order = np.argsort(keys)
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))

    spelled = [folder.read_table("subreddits.parquet")["subreddit"].combine_chunks() for folder in counted]
    spellings = pa.concat_arrays(spelled).unique().sort()
    lower_case = pc.utf8_lower(spellings).dictionary_encode()
    total = csr_matrix((len(order), len(lower_case.dictionary)), dtype=np.int32)
    rows = np.split(place[author.indices.to_numpy()], np.cumsum(list(map(len, authors)))[:-1])
    for folder, own, table, names in zip(counted, rows, authors, spelled, strict=True):
        report_progress()
        pairs = folder.read_table("pairs.parquet")
        columns = lower_case.indices.take(pc.index_in(names, spellings)).to_numpy()[pairs["subreddit"].to_numpy()]
        cells = np.repeat(own, table["pairs"].to_numpy()), columns
        total += csr_matrix((pairs["comments"].to_numpy(), cells), shape=total.shape)

    by_subreddit = csr_matrix((np.arange(total.nnz, dtype=np.int32), total.indices, total.indptr), total.shape).tocsc()
    first_spelling = np.unique(lower_case.indices.to_numpy(), return_index=True)[1]
    tables = {
        "authors": {"name": author.dictionary.take(order), "key": keys[order], **_extents(total)},
        "subreddits": {"name": spellings.take(first_spelling), "key": lower_case.dictionary, **_extents(by_subreddit)},
        "pairs": {
            "subreddit": _narrow(total.indices),
            "comments": _narrow(total.data),
            "by_subreddit": by_subreddit.data,
        },
    }
    for name, columns in tables.items():
        draft.write_mappable(f"{name}.arrow", pa.table(columns))
    return sum(folder.summary(int) for folder in counted)


@dataclass(frozen=True)
class Activity:
    """Authors stand in the order of their keys, and the pairs of author and subreddit in the order of the authors."""

    folder: StoragePath

    @cached_property
    def comments(self) -> int:
        return self.folder.summary(int)

    @cached_property
    def authors(self) -> pa.RecordBatch:
        return self.folder.read_mapped("authors.arrow")

    @cached_property
    def subreddits(self) -> pa.RecordBatch:
        """The key of one is its name in lower case."""
        return self.folder.read_mapped("subreddits.arrow")

    def in_subreddits(self, lower_case_names: list[str]) -> pa.Table:
        """The `author`, their `key` and `comments`, and the place of the `subreddit` among the names."""
        named = pc.index_in(self.subreddits["key"], pa.array(lower_case_names, pa.string()))
        wanted = self.subreddits.filter(named.is_valid())
        sizes = wanted["pairs"].to_numpy()
        pairs = self._pairs["by_subreddit"].to_numpy()[concat_ranges(wanted["start"].to_numpy(), sizes)]
        authors = self.authors["start"].to_numpy().searchsorted(pairs, "right") - 1
        return pa.table(
            {
                "author": self.authors["name"].take(authors),
                "key": self.authors["key"].take(authors),
                "subreddit": np.repeat(named.drop_null().to_numpy(), sizes),
                "comments": self._pairs["comments"].to_numpy()[pairs].astype(np.int64),
            }
        )

    def of_authors(self, keys: Any) -> tuple[Ints, Ints, Ints]:
        """The position in `keys`, subreddit and comments of each pair of theirs."""
        known = self.authors["key"].to_numpy()
        places = known.searchsorted(keys)
        found = np.flatnonzero(places < len(known))
        found = found[known[places[found]] == keys[found]]
        starts, sizes = (self.authors[name].to_numpy()[places[found]] for name in ("start", "pairs"))
        pairs = concat_ranges(starts, sizes)
        subreddit, comments = (
            self._pairs[name].to_numpy()[pairs].astype(np.int32) for name in ("subreddit", "comments")
        )
        return np.repeat(found.astype(np.int32), sizes), subreddit, comments

    @cached_property
    def _pairs(self) -> pa.RecordBatch:
        return self.folder.read_mapped("pairs.arrow")


def _extents(matrix: Any) -> dict[str, Ints]:
    return {"start": matrix.indptr[:-1], "pairs": np.diff(matrix.indptr)}


def _narrow(numbers: Ints) -> Ints:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


ACTIVITY = Storage(Activity)

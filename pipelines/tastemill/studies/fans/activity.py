"""Activity: comments counted by author and subreddit, once for each stretch of a source's month."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.lake.folder import Folder
from tastemill.lake.overlap import Stretch
from tastemill.lake.publish import Draft
from tastemill.learn.examples import Ints, ranges
from tastemill.steps.storage import Storage

STRETCH_ROWS = 8_000_000


def count_activity(draft: Draft, stretch: Stretch) -> int:
    """Store the counts as a CSR matrix of authors by subreddits, and return the number of comments."""
    counted = not stretch.month  # a table of activity, where a row stands for several comments
    rows = pa.concat_tables(
        stretch.read(["author", "subreddit", *["comments"] * counted], read_dictionary=["subreddit"])
    )
    weights = rows["comments"].to_numpy() if counted else None
    author = rows["author"].dictionary_encode().combine_chunks()
    subreddit = rows["subreddit"].combine_chunks()
    del rows

    pair = author.indices.to_numpy().astype(np.int64) << 32 | subreddit.indices.to_numpy()
    if weights is None:
        pair, counts = np.unique(pair, return_counts=True)
    else:
        pair, place = np.unique(pair[weights > 0], return_inverse=True)
        counts = np.bincount(place, weights[weights > 0]).astype(np.int64)
    per_author = np.bincount(pair >> 32, minlength=len(author.dictionary))

    tables = {
        "authors": {"author": author.dictionary, "pairs": per_author.astype(np.int32)},
        "subreddits": {"subreddit": subreddit.dictionary},
        "pairs": {"subreddit": pair.astype(np.int32), "comments": counts.astype(np.int32)},
    }
    for name, columns in tables.items():
        draft.write_table(f"{name}.parquet", pa.table(columns), use_dictionary=name == "pairs", write_statistics=False)
    return int(counts.sum())


@dataclass(frozen=True)
class Activity:
    """Reads each of its files when it is first needed."""

    folder: Folder

    @cached_property
    def comments(self) -> int:
        return self.folder.summary(int)

    @cached_property
    def subreddits(self) -> pa.StringArray:
        return self.folder.read_table("subreddits.parquet")["subreddit"].combine_chunks()

    @cached_property
    def authors(self) -> pa.StringArray:
        return self.folder.read_table("authors.parquet", ["author"])["author"].combine_chunks()

    def in_subreddits(self, lower_case_names: list[str]) -> tuple[Ints, Ints, Ints]:
        """Author, subreddit and comments of each pair in these subreddits."""
        wanted = pc.is_in(pc.utf8_lower(self.subreddits), pa.array(lower_case_names, pa.string()))
        subreddit, comments, starts = self._pairs
        pairs = np.flatnonzero(wanted.to_numpy(zero_copy_only=False)[subreddit])
        return starts.searchsorted(pairs, "right") - 1, subreddit[pairs], comments[pairs]

    def of_authors(self, authors: Ints) -> tuple[Ints, Ints, Ints]:
        """The position in `authors`, subreddit and comments of each pair of theirs."""
        subreddit, comments, starts = self._pairs
        sizes = starts[authors + 1] - starts[authors]
        pairs = ranges(starts[authors], sizes)
        return np.repeat(np.arange(len(authors)), sizes), subreddit[pairs], comments[pairs]

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, Ints]:
        pairs = self.folder.read_table("pairs.parquet")
        sizes = self.folder.read_table("authors.parquet", ["pairs"])["pairs"].to_numpy()
        return pairs["subreddit"].to_numpy(), pairs["comments"].to_numpy(), np.concatenate([[0], sizes.cumsum()])


ACTIVITY = Storage(Activity)

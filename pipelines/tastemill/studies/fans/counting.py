"""Comments counted by author and subreddit, once for each stretch of a source's month."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tastemill.lake.publish import Draft
from tastemill.lake.scans import ScanTask

STRETCH_ROWS = 8_000_000


def count_activity(draft: Draft, stretch: ScanTask) -> int:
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

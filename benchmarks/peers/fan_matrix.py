"""Comments by fan and subreddit, for two groups, straight from the comments."""

import duckdb
import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

FEATURES = 2000


def with_duckdb(comments, groups):
    """`comments` is SQL for a table. It reads that twice. Returns the matrix and the labels."""
    first, second = (tuple(names) for names in groups.values())
    return _matrix(
        **duckdb.sql(f"""
            WITH fans AS (
                SELECT author, bool_or(lower(subreddit) IN {second}) AS y FROM {comments}
                WHERE lower(subreddit) IN {first + second} AND author != '[deleted]'
                GROUP BY author HAVING count(DISTINCT lower(subreddit) IN {second}) = 1
            ), pairs AS MATERIALIZED (
                SELECT author, y, subreddit, count(*) AS n FROM {comments} JOIN fans USING (author) GROUP BY ALL
            ), kept AS (
                SELECT subreddit, row_number() OVER (ORDER BY count(*) DESC, lower(subreddit)) - 1 AS place
                FROM pairs WHERE lower(subreddit) NOT IN {first + second} GROUP BY subreddit
            )
            SELECT dense_rank() OVER (ORDER BY author) - 1 AS fan, place, n, y
            FROM pairs JOIN kept USING (subreddit) WHERE place < {FEATURES}
        """).fetchnumpy()
    )


def with_polars(files, groups):
    first, second = groups.values()
    comments = pl.scan_parquet(files, hive_partitioning=False).select("author", "subreddit")
    name = pl.col("subreddit").str.to_lowercase()
    fans = (
        comments.filter(name.is_in(first + second), pl.col("author") != "[deleted]")
        .group_by("author")
        .agg(y=name.is_in(second).any(), groups=name.is_in(second).n_unique())
        .filter(groups=1)
        .collect(engine="streaming")
    )
    pairs = (
        comments.join(fans.lazy(), "author").group_by("author", "y", "subreddit").len("n").collect(engine="streaming")
    )
    pairs = pairs.filter(~name.is_in(first + second))
    kept = pairs.group_by("subreddit").len().sort("len", name, descending=[True, False]).head(FEATURES)
    cells = pairs.join(kept.with_row_index("place"), "subreddit").with_columns(fan=pl.col("author").rank("dense") - 1)
    return _matrix(**{column: cells[column].to_numpy() for column in ("fan", "place", "n", "y")})[0]


def _matrix(fan, place, n, y):
    labels = np.zeros(fan.max() + 1, int)
    labels[fan] = y
    return csr_matrix((n, (fan, place))), labels

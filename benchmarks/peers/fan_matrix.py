"""Build the fan study's matrix straight from the comments, with DuckDB or with Polars.

`groups` names the subreddits of each of two groups, in lower case. A fan is an author who comments in the subreddits of
exactly one group, and has the label 0 or 1 of that group. The matrix counts comments, with a row for each fan and a
column for each of the other subreddits with the most fans.
"""

import duckdb
import numpy as np
import polars as pl
from scipy.sparse import csr_matrix

MAX_FEATURES = 2000


def with_duckdb(comments: str, groups: dict[str, list[str]]) -> tuple[csr_matrix, np.ndarray]:
    """Return the matrix and the labels. `comments` is SQL for a table, which is read twice."""
    first, second = (tuple(subreddits) for subreddits in groups.values())  # Python prints a tuple as SQL writes a list
    cells = duckdb.sql(f"""
        WITH fans AS (
            SELECT author, bool_or(lower(subreddit) IN {second}) AS label
            FROM {comments}
            WHERE lower(subreddit) IN {first + second} AND author != '[deleted]'
            GROUP BY author
            HAVING count(DISTINCT lower(subreddit) IN {second}) = 1
        ), counts AS MATERIALIZED (
            SELECT author, label, subreddit, count(*) AS n_comments
            FROM {comments} JOIN fans USING (author)
            GROUP BY ALL
        ), features AS (
            SELECT subreddit, row_number() OVER (ORDER BY count(*) DESC, lower(subreddit)) - 1 AS feature
            FROM counts
            WHERE lower(subreddit) NOT IN {first + second}
            GROUP BY subreddit
        )
        SELECT dense_rank() OVER (ORDER BY author) - 1 AS fan, feature, n_comments, label
        FROM counts JOIN features USING (subreddit)
        WHERE feature < {MAX_FEATURES}
    """)
    return _matrix_and_labels(**cells.fetchnumpy())


def with_polars(files: list[str], groups: dict[str, list[str]]) -> tuple[csr_matrix, np.ndarray]:
    """Return the matrix and the labels. The Parquet files of comments are read twice."""
    first, second = groups.values()
    comments = pl.scan_parquet(files, hive_partitioning=False).select("author", "subreddit")
    lower_name = pl.col("subreddit").str.to_lowercase()
    in_any_group = lower_name.is_in(first + second)
    in_second_group = lower_name.is_in(second)

    fans = (
        comments.filter(in_any_group, pl.col("author") != "[deleted]")
        .group_by("author")
        .agg(label=in_second_group.any(), n_groups=in_second_group.n_unique())
        .filter(n_groups=1)
        .collect(engine="streaming")
    )
    counts = (
        comments.join(fans.lazy(), "author")
        .group_by("author", "label", "subreddit")
        .len("n_comments")
        .collect(engine="streaming")
        .filter(~in_any_group)
    )
    features = (
        counts.group_by("subreddit")
        .len("n_fans")
        .sort("n_fans", lower_name, descending=[True, False])
        .head(MAX_FEATURES)
        .with_row_index("feature")
    )
    cells = counts.join(features, "subreddit").with_columns(fan=pl.col("author").rank("dense") - 1)
    return _matrix_and_labels(**{name: cells[name].to_numpy() for name in ("fan", "feature", "n_comments", "label")})


def _matrix_and_labels(
    fan: np.ndarray, feature: np.ndarray, n_comments: np.ndarray, label: np.ndarray
) -> tuple[csr_matrix, np.ndarray]:
    """Assemble the result from arrays with an entry for each nonzero cell."""
    labels = np.zeros(fan.max() + 1, int)
    labels[fan] = label
    return csr_matrix((n_comments, (fan, feature))), labels

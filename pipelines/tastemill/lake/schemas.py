"""The columns of the tables that users read."""

from __future__ import annotations

import pyarrow as pa

TIME = pa.timestamp("ms", "UTC")
RESERVED_COLUMNS = ("source", "month", "run")

COMMENTS = pa.schema(
    {
        "id": pa.string(),
        "author": pa.string(),
        "subreddit": pa.string(),
        "created_utc": TIME,
        "score": pa.int32(),
        "parent_id": pa.string(),
        "link_id": pa.string(),
        "body": pa.string(),
    }
)

# The other fields of the dumps. Lists and objects are kept as JSON text.
OTHER_COMMENT_FIELDS = pa.schema(
    (name, kind)
    for kind, names in {
        pa.int32(): "controversiality downs gilded total_awards_received ups",
        pa.int64(): "edited",
        TIME: "author_created_utc retrieved_on retrieved_utc updated_on",
        pa.bool_(): """archived author_cakeday author_patreon_flair author_premium can_gild collapsed is_submitter
            locked no_follow quarantined score_hidden send_replies stickied""",
        pa.string(): """all_awardings author_flair_css_class author_flair_richtext author_flair_text
            author_flair_type author_fullname collapsed_reason distinguished gildings name permalink removal_reason
            subreddit_id subreddit_name_prefixed subreddit_type""",
    }.items()
    for name in names.split()
)

REJECTS = pa.schema({"file": pa.string(), "line": pa.int64(), "reason": pa.string(), "record": pa.binary()})

METRICS = pa.schema(
    {
        "job": pa.string(),
        "study": pa.string(),
        "model": pa.string(),
        "params": pa.string(),
        "subset": pa.string(),
        "fold": pa.int32(),
        "metric": pa.string(),
        "value": pa.float64(),
    }
)

TABLES = {"comments": COMMENTS, "rejects": REJECTS, "metrics": METRICS}

"""Posts: texts, with or without the community that each came from."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.ingest.fields import Fields
from tastemill.ingest.in_order import store_in_order
from tastemill.ingest.source import Kind
from tastemill.lake.schemas import POSTS, SAMPLE_AUTHOR, UNREAD

ALIASES = {"body": ["selftext", "post", "content"], "subreddit": ["label", "class", "city"], "id": ["post_id"]}
FIELDS = Fields("posts", POSTS.remove(POSTS.names.index(UNREAD)), (), expected=("body",), aliases=ALIASES)


def _is_sample(rows: pa.Table) -> bool:
    return bool(pc.any(pc.starts_with(rows["author"], SAMPLE_AUTHOR)).as_py())


KIND = Kind("posts", lambda _: FIELDS, store_in_order, _is_sample, splits=False)

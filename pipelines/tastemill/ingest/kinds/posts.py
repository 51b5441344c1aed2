"""Posts: texts, with or without the community that each came from."""

from __future__ import annotations

from tastemill.ingest.fields import Fields
from tastemill.ingest.kinds.comments import has_sample_author
from tastemill.ingest.kinds.in_order import store_in_order
from tastemill.ingest.source import Kind
from tastemill.lake.schemas import POSTS, REJECT_REASON

ALIASES = {"body": ["selftext", "post", "content"], "subreddit": ["label", "class", "city"], "id": ["post_id"]}
FIELDS = Fields("posts", POSTS.remove(POSTS.names.index(REJECT_REASON)), (), expected=("body",), aliases=ALIASES)


KIND = Kind("posts", lambda _: FIELDS, store_in_order, has_sample_author, splits=False)

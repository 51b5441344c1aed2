"""The kinds of input. A kind is a sort of data, such as comments or songs, with its own columns and rules.

To add one, write a file that defines a `Kind` (see `kind.py`), and list it here.
"""

from __future__ import annotations

from tastemill.ingest.kinds import activity, comments, lyrics, posts, sessions, songs, tracks
from tastemill.ingest.kinds.kind import Kind

# By name, in the order in which messages list them.
KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in [
        comments.KIND,
        activity.KIND,
        sessions.KIND,
        tracks.KIND,
        songs.KIND,
        lyrics.KIND,
        posts.KIND,
    ]
}

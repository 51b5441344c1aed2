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

SESSIONS = pa.schema(
    {
        "session_id": pa.string(),
        "session_position": pa.int8(),
        "session_length": pa.int8(),
        "track_id_clean": pa.string(),
        **dict.fromkeys(["skip_1", "skip_2", "skip_3", "not_skipped", "context_switch"], pa.bool_()),
        **dict.fromkeys(["no_pause_before_play", "short_pause_before_play", "long_pause_before_play"], pa.bool_()),
        "hist_user_behavior_n_seekfwd": pa.int16(),
        "hist_user_behavior_n_seekback": pa.int16(),
        "hist_user_behavior_is_shuffle": pa.bool_(),
        "hour_of_day": pa.int8(),
        "date": pa.date32(),
        "premium": pa.bool_(),
        "context_type": pa.string(),
        "hist_user_behavior_reason_start": pa.string(),
        "hist_user_behavior_reason_end": pa.string(),
    }
)

VISIBLE_COLUMNS = SESSIONS.names[:4]  # all that the second half of a session shows
MAX_SESSION_LENGTH = 20

_TRACK_TYPES = {"track_id": pa.string(), "release_year": pa.int16(), "mode": pa.string()}
_TRACK_TYPES |= {"key": pa.int8(), "time_signature": pa.int8()}
TRACKS = pa.schema(
    (name, _TRACK_TYPES.get(name, pa.float32()))
    for name in """track_id duration release_year us_popularity_estimate acousticness beat_strength bounciness
        danceability dyn_range_mean energy flatness instrumentalness key liveness loudness mechanism mode organism
        speechiness tempo time_signature valence""".split()
    + [f"acoustic_vector_{n}" for n in range(8)]
)

ACTIVITY = pa.schema({"author": pa.string(), "subreddit": pa.string(), "comments": pa.int32()})

REJECT_REASON = "unread"  # in tables that keep a row for each of a file's: why that row is in `rejects`
UNIT_FEATURES = ["acousticness", "danceability", "energy", "instrumentalness", "liveness", "speechiness", "valence"]
AUDIO = [*UNIT_FEATURES, "loudness", "tempo"]
SONGS = pa.schema(
    {
        **dict.fromkeys(["artist", "title"], pa.string()),
        **dict.fromkeys([*AUDIO, "duration_ms", "popularity"], pa.float32()),
        **dict.fromkeys(["key", "mode", "time_signature"], pa.int8()),
        **dict.fromkeys(["genre", "lyrics", REJECT_REASON], pa.string()),
    }
)
LYRICS = pa.schema(dict.fromkeys(["artist", "title", "lyrics", REJECT_REASON], pa.string()))
POSTS = pa.schema(dict.fromkeys(["id", "body", "subreddit", "author", "link_id", REJECT_REASON], pa.string()))

# What marks a name or an id as generated. No Reddit name has a dot, and no UUID has version 0.
SAMPLE_AUTHOR = "sample."
SAMPLE_ID = "-0000-0000-"

KNOWN_COMMENT_FIELDS = pa.unify_schemas([COMMENTS, OTHER_COMMENT_FIELDS])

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

TABLES = {
    "comments": COMMENTS,
    "activity": ACTIVITY,
    "sessions": SESSIONS,
    "tracks": TRACKS,
    "songs": SONGS,
    "lyrics": LYRICS,
    "posts": POSTS,
    "rejects": REJECTS,
    "metrics": METRICS,
    "sweeps": METRICS,
}
RUN_TABLES = ("metrics", "sweeps", "rejects")  # those that hold no sources
# Any other table has only `source`.
PARTITIONS = {"comments": ["source", "month"], "metrics": ["run"], "sweeps": ["run"]}


def comment_schema(names: list[str]) -> pa.Schema:
    known = KNOWN_COMMENT_FIELDS
    return pa.schema(known.field(name) if name in known.names else (name, pa.string()) for name in names)

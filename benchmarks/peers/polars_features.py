"""Compute the features of the published solution to Spotify's skip challenge, with Polars.

There is a row for each play in the second half of a session. It has the track's audio features, a summary of the
session's first half, and how far the track is from those that were skipped in the first half and from those that were
played.
"""

import polars as pl

from tastemill.studies.skips.sessions import CATEGORIES, MEASURES
from tastemill.studies.skips.tracks import AUDIO

SKIP_2_BY_OUTCOME = {"skipped": 1, "played": 0}


def prepare_tracks(tracks: pl.DataFrame) -> pl.DataFrame:
    """Convert all audio features to float32."""
    return tracks.with_columns(pl.col("mode") == "major").with_columns(pl.col(AUDIO).cast(pl.Float32))


def features(plays: pl.LazyFrame, tracks: pl.DataFrame) -> pl.DataFrame:
    """Return the features, with `session_id`. The tracks come from `prepare_tracks`."""
    plays = _as_numbers(plays)
    plays = plays.join(tracks.lazy(), left_on="track_id_clean", right_on="track_id", how="left", maintain_order="left")
    in_second_half = pl.col("session_position") > pl.col("session_length") // 2
    first_half = plays.filter(~in_second_half)

    rows = plays.filter(in_second_half).select("session_id", "session_length", *AUDIO)
    rows = _join_by_session(rows, _summarise(first_half))

    distances = {}
    for outcome, skip_2 in SKIP_2_BY_OUTCOME.items():
        with_outcome = first_half.filter(pl.col("skip_2") == skip_2)
        moments = with_outcome.group_by("session_id").agg(
            pl.col(AUDIO).mean().name.prefix(f"temporary_mean_{outcome}_"),
            pl.col(AUDIO).std(ddof=0).name.prefix(f"temporary_std_{outcome}_"),
        )
        rows = _join_by_session(rows, moments)
        for name in AUDIO:
            difference = pl.col(name) - pl.col(f"temporary_mean_{outcome}_{name}")
            distances[f"from_{outcome}_{name}"] = difference
            distances[f"z_{outcome}_{name}"] = difference / pl.col(f"temporary_std_{outcome}_{name}")

    contrasts = {}
    for kind in ("from", "z"):
        for name in AUDIO:
            contrasts[f"{kind}_contrast_{name}"] = pl.col(f"{kind}_skipped_{name}") - pl.col(f"{kind}_played_{name}")

    rows = rows.with_columns(**distances).with_columns(**contrasts)
    return rows.select(pl.exclude("^temporary_.*$")).collect()


def _as_numbers(plays: pl.LazyFrame) -> pl.LazyFrame:
    """Replace categories by their codes, the date by its weekday from 0, and flags and counts by floats."""
    codes = [pl.col(name).cast(pl.Enum(values)).to_physical() for name, values in CATEGORIES.items()]
    weekday = pl.col("date").dt.weekday() - 1
    return plays.with_columns(*codes, weekday, pl.col(MEASURES).cast(pl.Float32))


def _summarise(first_half: pl.LazyFrame) -> pl.LazyFrame:
    numeric = pl.col([*MEASURES, *AUDIO])
    return first_half.group_by("session_id").agg(
        pl.col([*MEASURES, "date", *CATEGORIES, *AUDIO]).last().name.prefix("last_"),
        numeric.mean().name.prefix("mean_"),
        numeric.min().name.prefix("min_"),
        numeric.max().name.prefix("max_"),
    )


def _join_by_session(rows: pl.LazyFrame, per_session: pl.LazyFrame) -> pl.LazyFrame:
    return rows.join(per_session, on="session_id", how="left", maintain_order="left")

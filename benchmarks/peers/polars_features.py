"""The published session features in Polars."""

import polars as pl

from tastemill.studies.skips.sessions import CATEGORIES, MEASURES
from tastemill.studies.skips.tracks import AUDIO


def prepare_tracks(tracks: pl.DataFrame) -> pl.DataFrame:
    return tracks.with_columns(pl.col("mode") == "major").with_columns(pl.col(AUDIO).cast(pl.Float32))


def features(plays: pl.LazyFrame, tracks: pl.DataFrame) -> pl.DataFrame:
    codes = [pl.col(name).cast(pl.Enum(values)).to_physical() for name, values in CATEGORIES.items()]
    plays = plays.with_columns(*codes, pl.col("date").dt.weekday() - 1, pl.col(MEASURES).cast(pl.Float32))
    plays = plays.join(tracks.lazy(), left_on="track_id_clean", right_on="track_id", how="left", maintain_order="left")
    later = pl.col("session_position") > pl.col("session_length") // 2
    first, measured = plays.filter(~later), pl.col([*MEASURES, *AUDIO])
    summary = first.group_by("session_id").agg(
        pl.col([*MEASURES, "date", *CATEGORIES, *AUDIO]).last().name.prefix("last_"),
        measured.mean().name.prefix("mean_"),
        measured.min().name.prefix("min_"),
        measured.max().name.prefix("max_"),
    )
    rows = plays.filter(later).select("session_id", "session_length", *AUDIO)
    rows = rows.join(summary, on="session_id", how="left", maintain_order="left")
    compared = {}
    for group, skipped in (("skipped", 1), ("played", 0)):
        moments = (
            first.filter(pl.col("skip_2") == skipped)
            .group_by("session_id")
            .agg(pl.col(AUDIO).mean().name.prefix(f"m{skipped}_"), pl.col(AUDIO).std(0).name.prefix(f"s{skipped}_"))
        )
        rows = rows.join(moments, on="session_id", how="left", maintain_order="left")
        for name in AUDIO:
            compared[f"from_{group}_{name}"] = difference = pl.col(name) - pl.col(f"m{skipped}_{name}")
            compared[f"z_{group}_{name}"] = difference / pl.col(f"s{skipped}_{name}")
    contrasts = {
        f"{kind}_contrast_{name}": pl.col(f"{kind}_skipped_{name}") - pl.col(f"{kind}_played_{name}")
        for kind in ("from", "z")
        for name in AUDIO
    }
    return rows.with_columns(**compared).with_columns(**contrasts).select(pl.exclude("^[ms][01]_.*$")).collect()

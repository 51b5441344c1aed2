"""What a user should know after an ingest."""

from __future__ import annotations

from collections.abc import Iterator

from tastemill.errors import format_list
from tastemill.ingest.plan import IngestPlan
from tastemill.lake.scans import overlaps, shared_comments
from tastemill.lake.selection import Selection
from tastemill.lake.sources import Source, duplicate_source_message, load_source, published_folders
from tastemill.lake.storage_path import StoragePath

SHOWN_OVERLAPS = 5


def unmatched_notes(plan: IngestPlan) -> list[str]:
    if not plan.steps or not plan.selection.names:
        return []
    return unmatched_name_notes(plan.selection, {match for source in plan.named() for match in source.metadata.matched})


def unmatched_name_notes(selection: Selection, matched: set[tuple[str, str]]) -> list[str]:
    return [
        f"No selected row has the {column} {format_list(names, limit=20)}."
        for column, names in selection.unmatched(matched).items()
    ]


def overlap_notes(lake: StoragePath, table: str, new: set[str]) -> Iterator[str]:
    """Other programs read a table's folder as it is, so they must be told of repeats."""
    sources = list(map(load_source, published_folders(lake, table))) if new else []
    if problem := duplicate_source_message(sources):
        yield problem
        return
    pairs = [pair for pair in overlaps(sources) if new & {pair[0].key, pair[1].key}]
    yield from filter(None, (describe_overlap(*pair) for pair in pairs[:SHOWN_OVERLAPS]))
    if len(pairs) > SHOWN_OVERLAPS:
        yield f"{len(pairs) - SHOWN_OVERLAPS:,} more pairs of sources overlap in time: see `tastemill status`."


def describe_overlap(winner: Source, loser: Source) -> str | None:
    both = f"{winner.metadata.file} and {loser.metadata.file} overlap in time"
    if (shared := shared_comments(winner, loser)) is None:
        return f"{both}, and lack ids to tell repeats by. They cannot be read together."
    if not shared:
        return None
    contained = [source for source in (loser, winner) if source.metadata.rows == shared]
    advice = (
        f"To drop the repeats, run `tastemill clean --source {contained[0].table}/{contained[0].key}`"
        if contained
        else "`export` writes each once"
    )
    return f"{both} and share {shared:,} comments. Tastemill counts them once, other readers twice. {advice}."

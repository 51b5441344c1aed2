"""Keeping the authors' names, which people type in their posts, out of the words that a report shows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.task import report_progress
from tastemill.features.text import map_words, split_on_spaces
from tastemill.lake.scans import ScanTask
from tastemill.studies.cities.selection import labelled

NOT_IN_A_NAME = r"[^\pL\pN\pM\\_-]"


def authors_in(stretch: ScanTask, subreddits: list[str] | None) -> pa.Table:
    """Only those who post in the studied subreddits: in all of Reddit, nearly every word is someone's name."""
    names = []
    for rows in stretch.read(["subreddit", "author"]):
        report_progress()
        names.append(_comparable(labelled(rows, subreddits)[0]["author"].drop_null().unique()))
    return pa.table({"name": pa.chunked_array(names, pa.string()).unique()})


def without_names(texts: pa.Array, authors: Iterable[pa.Table]) -> pa.Array:
    """It must come before words are split and lemmatised, which would leave "john" and "doe" of John_Does."""

    def blanked(tokens: pa.Array) -> pa.Array:
        typed, named = _comparable(tokens), np.zeros(len(tokens), bool)
        for some in authors:
            named |= np.asarray(pc.is_in(typed, some["name"]))
        return pc.if_else(named, "", tokens)

    tokens = map_words(
        split_on_spaces(texts), lambda chunks: pc.replace_substring_regex(chunks, NOT_IN_A_NAME, r" \0 ")
    )
    return pc.binary_join(map_words(tokens, blanked), " ")


def _comparable(names: pa.Array) -> pa.Array:
    """Markdown escapes an underscore, and puts others around a word to stress it."""
    return pc.utf8_trim(pc.replace_substring_regex(pc.utf8_lower(names), r"^/?u/|\\", ""), "_-")

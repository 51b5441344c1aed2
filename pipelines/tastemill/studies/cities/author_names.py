"""Keeping authors' names out of the words that a report shows.

People type each other's names in their posts, often without "u/". Such a name is typical of its subreddit, so it would
rank among the most discriminative words. Names are removed only for the report: the models still see them.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.task import report_progress
from tastemill.features.text import map_words, split_on_spaces
from tastemill.lake.scans import ScanTask
from tastemill.studies.cities.selection import label_rows

NON_NAME_CHARACTER = r"[^\pL\pN\pM\\_-]"  # anything but a letter, a digit, an accent, "\", "_" and "-"


def find_author_names(scan: ScanTask, subreddits: list[str] | None) -> pa.Table:
    """Return the distinct authors in one slice of the input, normalised, as the column `name`.

    Only those who post in the studied subreddits count: in all of Reddit, nearly every word is someone's name.
    """
    names = []
    for rows in scan.read(["subreddit", "author"]):
        report_progress()
        studied_rows, _ = label_rows(rows, subreddits)
        authors = studied_rows["author"].drop_null().unique()
        names.append(_normalise_names(authors))
    return pa.table({"name": pa.chunked_array(names, pa.string()).unique()})


def remove_author_names(texts: pa.Array, author_tables: Iterable[pa.Table]) -> pa.Array:
    """Remove from the texts every name in the tables that `find_author_names` returned.

    Call it before the words are split and lemmatised, which would turn "John_Does" into "john" and "doe".
    """

    def separate_punctuation(tokens: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(tokens, NON_NAME_CHARACTER, r" \0 ")

    def blank_names(tokens: pa.Array) -> pa.Array:
        normalised = _normalise_names(tokens)
        is_name = np.zeros(len(tokens), bool)
        for authors in author_tables:
            is_name |= np.asarray(pc.is_in(normalised, authors["name"]))
        return pc.if_else(is_name, "", tokens)

    tokens = map_words(split_on_spaces(texts), separate_punctuation)
    return pc.binary_join(map_words(tokens, blank_names), " ")


def _normalise_names(names: pa.Array) -> pa.Array:
    """Put names into lower case, and strip them of "u/" and of Markdown.

    Markdown escapes an underscore with a backslash, and puts underscores around a word for emphasis.
    """
    unescaped = pc.replace_substring_regex(pc.utf8_lower(names), r"^/?u/|\\", "")
    return pc.utf8_trim(unescaped, "_-")

"""Artists and titles, reduced so that two spellings of one song compare equal."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

FURTHER_ARTISTS = r"(\s*[;,/]|\s+\+|\s+\(?(feat|featuring|ft|with|and|&|x|vs|duet with)\b|\s+&).*"
VERSION = r"\s+-\s.*|\([^)]*\)|\[[^]]*\]|\s(feat|ft)\.?\s.*|\s*/.*"


def exact_keys(rows: pa.Table) -> pa.Array:
    """The same only for one version of a song."""
    return pc.binary_join_element_wise(simplified(rows["artist"]), simplified(rows["title"]), "|")


def match_keys(rows: pa.Table) -> pa.Array:
    """The same for a song's versions, and however its artists are listed."""
    title = simplified(pc.replace_substring_regex(pc.utf8_lower(rows["title"]), VERSION, ""))
    title = pc.if_else(pc.equal(title, ""), simplified(rows["title"]), title)
    return pc.binary_join_element_wise(main_artist(rows["artist"]), title, "|")


def main_artist(artists: pa.ChunkedArray) -> pa.Array:
    first = pc.replace_substring_regex(pc.utf8_lower(artists), FURTHER_ARTISTS, "")
    return simplified(pc.replace_substring_regex(first, r"^\W*the\s", ""))


def simplified(names: pa.ChunkedArray) -> pa.Array:
    """Letters and digits alone, in lower case and without accents. A name that has none stays as it is."""
    lower = pc.utf8_lower(pc.utf8_normalize(names.fill_null(""), "NFKD"))
    spelled = pc.replace_substring_regex(pc.replace_substring(lower, "&", "and"), r"ing\b", "in")
    bare = pc.replace_substring_regex(spelled, r"[^\pL\pN]+", "")
    return pc.if_else(pc.equal(bare, ""), lower, bare).combine_chunks()

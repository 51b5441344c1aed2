"""Normalising artists and titles, so that two spellings of one song compare equal."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

# The patterns apply to lower-case text.
# Everything after the first artist, as in "a, b", "a & b" or "a (feat. b)".
FURTHER_ARTISTS = r"(\s*[;,/]|\s+\+|\s+\(?(feat|featuring|ft|with|and|&|x|vs|duet with)\b|\s+&).*"
LEADING_THE = r"^\W*the\s"
# The parts of a title that mark a version: " - remastered", "(live)", "[mono]", " feat. b" or "/ the b-side".
VERSION_MARK = r"\s+-\s.*|\([^)]*\)|\[[^]]*\]|\s(feat|ft)\.?\s.*|\s*/.*"
NOT_ALPHANUMERIC = r"[^\pL\pN]+"


def exact_keys(songs: pa.Table) -> pa.Array:
    """Return a key from each song's whole `artist` and `title`. It differs between versions of a song."""
    return pc.binary_join_element_wise(normalise(songs["artist"]), normalise(songs["title"]), "|")


def loose_keys(songs: pa.Table) -> pa.Array:
    """Return a key that all versions of a song share, whichever further artists they list."""
    unmarked_titles = pc.replace_substring_regex(pc.utf8_lower(songs["title"]), VERSION_MARK, "")
    titles = normalise(unmarked_titles)
    # A title such as "(Untitled)" is nothing but a version mark, so it is kept whole.
    titles = pc.if_else(pc.equal(titles, ""), normalise(songs["title"]), titles)
    return pc.binary_join_element_wise(main_artists(songs["artist"]), titles, "|")


def main_artists(artists: pa.ChunkedArray) -> pa.Array:
    """Return the first artist of each credit, normalised and without a leading "the"."""
    first_artists = pc.replace_substring_regex(pc.utf8_lower(artists), FURTHER_ARTISTS, "")
    return normalise(pc.replace_substring_regex(first_artists, LEADING_THE, ""))


def normalise(names: pa.ChunkedArray) -> pa.Array:
    """Reduce names to their letters and digits, in lower case and without accents.

    A name with no letter or digit, such as "!!!", keeps its characters. Null becomes the empty string.
    """
    # NFKD separates an accent from its letter, so that it is dropped with the punctuation.
    lower_case = pc.utf8_lower(pc.utf8_normalize(names.fill_null(""), "NFKD"))
    respelled = pc.replace_substring(lower_case, "&", "and")
    respelled = pc.replace_substring_regex(respelled, r"ing\b", "in")  # "loving" matches "lovin'"
    alphanumeric = pc.replace_substring_regex(respelled, NOT_ALPHANUMERIC, "")
    return pc.if_else(pc.equal(alphanumeric, ""), lower_case, alphanumeric).combine_chunks()

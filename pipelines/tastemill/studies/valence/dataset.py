"""Songs with their labels, and the words of their lyrics."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.task import report_progress
from tastemill.errors import InputError
from tastemill.features.song_names import exact_keys, match_keys
from tastemill.features.song_predictions import song_rows
from tastemill.features.songs import SongFile, distinct_songs, features, lacking_notes
from tastemill.features.text import ENGLISH, normalise_text, porter_stemmer, reduce_words, repair_text, split_words
from tastemill.learn.examples import GROUP, Block, Count, DatasetMetadata, Examples

CLASSES = ["negative", "positive"]
WORDS = "words"  # the column of X
SECTION_MARK = r"\[[^]\n]{0,80}\]"  # such as [Chorus]
MIN_WORDS = 3  # less is a remark such as "Instrumental"
MIN_MATCHES = 20


def lyric_words(sheets: Sequence[SongFile]) -> pa.Table:
    """The stems of each song's lyrics, the longest first."""
    tables = []
    for rows in (sheet.read(number) for sheet in sheets for number in range(len(sheet.parts))):
        report_progress()
        text = pc.replace_substring_regex(rows["lyrics"].combine_chunks(), SECTION_MARK, " ")
        words = split_words(repair_text(normalise_text(text)))
        stems = reduce_words(words, ENGLISH, drop_stop_words=True, root=porter_stemmer())
        keys = {"match": match_keys(rows), "exact": exact_keys(rows), "length": pc.list_value_length(words)}
        usable = pc.and_(pc.greater_equal(keys["length"], MIN_WORDS), rows["title"].is_valid())
        tables.append(pa.table({**keys, WORDS: stems}).filter(usable))
    return pa.concat_tables(tables).sort_by([("length", "descending"), (WORDS, "ascending")])


def labelled_songs(sheets: Sequence[SongFile], names: list[str], lyrics: pa.Table | None, threshold: float) -> Examples:
    songs, counts = distinct_songs(sheets, [*names, "valence"])
    valence = songs["valence"].to_numpy()
    y = (valence >= np.float32(threshold)).astype(np.int8)
    if len(np.unique(y)) < 2:
        raise InputError(
            f"Of {len(y):,} usable songs, {y.sum():,} have a valence of {threshold} or more. Both kinds are needed."
        )
    words = _words_of(songs, lyrics)
    matched, notes = len(words) - words.null_count, lacking_notes(sheets, [*names, "valence"])
    counts += [Count("songs", int(size), name) for name, size in zip(CLASSES, np.bincount(y), strict=True)]
    if lyrics is not None:
        if matched < MIN_MATCHES:
            raise InputError(
                f"Only {matched} of {len(songs):,} songs match one of the {len(lyrics):,} lyrics by artist and title.\n"
                "Check that both tables have these columns, or leave the lyrics out."
            )
        counts += [Count("lyrics", len(lyrics)), Count("songs_with_lyrics", matched)]
        counts.append(Count("match_rate", round(matched / len(songs), 4)))
    if songs["artist"].null_count:
        notes.append(f"{songs['artist'].null_count:,} songs name no artist, so the folds cannot keep theirs apart.")
    tags = {name: songs[name].chunk(0) for name in ("artist", "title", GROUP)}
    tags |= {"has_lyrics": words.is_valid(), "margin": pa.array(valence - np.float32(threshold))}
    X = features(songs, names).assign(**{WORDS: words.to_pandas()})
    return Examples([Block(songs["id"].chunk(0), X, y, tags)], DatasetMetadata(CLASSES, names, counts, notes))


def new_songs(sheet: SongFile, names: list[str], lyrics: pa.Table | None) -> Examples:
    def add_words(rows: pa.Table, block: Block) -> None:
        block.X[WORDS] = _words_of(rows, lyrics).to_pandas()

    return song_rows(sheet, names, CLASSES, add_words)


def _words_of(songs: pa.Table, lyrics: pa.Table | None) -> pa.Array:
    """One lyric at most for each song: that of the same version, or else of any."""
    if lyrics is None:
        return pa.nulls(len(songs), pa.string())
    found = pc.coalesce(
        pc.index_in(exact_keys(songs), lyrics["exact"]), pc.index_in(match_keys(songs), lyrics["match"])
    )
    return lyrics[WORDS].take(found).combine_chunks()

"""From the bodies of posts to features. It learns nothing, so it is done once for all folds."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.storage import LazySequence
from tastemill.engine.task import report_progress
from tastemill.features.text import (
    ENGLISH,
    detect_languages,
    lemmatiser,
    normalise_text,
    reduce_words,
    repair_text,
    split_words,
)
from tastemill.ingest.kinds.in_order import REJECT_REASON
from tastemill.lake.scans import ScanTask
from tastemill.learn.examples import GROUP, UNUSABLE_REASON, Block, DatasetMetadata, Examples
from tastemill.studies.cities.options import Text

FEATURES = ["text", "words", "language"]


def prepared(posts: pa.Table, steps: Text) -> pa.Table:
    """With the features in place of `body`."""
    report_progress()
    text = posts["body"].combine_chunks().fill_null("")
    text = normalise_text(repair_text(text) if steps.mend else text)
    split = split_words(text)
    language = detect_languages(text, split) if steps.detect_language else pa.repeat(ENGLISH, len(text))
    others = {name: posts[name] for name in posts.column_names if name != "body"}
    return pa.table({**others, "text": text, "words": prepared_words(split, language, steps), "language": language})


def prepared_words(split: pa.ListArray, language: pa.Array, steps: Text) -> pa.Array:
    """Each post's words, thinned and lemmatised in its language."""
    words = pa.nulls(len(split), pa.string())
    for name in language.unique().to_pylist():
        own, root = pc.equal(language, name), lemmatiser(name) if steps.lemmatise else None
        words = pc.replace_with_mask(words, own, reduce_words(split.filter(own), name, steps.remove_stop_words, root))
    return words


def as_block(posts: pa.Table) -> Block:
    tags = {GROUP: posts[GROUP].combine_chunks().cast(pa.string())} if GROUP in posts.column_names else {}
    tags |= {UNUSABLE_REASON: posts[REJECT_REASON].combine_chunks()} if REJECT_REASON in posts.column_names else {}
    y = posts["y"].to_numpy() if "y" in posts.column_names else np.full(len(posts), -1)
    return Block(posts["id"].combine_chunks(), posts.select(FEATURES).to_pandas(use_threads=False), y, tags)


def new_posts(stretch: ScanTask, first_row: int, classes: list[str], steps: Text) -> Examples:
    """In a file without ids, a post's is its row, counted from 0."""

    def block(number: int) -> Block:
        part = stretch.parts[number]
        posts = part.folder.read_table(part.name, ["id", "body", REJECT_REASON])
        if posts["id"].null_count == len(posts):
            start = first_row + sum(earlier.count_rows() for earlier in stretch.parts[:number])
            posts = posts.set_column(0, "id", pa.array(start + np.arange(len(posts))).cast(pa.string()))
        return as_block(prepared(posts, steps))

    blocks = LazySequence([partial(block, number) for number in range(len(stretch.parts))])
    return Examples(blocks, DatasetMetadata(classes, FEATURES, [], []))

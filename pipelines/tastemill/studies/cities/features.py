"""Preparing the text of posts for the models. Nothing is learned here, so it is done once for all folds.

The models' X is a DataFrame with three columns of strings:

    text      the post's body, cleaned, but with its letter case and punctuation
    words     its words in lower case, lemmatised, without stop words, and separated by spaces
    language  "English", "French" or "other"
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
from tastemill.learn.examples import GROUP, NO_LABEL, UNUSABLE_REASON, Block
from tastemill.studies.cities.options import TextOptions

FEATURES = ["text", "words", "language"]


def prepare_features(posts: pa.Table, options: TextOptions) -> pa.Table:
    """Replace the column `body` by the three feature columns. Other columns stay."""
    report_progress()
    texts = posts["body"].combine_chunks().fill_null("")
    if options.mend:
        texts = repair_text(texts)
    texts = normalise_text(texts)
    words = split_words(texts)
    languages = detect_languages(texts, words) if options.detect_language else pa.repeat(ENGLISH, len(texts))

    other_columns = {name: posts[name] for name in posts.column_names if name != "body"}
    features = {"text": texts, "words": prepare_words(words, languages, options), "language": languages}
    return pa.table(other_columns | features)


def prepare_words(words: pa.ListArray, languages: pa.Array, options: TextOptions) -> pa.Array:
    """Make the feature `words`: drop each post's stop words and lemmatise the rest, in the post's own language."""
    prepared = pa.nulls(len(words), pa.string())
    for language in languages.unique().to_pylist():
        in_language = pc.equal(languages, language)
        lemmatise = lemmatiser(language) if options.lemmatise else None
        reduced = reduce_words(words.filter(in_language), language, options.remove_stop_words, root=lemmatise)
        prepared = pc.replace_with_mask(prepared, in_language, reduced)
    return prepared


def to_block(posts: pa.Table) -> Block:
    """Turn posts from `prepare_features` into a block of examples.

    Training posts have a class `y`, and a group that folds keep together. New posts have neither, but may have a reason
    why they could not be read. The group and the reason become *tags*: values of an example that are not features.
    """
    tags = {}
    if GROUP in posts.column_names:
        tags[GROUP] = posts[GROUP].combine_chunks().cast(pa.string())
    if REJECT_REASON in posts.column_names:
        tags[UNUSABLE_REASON] = posts[REJECT_REASON].combine_chunks()
    X = posts.select(FEATURES).to_pandas(use_threads=False)
    y = posts["y"].to_numpy() if "y" in posts.column_names else np.full(len(posts), NO_LABEL)
    return Block(posts["id"].combine_chunks(), X, y, tags)

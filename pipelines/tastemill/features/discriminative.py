"""The features that tell most about each class."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tastemill.figures import Figure, Ranking, to_columns
from tastemill.learn.arrays import Ints
from tastemill.learn.threads import IMPORT_LOCK

WORDS_PER_CLASS = 15


class FeatureLogOdds(NamedTuple):
    label: int
    rank: int
    column: int
    span: tuple[float, float, float]  # the log-odds ratio, and the ends of its 95% interval
    examples: int  # of any class, that have the feature


def discriminative_words(texts: Any, y: Ints, classes: list[str], noun: str) -> Figure:
    with IMPORT_LOCK:
        from tastemill.features.word_counts import WordCounts

    counter = WordCounts(min_count=3)
    telling = log_odds(counter.fit_transform(texts).sign(), y, len(classes), WORDS_PER_CLASS)
    words = counter.get_feature_names_out()
    return Figure(
        "telling_words",
        "The most telling words",
        f"The log of the odds that a {noun} of the class has the word, over the odds for the other {noun}s, with a 95% "
        "interval. They are ranked by its lower end. Being the pick of many, they overstate a little.",
        to_columns(
            ["class", "word", "log-odds", "low", "high", f"{noun}s"],
            ((classes[row.label], words[row.column], *row.span, row.examples) for row in telling),
        ),
        Ranking("word", "log-odds", "class", 0),
    )


def log_odds(present: Any, y: Ints, classes: int, most: int) -> list[FeatureLogOdds]:
    """For each class against the rest, by the lower end of the interval. `present` is a sparse matrix of 0 and 1."""
    having, sizes = present.T @ np.eye(classes)[y], np.bincount(y, minlength=classes)
    others = having.sum(axis=1, keepdims=True) - having
    cells = np.array([having, len(y) - sizes - others, sizes - having, others]) + 0.5  # Haldane's correction
    ratio = np.log(cells[0] * cells[1] / (cells[2] * cells[3]))
    margin = 1.96 * np.sqrt((1 / cells).sum(axis=0))
    spans = np.stack([ratio, ratio - margin, ratio + margin], axis=-1)
    return [
        FeatureLogOdds(label, rank, column, tuple(spans[column, label].tolist()), int(having[column].sum()))
        for label in range(classes)
        for rank, column in enumerate(np.argsort(-spans[:, label, 1], kind="stable")[:most].tolist())
        if ratio[column, label] > 0 and having[column, label]
    ]

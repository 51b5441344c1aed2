"""Finding the binary features, such as words or subreddits, that best tell each class from the others.

The measure is the log-odds ratio: the log of the odds that an example of the class has the feature, over the same odds
for all other examples. Features are ranked by the lower end of its 95% interval, so that rare ones do not win by luck.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tastemill.figures import Figure, Ranking, to_columns
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.threads import IMPORT_LOCK

WORDS_PER_CLASS = 15
MIN_WORD_COUNT = 3
HALDANE_CORRECTION = 0.5  # added to each cell of a 2x2 table, so that an empty cell gives a finite ratio
Z_95 = 1.96


class FeatureLogOdds(NamedTuple):
    """The log-odds ratio of one feature for one class, with its 95% interval."""

    label: int  # of the class
    rank: int  # within the class, from 0
    column: int  # of the feature
    log_odds: float
    low: float
    high: float
    n_examples: int  # that have the feature, in all classes

    def table_row(self, classes: Sequence[str], feature_names: Sequence[str]) -> tuple[Any, ...]:
        """Return the names of the class and the feature, the ratio, its interval's ends, and the number of examples."""
        return classes[self.label], feature_names[self.column], self.log_odds, self.low, self.high, self.n_examples


def most_discriminative(presence: Any, y: Ints, n_classes: int, per_class: int) -> list[FeatureLogOdds]:
    """Return the top features of each class in turn. `presence` is a sparse matrix of 0 and 1, (examples, features).

    A class may get fewer than `per_class`: a feature is left out unless it occurs in the class and favours it.
    """
    counts = presence.T @ np.eye(n_classes)[y]
    log_odds, margins = _log_odds_with_margins(counts, class_sizes=np.bincount(y, minlength=n_classes))
    lows = log_odds - margins
    highs = log_odds + margins

    features = []
    for label in range(n_classes):
        top_columns = np.argsort(-lows[:, label], kind="stable")[:per_class]
        for rank, column in enumerate(top_columns.tolist()):
            if log_odds[column, label] <= 0 or counts[column, label] == 0:
                continue
            feature = FeatureLogOdds(
                label=label,
                rank=rank,
                column=column,
                log_odds=float(log_odds[column, label]),
                low=float(lows[column, label]),
                high=float(highs[column, label]),
                n_examples=int(counts[column].sum()),
            )
            features.append(feature)
    return features


def discriminative_words(texts: Any, y: Ints, classes: list[str], noun: str) -> Figure:
    """Make the figure of each class's most discriminative words. `noun` says what one text is, such as "song"."""
    with IMPORT_LOCK:
        from tastemill.features.word_counts import WordCounts

    counter = WordCounts(MIN_WORD_COUNT)
    presence = counter.fit_transform(texts).sign()
    words = counter.get_feature_names_out()
    ranked = most_discriminative(presence, y, len(classes), WORDS_PER_CLASS)
    rows = [feature.table_row(classes, words) for feature in ranked]
    return Figure(
        name="telling_words",
        title="The most discriminative words",
        caption=ranking_caption(f"a {noun} of the class has the word", others=f"the other {noun}s"),
        table=to_columns(["class", "word", "log-odds", "low", "high", f"{noun}s"], rows),
        chart=Ranking(label="word", value="log-odds", panel="class", reference=0),
    )


def ranking_caption(event: str, others: str) -> str:
    """Explain a figure of log-odds ratios. `event` completes "the odds that ...", and `others` "the odds for ..."."""
    return (
        f"The log of the odds that {event}, over the odds for {others}, with a 95% interval. The ranking is by the "
        "interval's lower end. These are the highest of many estimates, so they tend to be a little too high."
    )


def _log_odds_with_margins(counts: Floats, class_sizes: Ints) -> tuple[Floats, Floats]:
    """Return the log-odds ratios and the half-widths of their intervals.

    `counts` holds the examples of each class that have each feature. It and both results are (features, classes).
    """
    others_with = counts.sum(axis=1, keepdims=True) - counts
    others_without = class_sizes.sum() - class_sizes - others_with
    cells = np.array([counts, others_without, class_sizes - counts, others_with]) + HALDANE_CORRECTION
    class_with, others_without, class_without, others_with = cells
    log_odds = np.log(class_with * others_without / (class_without * others_with))
    standard_errors = np.sqrt((1 / cells).sum(axis=0))
    return log_odds, Z_95 * standard_errors

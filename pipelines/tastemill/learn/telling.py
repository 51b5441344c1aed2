"""The features that tell most about each class."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tastemill.learn.examples import Ints


class Telling(NamedTuple):
    label: int
    rank: int
    column: int
    span: tuple[float, float, float]  # the log-odds ratio, and the ends of its 95% interval
    examples: int  # of any class, that have the feature


def log_odds(present: Any, y: Ints, classes: int, most: int) -> list[Telling]:
    """For each class against the rest, by the lower end of the interval. `present` is a sparse matrix of 0 and 1."""
    having, sizes = present.T @ np.eye(classes)[y], np.bincount(y, minlength=classes)
    others = having.sum(axis=1, keepdims=True) - having
    cells = np.array([having, len(y) - sizes - others, sizes - having, others]) + 0.5  # Haldane's correction
    ratio = np.log(cells[0] * cells[1] / (cells[2] * cells[3]))
    margin = 1.96 * np.sqrt((1 / cells).sum(axis=0))
    spans = np.stack([ratio, ratio - margin, ratio + margin], axis=-1)
    return [
        Telling(label, rank, column, tuple(spans[column, label].tolist()), int(having[column].sum()))
        for label in range(classes)
        for rank, column in enumerate(np.argsort(-spans[:, label, 1], kind="stable")[:most].tolist())
        if ratio[column, label] > 0 and having[column, label]
    ]

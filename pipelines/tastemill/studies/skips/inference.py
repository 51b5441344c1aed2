"""Predicted skips as users see them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tastemill.errors import InputError, format_list
from tastemill.lake.saving import save
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Count
from tastemill.learn.predictions import Predictions
from tastemill.studies.skips.sessions import HALF

GAPS = ("rejects", "repeated_sessions", "first_halves_without_second")  # the counts of sessions that were left out


def rows(predictions: Predictions, _: list[str]) -> pa.Table:
    """A row for each track of a second half."""
    length = predictions.table["length"].to_numpy()
    session, step = np.nonzero(np.arange(HALF) < (length - length // 2)[:, None])
    truth, prediction, p = (values[session, step] for values in predictions.outcome)
    return pa.table(
        {
            "session_id": predictions.table["id"].take(session),
            "session_position": (length[session] // 2 + 1 + step).astype(np.int8),
            "truth": pa.array(truth, mask=truth < 0),
            "prediction": prediction,
            "p_skip": p[:, 1],
        }
    )


def write_submission(tables: Iterable[pa.Table], counts: list[Count], target: StoragePath) -> int:
    """Write the challenge's file. It has no ids, so it is refused if any session was left out."""
    gaps = [
        f"{count.value:,} {count.metric}".replace("_", " ") for count in counts if count.value and count.metric in GAPS
    ]
    if gaps:
        raise InputError(
            f"{target.url} was not written. It has no ids, and its lines would shift: the inputs have "
            f"{format_list(gaps)}.\nMend the inputs, or write a .csv or .parquet file."
        )
    return save(tables, target, {".txt": _lines})


def _lines(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """The challenge's format: a line of 0s and 1s for each session."""
    for table in tables:
        ids = table["session_id"].combine_chunks().dictionary_encode().indices.to_numpy()
        digits = table["prediction"].to_numpy().astype(np.uint8) + ord("0")
        yield np.insert(digits, np.flatnonzero(np.diff(ids, append=-1)) + 1, ord("\n")).tobytes()

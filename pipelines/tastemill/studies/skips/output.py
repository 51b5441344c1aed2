"""Predicted skips as users see them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tastemill.learn.predictions import Predictions
from tastemill.studies.skips.sessions import HALF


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


def submission(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """The challenge's format: a line of 0s and 1s for each session."""
    for table in tables:
        ids = table["session_id"].combine_chunks().dictionary_encode().indices.to_numpy()
        digits = table["prediction"].to_numpy().astype(np.uint8) + ord("0")
        yield np.insert(digits, np.flatnonzero(np.diff(ids, append=-1)) + 1, ord("\n")).tobytes()

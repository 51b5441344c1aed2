"""Songs to predict on: an example for each row of a file, whether or not it can be used, and a row back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from tastemill.engine.storage import LazySequence
from tastemill.errors import InputError, format_list
from tastemill.features.songs import OPTIONAL, SongFile, faults, features, song_files
from tastemill.lake.sources import Source
from tastemill.learn.examples import UNUSABLE_REASON, Block, DatasetMetadata, Examples
from tastemill.learn.predictions import NOTE, Predictions


def song_files_to_predict(sources: list[Source], wanted: Sequence[str]) -> list[tuple[SongFile, list[str]]]:
    """Each file of songs, and which of the `wanted` features it has."""
    sheets, _ = song_files(sources)
    if not sheets:
        raise InputError("These files hold only lyrics. Give the table of songs with them.")
    found = [(sheet, [name for name in wanted if name in sheet.filled]) for sheet in sheets]
    for sheet, names in found:
        if not set(names) - set(OPTIONAL):
            raise InputError(f"{sheet.file} has none of the model's features: {format_list(wanted, limit=20)}.")
    return found


def predicted_songs(predictions: Predictions, **answers: Any) -> pa.Table:
    """A row for each song, with the study's own columns after `prediction`."""
    (y, prediction, _), about = predictions.outcome, predictions.table
    truth = pa.array(y.astype(np.int8), mask=y < 0)
    said = pa.array(prediction.astype(np.int8), mask=~predictions.answered)
    names = {"artist": about["artist"], "title": about["title"]}
    return pa.table({**names, "truth": truth, "prediction": said, **answers, NOTE: predictions.notes})


def song_rows(
    sheet: SongFile, names: list[str], classes: list[str], extend: Callable[[pa.Table, Block], None] | None = None
) -> Examples:
    """`extend` adds features to a block, given its rows."""

    def block(number: int) -> Block:
        rows = sheet.read(number).combine_chunks()
        tags = {
            "artist": rows["artist"].chunk(0),
            "title": rows["title"].chunk(0),
            UNUSABLE_REASON: faults(rows, names),
        }
        songs = Block(tags["title"], features(rows, names), np.full(len(rows), -1), tags)
        if extend:
            extend(rows, songs)
        return songs

    return Examples(
        LazySequence([partial(block, n) for n in range(len(sheet.parts))]), DatasetMetadata(classes, names, [], [])
    )

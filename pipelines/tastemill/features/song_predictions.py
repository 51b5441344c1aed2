"""Predicting on new files of songs, for the valence and hit studies.

Each row of a file becomes an example and gets an output row, even a repeated or unusable one. So the output lines up
with the input. An unusable row gets nulls, and a note with the reason.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tastemill.engine.storage import LazySequence
from tastemill.errors import InputError, format_list
from tastemill.features.song_files import SongFile, list_song_files
from tastemill.features.songs import feature_frame, required, unusable_reasons
from tastemill.lake.sources import Source
from tastemill.learn.examples import NO_LABEL, UNUSABLE_REASON, Block, DatasetMetadata, Examples
from tastemill.learn.predictions import NOTE, Predictions

if TYPE_CHECKING:
    import pandas as pd

MAX_LISTED_FEATURES = 20


def files_to_predict(sources: list[Source], model_features: Sequence[str]) -> list[tuple[SongFile, list[str]]]:
    """Return each file of songs, with those of the model's features that the file has."""
    files = list_song_files(sources).audio
    if not files:
        raise InputError("These files hold only lyrics. Give the table of songs with them.")

    files_with_features = []
    for file in files:
        feature_names = [name for name in model_features if name in file.filled_columns]
        if not required(feature_names):  # categories alone, such as the key, are not enough to predict from
            listed = format_list(model_features, limit=MAX_LISTED_FEATURES)
            raise InputError(f"{file.name} has none of the model's features: {listed}.")
        files_with_features.append((file, feature_names))
    return files_with_features


def unlabelled_songs(
    file: SongFile,
    feature_names: list[str],
    classes: list[str],
    make_features: Callable[[pa.Table, list[str]], pd.DataFrame] = feature_frame,
) -> Examples:
    """Return an example for each row of a file, with a lazily loaded block for each Parquet part that stores it.

    `make_features(rows, feature_names)` gives a block's X.
    """

    def load_block(number: int) -> Block:
        rows = file.read_part(number).combine_chunks()
        titles = rows["title"].chunk(0)
        tags = {
            "artist": rows["artist"].chunk(0),
            "title": titles,
            UNUSABLE_REASON: unusable_reasons(rows, feature_names),
        }
        return Block(ids=titles, X=make_features(rows, feature_names), y=np.full(len(rows), NO_LABEL), tags=tags)

    blocks = LazySequence([partial(load_block, number) for number in range(len(file.parts))])
    return Examples(blocks, DatasetMetadata(classes, feature_names))


def song_output_rows(predictions: Predictions, **study_columns: Any) -> pa.Table:
    """Return a row for each song: `artist`, `title`, `truth`, `prediction`, the study's own columns, and `note`."""
    y, prediction, _ = predictions.outcome
    return pa.table(
        {
            "artist": predictions.table["artist"],
            "title": predictions.table["title"],
            "truth": pa.array(y.astype(np.int8), mask=y == NO_LABEL),
            "prediction": pa.array(prediction.astype(np.int8), mask=~predictions.answered),
            **study_columns,
            NOTE: predictions.notes,
        }
    )

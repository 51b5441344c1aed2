"""Predicting with the valence study: the examples that new files of songs become, and the rows that a user gets."""

from __future__ import annotations

from functools import partial

import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.features.song_files import SongFile
from tastemill.features.song_predictions import files_to_predict, song_output_rows, unlabelled_songs
from tastemill.lake.sources import Source
from tastemill.learn.examples import Examples
from tastemill.learn.inference import Inference, TrainedOn
from tastemill.learn.predictions import Predictions
from tastemill.studies.valence.dataset import CLASSES, POSITIVE
from tastemill.studies.valence.features import plan_lyrics, song_features
from tastemill.studies.valence.options import ValenceOptions


def plan_new_examples(sources: list[Source], trained: TrainedOn[ValenceOptions]) -> list[Step[Examples]]:
    """Plan the examples of each file of songs. Their lyrics come from the new files, not from the run's input."""
    lyrics = plan_lyrics(sources)
    return [
        step("new_songs", new_songs, file, feature_names, lyrics, stored_as=None)
        for file, feature_names in files_to_predict(sources, trained.metadata.feature_names)
    ]


def new_songs(file: SongFile, feature_names: list[str], lyrics: pa.Table | None) -> Examples:
    """Return an example for each row of a file, with the stemmed lyrics that match it."""
    return unlabelled_songs(file, feature_names, CLASSES, partial(song_features, lyrics=lyrics))


def output_rows(predictions: Predictions, _classes: list[str]) -> pa.Table:
    """Return a row for each song, with its prediction and `p_positive`."""
    p_positive = pa.array(predictions.outcome.p[:, POSITIVE], mask=~predictions.answered)
    return song_output_rows(predictions, p_positive=p_positive)


INFERENCE = Inference(kinds=["songs"], examples=plan_new_examples, rows=output_rows, allows_missing_features=True)

"""Predicting with the hit study: the examples that new files of songs become, and the rows that a user gets."""

from __future__ import annotations

import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.features.song_predictions import files_to_predict, song_output_rows, unlabelled_songs
from tastemill.lake.sources import Source
from tastemill.learn.examples import Examples
from tastemill.learn.inference import Inference, TrainedOn
from tastemill.learn.predictions import Predictions
from tastemill.studies.hits.dataset import CLASSES
from tastemill.studies.hits.options import HitOptions

SCORER_COLUMNS = ["score", "percentile", "p_hit", "nearest_hit"]  # from `HitScorer.predict_with_columns`


def plan_new_examples(sources: list[Source], trained: TrainedOn[HitOptions]) -> list[Step[Examples]]:
    """Plan the examples of each file, with those of the model's features that the file has."""
    return [
        step("unlabelled_songs", unlabelled_songs, file, feature_names, CLASSES, stored_as=None)
        for file, feature_names in files_to_predict(sources, trained.metadata.feature_names)
    ]


def output_rows(predictions: Predictions, _classes: list[str]) -> pa.Table:
    """Return a row for each song, with its prediction and the scorer's further columns."""
    columns = {name: predictions.table[name] for name in SCORER_COLUMNS}
    return song_output_rows(predictions, **columns)


INFERENCE = Inference(kinds=["songs"], examples=plan_new_examples, rows=output_rows, allows_missing_features=True)

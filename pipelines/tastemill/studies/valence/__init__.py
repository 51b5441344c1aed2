"""Valence: does a song sound positive, going by its other audio features and its lyrics?"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE
from tastemill.errors import InputError
from tastemill.features.song_predictions import predicted_songs, song_files_to_predict
from tastemill.features.songs import OPTIONAL, SongFile, shared_columns, song_files
from tastemill.lake.sources import Source
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.inference import Inference, TrainedOn
from tastemill.learn.metrics import accuracy, auc, balanced_accuracy
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Scoring
from tastemill.learn.splits import GroupKFold
from tastemill.learn.study import Inputs, Study
from tastemill.studies.valence.dataset import labelled_songs, lyric_words, new_songs
from tastemill.studies.valence.figures import figures
from tastemill.studies.valence.models import ValenceOptions, models, user_model


def experiment(inputs: Inputs, options: ValenceOptions) -> Experiment:
    sheets, names = _songs(inputs, options)
    lyrics = _lyrics(inputs.get("lyrics", []))
    examples = step(
        "labelled_songs", labelled_songs, tuple(sheets), names, lyrics, options.threshold, stored_as=FRAME_EXAMPLES
    )
    scoring = Scoring({"accuracy": accuracy, "balanced_accuracy": balanced_accuracy, "auc": auc}, with_lyrics)
    return Experiment(examples, GroupKFold(options.folds, "artists"), scoring, options.seed, options.repeats)


def new_examples(sources: list[Source], trained: TrainedOn[ValenceOptions]) -> list[Step[Examples]]:
    return [
        step("new_songs", new_songs, sheet, names, _lyrics(sources), stored_as=None)
        for sheet, names in song_files_to_predict(sources, trained.metadata.feature_names)
    ]


def with_lyrics(fold: Predictions, _: int) -> dict[str, Ints]:
    """The songs on which every model is scored."""
    return {"with_lyrics": np.flatnonzero(fold.tag("has_lyrics"))}


def rows(predictions: Predictions, _: list[str]) -> pa.Table:
    return predicted_songs(predictions, p_positive=pa.array(predictions.outcome.p[:, 1], mask=~predictions.answered))


def _songs(inputs: Inputs, options: ValenceOptions) -> tuple[list[SongFile], list[str]]:
    """The files, and the features that they have."""
    sheets, _ = song_files(inputs["songs"])
    names = shared_columns(sheets, options.features())
    for name in ["valence", *options.extras()]:
        if not shared_columns(sheets, [name]):
            raise InputError(
                f"The songs have no column {name!r}, which the job needs. If they do, name it with `rename`."
            )
    if not set(names) - set(OPTIONAL):
        raise InputError("The songs have no audio feature besides valence, so there is nothing to learn from.")
    return sheets, names


def _lyrics(sources: list[Source]) -> Step[pa.Table] | None:
    _, sheets = song_files(sources)
    return step("lyric_words", lyric_words, tuple(sheets), stored_as=TABLE) if sheets else None


STUDY = Study(
    question="Does a song sound positive, going by its other audio features and its lyrics?",
    options=ValenceOptions,
    inputs={"songs": "songs", "lyrics": "lyrics"},
    main_inputs=["songs"],
    experiment=experiment,
    models=models,
    inference=Inference(["songs"], new_examples, rows),
    figures=figures,
    user_model=user_model,
)

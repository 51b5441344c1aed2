"""The examples of the valence study, and how they are split and scored.

An example is a distinct song. It is positive if its valence reaches the job's threshold.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tastemill.engine.step import step
from tastemill.errors import InputError
from tastemill.features.song_files import SongFile, list_song_files
from tastemill.features.songs import distinct_songs, missing_column_notes, song_tags
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import Block, Count, DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.metrics import accuracy, auc, balanced_accuracy
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Scoring
from tastemill.learn.splits import GroupKFold
from tastemill.learn.study import Inputs
from tastemill.studies.valence.features import WORDS, choose_features, plan_lyrics, song_features
from tastemill.studies.valence.options import ValenceOptions

CLASSES = ["negative", "positive"]
POSITIVE = 1  # the label

# Tags: values that are kept with each example, but are not features.
HAS_LYRICS = "has_lyrics"
MARGIN = "margin"  # its valence minus the threshold

MIN_SONGS_WITH_LYRICS = 20


def plan_experiment(inputs: Inputs, options: ValenceOptions) -> Experiment:
    """Plan the examples, with folds that keep each artist's songs together."""
    files = list_song_files(inputs["songs"]).audio
    feature_names = choose_features(files, options.extra_features())
    lyrics = plan_lyrics(inputs.get("lyrics", []))
    arguments = (files, feature_names, lyrics, options.threshold)
    examples = step("labelled_songs", labelled_songs, *arguments, stored_as=FRAME_EXAMPLES)
    scoring = Scoring({"accuracy": accuracy, "balanced_accuracy": balanced_accuracy, "auc": auc}, lyrics_subset)
    return Experiment(examples, GroupKFold(options.folds, "artists"), scoring, options.seed, options.repeats)


def labelled_songs(
    files: Sequence[SongFile], feature_names: list[str], lyrics: pa.Table | None, threshold: float
) -> Examples:
    """Return the distinct songs as one block of examples. `lyrics` holds the stemmed lyrics, if the job has any."""
    needed_columns = [*feature_names, "valence"]
    songs, counts = distinct_songs(files, needed_columns)

    # Valence is stored as float32. Against a float64 threshold, a song that lies exactly on it could fall short.
    margins = songs["valence"].to_numpy() - np.float32(threshold)
    y = (margins >= 0).astype(np.int8)
    if len(np.unique(y)) < 2:
        raise InputError(
            f"Of {len(y):,} usable songs, {y.sum():,} have a valence of {threshold} or more. "
            "The study needs both positive and negative songs."
        )
    for name, size in zip(CLASSES, np.bincount(y), strict=True):
        counts.append(Count("songs", int(size), name))

    X = song_features(songs, feature_names, lyrics)
    has_lyrics = X[WORDS].notna().to_numpy()
    if lyrics is not None:
        counts += _lyrics_counts(n_songs=len(songs), n_lyrics=len(lyrics), n_matched=int(has_lyrics.sum()))

    notes = missing_column_notes(files, needed_columns)
    n_without_artist = songs["artist"].null_count
    if n_without_artist:
        notes.append(f"{n_without_artist:,} songs name no artist, so one artist's songs may be in several folds.")

    tags = {**song_tags(songs), HAS_LYRICS: pa.array(has_lyrics), MARGIN: pa.array(margins)}
    block = Block(songs["id"].chunk(0), X, y, tags)
    return Examples([block], DatasetMetadata(CLASSES, feature_names, counts, notes))


def lyrics_subset(fold: Predictions, _seed: int) -> dict[str, Ints]:
    """Select the songs with lyrics as a subset to score, since only they get a prediction from every model."""
    return {"with_lyrics": np.flatnonzero(fold.tag(HAS_LYRICS))}


def _lyrics_counts(n_songs: int, n_lyrics: int, n_matched: int) -> list[Count]:
    """Report how many songs were matched to lyrics. Raise an InputError if too few were."""
    if n_matched < MIN_SONGS_WITH_LYRICS:
        raise InputError(
            f"Only {n_matched} of {n_songs:,} songs match one of the {n_lyrics:,} lyrics by artist and title.\n"
            "Check that both tables have these columns, or leave the lyrics out."
        )
    return [
        Count("lyrics", n_lyrics),
        Count("songs_with_lyrics", n_matched),
        Count("match_rate", round(n_matched / n_songs, 4)),
    ]

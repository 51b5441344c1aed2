"""The examples of the hit study, and how they are split and scored.

An example is a distinct song: a known hit, or a song of the optional catalogue, which is not known to be a hit.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.step import step
from tastemill.errors import InputError
from tastemill.features.song_files import SongFile, list_song_files
from tastemill.features.songs import (
    AUDIO_KEY,
    LOOSE_KEY,
    distinct_songs,
    feature_frame,
    missing_column_notes,
    song_tags,
)
from tastemill.learn.arrays import Floats
from tastemill.learn.examples import Block, Count, DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.metrics import Outcome, auc, fraction, recall
from tastemill.learn.scores import Scoring
from tastemill.learn.splits import GroupKFold
from tastemill.learn.study import Inputs
from tastemill.studies.hits.features import check_has_features
from tastemill.studies.hits.options import HitOptions

CLASSES = ["catalogue", "hit"]
CATALOGUE, HIT = 0, 1  # the labels

NOTE_WITH_CATALOGUE = (
    "The AUC also reflects the tables' eras and genres: it measures how well these hits can be told from this "
    "catalogue, and not only what makes a hit."
)
NOTE_WITHOUT_CATALOGUE = "Without a catalogue there is nothing to tell hits from, so no AUC or p_hit is given."


def plan_experiment(inputs: Inputs, options: HitOptions) -> Experiment:
    """Plan the examples, with folds that keep each artist's songs together."""
    hit_files = _files_of_input(inputs, "hits", options.features)
    catalogue_files = _files_of_input(inputs, "catalogue", options.features)
    arguments = (hit_files, catalogue_files, options.features)
    examples = step("hits_and_catalogue", hits_and_catalogue, *arguments, stored_as=FRAME_EXAMPLES)
    scoring = Scoring({"auc": auc, "hits_marked": hits_marked})
    return Experiment(examples, GroupKFold(options.folds, "artists"), scoring, options.seed, options.repeats)


def hits_and_catalogue(
    hit_files: Sequence[SongFile], catalogue_files: Sequence[SongFile], feature_names: list[str]
) -> Examples:
    """Return one block of examples: the distinct hits, and then the catalogue's songs that are not among them."""
    hits, counts = distinct_songs(hit_files, feature_names, subset="hit")
    if not len(hits):
        raise InputError("None of the hits is usable.")

    songs = hits
    if catalogue_files:
        catalogue, catalogue_counts = distinct_songs(catalogue_files, feature_names, subset="catalogue")
        other_songs = _without_hits(catalogue, hits)
        if not len(other_songs):
            raise InputError("No usable song is left in the catalogue once the hits are removed.")
        counts += catalogue_counts
        counts.append(Count("known_hits_removed", len(catalogue) - len(other_songs), "catalogue"))
        songs = pa.concat_tables([hits, other_songs]).combine_chunks()

    y = np.full(len(songs), CATALOGUE, np.int8)
    y[: len(hits)] = HIT
    block = Block(songs["id"].chunk(0), feature_frame(songs, feature_names), y, song_tags(songs))

    notes = missing_column_notes([*hit_files, *catalogue_files], feature_names)
    notes.append(NOTE_WITH_CATALOGUE if catalogue_files else NOTE_WITHOUT_CATALOGUE)
    return Examples([block], DatasetMetadata(CLASSES, feature_names, counts, notes))


@fraction
def hits_marked(outcome: Outcome) -> Floats:
    """Measure the recall of hits: the fraction of held-out hits that get a `prediction` of 1."""
    return recall(outcome, HIT)


def _files_of_input(inputs: Inputs, input_name: str, feature_names: list[str]) -> tuple[SongFile, ...]:
    """Return the files of songs in one input, or none if the job lacks that input."""
    sources = inputs.get(input_name)
    if not sources:
        return ()
    files = list_song_files(sources).audio
    check_has_features(input_name, files, feature_names)
    return files


def _without_hits(catalogue: pa.Table, hits: pa.Table) -> pa.Table:
    """Drop each song that is a version of a hit, or has the same audio features as one."""
    same_name = pc.is_in(catalogue[LOOSE_KEY], hits[LOOSE_KEY])
    same_audio = pc.is_in(catalogue[AUDIO_KEY], hits[AUDIO_KEY])
    return catalogue.filter(pc.invert(pc.or_(same_name, same_audio)))

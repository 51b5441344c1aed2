"""Hits: how much is a song like known hits, given only hits?"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.step import Step, step
from tastemill.errors import InputError
from tastemill.features.song_predictions import predicted_songs, song_files_to_predict, song_rows
from tastemill.features.songs import SongFile, distinct_songs, features, lacking_notes, shared_columns, song_files
from tastemill.lake.sources import Source
from tastemill.learn.arrays import Floats
from tastemill.learn.examples import GROUP, Block, Count, DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.frame_blocks import FRAME_EXAMPLES
from tastemill.learn.inference import Inference, TrainedOn
from tastemill.learn.metrics import Outcome, auc, recall
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Scoring
from tastemill.learn.splits import GroupKFold
from tastemill.learn.study import Inputs, Study
from tastemill.studies.hits.figures import figures
from tastemill.studies.hits.models import HitOptions, baseline, models, user_model

CLASSES = ["catalogue", "hit"]
ERAS = (
    "The AUC also reflects the tables' eras and genres: it measures how well these hits can be told from this "
    "catalogue, and not only what makes a hit."
)
ONLY_HITS = "Without a catalogue there is nothing to tell hits from, so no AUC or p_hit is given."


def experiment(inputs: Inputs, options: HitOptions) -> Experiment:
    hits, catalogue = (_sheets(inputs.get(name, []), name, options) for name in ("hits", "catalogue"))
    examples = step(
        "hits_and_catalogue", hits_and_catalogue, hits, catalogue, options.features, stored_as=FRAME_EXAMPLES
    )
    scoring = Scoring({"auc": auc, "hits_marked": hits_marked})
    return Experiment(examples, GroupKFold(options.folds, "artists"), scoring, options.seed, options.repeats)


def hits_and_catalogue(
    hit_sheets: Sequence[SongFile], catalogue_sheets: Sequence[SongFile], names: list[str]
) -> Examples:
    songs, counts = distinct_songs(hit_sheets, names, "hit")
    hits = len(songs)
    if catalogue_sheets:
        catalogue, more = distinct_songs(catalogue_sheets, names, "catalogue")
        known = pc.or_(*(pc.is_in(catalogue[key], songs[key]) for key in ("match", "sound")))
        songs = pa.concat_tables([songs, catalogue.filter(pc.invert(known))]).combine_chunks()
        counts += [*more, Count("known_hits_removed", len(catalogue) + hits - len(songs), "catalogue")]
    if not hits or (catalogue_sheets and len(songs) == hits):
        raise InputError(f"No usable song is left of the {'catalogue, once the hits are removed' if hits else 'hits'}.")
    tags = {name: songs[name].chunk(0) for name in ("artist", "title", GROUP)}
    block = Block(songs["id"].chunk(0), features(songs, names), (np.arange(len(songs)) < hits).astype(np.int8), tags)
    notes = [*lacking_notes([*hit_sheets, *catalogue_sheets], names), ERAS if catalogue_sheets else ONLY_HITS]
    return Examples([block], DatasetMetadata(CLASSES, names, counts, notes))


def new_examples(sources: list[Source], trained: TrainedOn[HitOptions]) -> list[Step[Examples]]:
    sheets = song_files_to_predict(sources, trained.metadata.feature_names)
    return [step("song_rows", song_rows, sheet, names, CLASSES, stored_as=None) for sheet, names in sheets]


def hits_marked(outcome: Outcome) -> Floats:
    """The share of held-out hits that `prediction` marks."""
    return recall(outcome, 1)


def rows(predictions: Predictions, _: list[str]) -> pa.Table:
    answers = {name: predictions.table[name] for name in ("score", "percentile", "p_hit", "nearest_hit")}
    return predicted_songs(predictions, **answers)


def _sheets(sources: list[Source], name: str, options: HitOptions) -> tuple[SongFile, ...]:
    sheets, _ = song_files(sources)
    for feature in options.features if sources else []:
        if not shared_columns(sheets, [feature]):
            raise InputError(f"The input {name!r} has no column {feature!r}. Name it with `rename`, or set `features`.")
    return tuple(sheets)


STUDY = Study(
    question="How much is a song like known hits?",
    options=HitOptions,
    inputs={"hits": "songs", "catalogue": "songs"},
    main_inputs=["hits"],
    experiment=experiment,
    models=models,
    inference=Inference(["songs"], new_examples, rows),
    figures=figures,
    baseline=baseline,
    user_model=user_model,
)

"""What the valence and hit studies both promise: no leak of the label, and no dependence on how a table is saved.

The valence study predicts whether a song sounds positive. The hit study scores how much a song is like known hits. The
fixture `song_files` has the paths of generated songs, lyrics and hits, `songs` is the first as a DataFrame, and
`run_study` runs a study with its keywords as options.
"""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.utils.estimator_checks import check_estimator

from tastemill.learn.trees import BoostedTrees
from tests.studies.songs.results import scores_by_model, write_csv

# Three standard errors of the AUC of a random ranking, with about so many songs in each class.
SONGS_PER_CLASS = 480
CHANCE_TOLERANCE = 3 * np.sqrt(2 / (12 * SONGS_PER_CLASS))


def test_on_shuffled_valence_every_model_is_at_chance_even_with_repeated_songs(song_files, songs, run_study, tmp_path):
    shuffled = songs.assign(valence=np.random.default_rng(0).permutation(songs["valence"]))
    each_twice = write_csv(pd.concat([shuffled, shuffled]), tmp_path / "songs.csv")

    run = run_study("valence", {"songs": each_twice, "lyrics": song_files["lyrics"]})

    aucs = list(scores_by_model(run, "auc", "with_lyrics").values())
    assert aucs == pytest.approx([0.5] * 9, abs=CHANCE_TOLERANCE)


def test_on_hits_drawn_at_random_from_the_catalogue_every_model_is_at_chance(song_files, songs, run_study, tmp_path):
    is_hit = np.random.default_rng(0).random(len(songs)) < 0.4
    hits = write_csv(songs[is_hit], tmp_path / "hits.csv")

    run = run_study("hits", {"hits": hits, "catalogue": song_files["songs"]})

    aucs = list(scores_by_model(run, "auc").values())
    assert aucs == pytest.approx([0.5] * 5, abs=CHANCE_TOLERANCE)


def test_a_reordered_table_in_another_format_gives_the_same_metrics(song_files, songs, run_study, tmp_path):
    # Some songs come twice with different values, so the choice between the copies must not depend on their order.
    songs = pd.concat([songs, songs[:50].assign(energy=0.5)])
    reordered = songs.sample(frac=1, random_state=0)[songs.columns[::-1]].rename(columns=str.upper)
    original = write_csv(songs, tmp_path / "original.csv")
    resaved = write_csv(reordered, tmp_path / "resaved.csv", sep=";", decimal=",", encoding="utf-16")

    def metrics(study, **inputs):
        return run_study(study, inputs, models=["best"], folds=2).metrics.drop(columns="job")

    hits = song_files["hits"]
    assert_frame_equal(metrics("valence", songs=original), metrics("valence", songs=resaved), check_exact=True)
    assert_frame_equal(
        metrics("hits", hits=hits, catalogue=original), metrics("hits", hits=hits, catalogue=resaved), check_exact=True
    )


def test_the_boosted_trees_of_both_studies_pass_the_estimator_checks():
    check_estimator(BoostedTrees(30, {"min_data_in_leaf": 2}), on_skip=None)

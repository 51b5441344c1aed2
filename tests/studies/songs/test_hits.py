"""The hit study, with only known hits and with a catalogue of other songs.

It scores how much a song is like the hits. `prior` is the assumed fraction of hits among songs like the catalogue's,
and `top_share` is the fraction that is predicted to be hits. The fixture `song_files` has the paths of generated songs,
lyrics and hits, `songs` is the first as a DataFrame, and `run_study` runs a study with its keywords as options.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from tastemill import InputError, UsageError
from tastemill.sample import write_sample
from tastemill.studies.hits.features import DEFAULT_FEATURES
from tests.studies.songs.results import data_count, scores_by_model

pytestmark = pytest.mark.xdist_group("hits")  # the tests share runs

PRIOR = 0.02
TOP_SHARE = 0.1


@pytest.fixture(scope="module")
def hits(song_files):
    return pd.read_csv(song_files["hits"])


@pytest.fixture(scope="module")
def hits_only_run(run_study, song_files):
    return run_study("hits", {"hits": song_files["hits"]})


@pytest.fixture(scope="module")
def hits_only_predictions(hits_only_run, song_files, client):
    """The predictions for the generated songs, of a model that saw no catalogue."""
    return hits_only_run.predict(song_files["songs"], client=client)


@pytest.fixture(scope="module")
def catalogue_run(run_study, song_files):
    """A run of every model, whose catalogue also holds all the hits."""
    inputs = {"hits": song_files["hits"], "catalogue": [song_files["songs"], song_files["hits"]]}
    return run_study("hits", inputs, prior=PRIOR, top_share=TOP_SHARE)


@pytest.fixture(scope="module")
def predictions_by_model(catalogue_run, tmp_path_factory, client):
    """Each model's predictions for new songs that are distributed like the catalogue's."""
    new_songs = write_sample("songs", tmp_path_factory.mktemp("new_songs"), 3000, seed=1)
    models = scores_by_model(catalogue_run, "auc")
    return {model: catalogue_run.predict(new_songs, model=model, client=client) for model in models}


def distances_to_hits(songs, hits):
    """Return the distances (songs, hits), over features that are standardised over the hits."""
    mean = hits[DEFAULT_FEATURES].mean()
    deviation = hits[DEFAULT_FEATURES].std(ddof=0)
    return cdist((songs[DEFAULT_FEATURES] - mean) / deviation, (hits[DEFAULT_FEATURES] - mean) / deviation)


def test_without_a_catalogue_there_is_no_auc_or_p_hit(hits_only_run, hits_only_predictions):
    assert {score.metric for score in hits_only_run.record.scores} == {"hits_marked"}
    assert hits_only_predictions["p_hit"].isna().all()


def test_without_a_catalogue_the_median_held_out_hit_scores_a_half(hits_only_run):
    assert hits_only_run.predictions["score"].median() == pytest.approx(0.5, abs=0.05)


def test_without_a_catalogue_the_score_is_a_gaussian_of_the_distance_to_the_nearest_hit(
    hits_only_predictions, hits, songs
):
    artists = hits["artist_name"].to_numpy()
    same_artist = artists[:, None] == artists
    to_other_artists = np.where(same_artist, np.inf, distances_to_hits(hits, hits)).min(axis=1)
    half_height_distance = np.median(to_other_artists)
    to_nearest_hit = distances_to_hits(songs, hits).min(axis=1)
    expected = 0.5 ** ((to_nearest_hit / half_height_distance) ** 2)

    assert hits_only_predictions["score"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_the_nearest_hit_is_named_by_artist_and_title(hits_only_predictions, hits, songs):
    names = hits["artist_name"] + " - " + hits["track_name"]
    nearest_rows = distances_to_hits(songs, hits).argmin(axis=1)

    assert hits_only_predictions["nearest_hit"].tolist() == names[nearest_rows].tolist()


def test_a_model_that_needs_a_catalogue_is_refused_without_one(run_study, song_files):
    with pytest.raises(UsageError, match="needs the input 'catalogue'"):
        run_study("hits", {"hits": song_files["hits"]}, models=["density_ratio"])


def test_known_hits_are_removed_from_the_catalogue(catalogue_run):
    assert data_count(catalogue_run, "known_hits_removed", "catalogue") == 300


def test_a_catalogue_of_only_known_hits_is_refused(run_study, song_files):
    with pytest.raises(InputError, match="once the hits are removed"):
        run_study("hits", {"hits": song_files["hits"], "catalogue": song_files["hits"]})


def test_every_model_ranks_hits_above_the_catalogue(catalogue_run):
    assert min(scores_by_model(catalogue_run, "auc").values()) > 0.55


def test_p_hit_averages_the_prior(predictions_by_model):
    for model, rows in predictions_by_model.items():
        assert rows["p_hit"].mean() == pytest.approx(PRIOR, rel=0.2), model


def test_the_songs_in_the_top_share_are_predicted_to_be_hits(predictions_by_model):
    for model, rows in predictions_by_model.items():
        in_top_share = rows["percentile"] >= 100 * (1 - TOP_SHARE)

        assert rows["prediction"].mean() == pytest.approx(TOP_SHARE, abs=0.05), model
        assert (in_top_share == rows["prediction"]).mean() > 0.995, model

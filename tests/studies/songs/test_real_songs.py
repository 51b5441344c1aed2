"""The valence and hit studies on public tables of songs. The tests are skipped where that data is missing.

The valence study predicts whether a song sounds positive. The hit study scores how much a song is like known hits. The
fixture `run_study` runs a study with its keywords as options.
"""

import pytest

from tastemill import InputError
from tastemill.studies.hits.features import DEFAULT_FEATURES
from tests.studies.songs.results import data_count, scores_by_model

pytestmark = pytest.mark.xdist_group("real_songs")  # the tests share a lake and a run

HITS_WITHOUT_HEADER = "hits/thirty_no_header.csv"


@pytest.fixture(scope="module")
def spotify_run(real_data, run_study):
    """A valence run on Kaggle's 19,000 Spotify songs."""
    return run_study("valence", {"songs": real_data / "songs/spotify19k"}, models=["logistic"])


def test_the_spotify_songs_give_their_known_count_and_accuracy(spotify_run):
    assert 13_900 < data_count(spotify_run, "songs") < 14_100
    assert 0.68 < scores_by_model(spotify_run, "accuracy")["logistic"] < 0.70


@pytest.mark.parametrize("file", ["exportify.csv", "percent_scale.csv"])
def test_every_song_of_a_table_in_another_layout_gets_a_prediction(spotify_run, real_data, client, file):
    rows = spotify_run.predict(real_data / "songs" / file, client=client)

    assert rows["p_positive"].notna().all()


def test_the_billboard_songs_match_their_lyrics_and_give_their_known_accuracy(real_data, run_study):
    folder = real_data / "songs/billboard"

    run = run_study("valence", {"songs": folder / "songs.csv", "lyrics": folder / "lyrics.csv"}, models=["best"])

    assert data_count(run, "songs_with_lyrics") >= 3900
    assert scores_by_model(run, "accuracy", "with_lyrics")["best"] > 0.83


def test_the_tiktok_hits_give_their_known_auc_against_the_spotify_songs(real_data, run_study):
    inputs = {"hits": real_data / "hits/TikTok*", "catalogue": real_data / "songs/spotify19k"}

    run = run_study("hits", inputs, models=["best"])

    assert scores_by_model(run, "auc")["best"] > 0.71


def test_hits_without_a_header_are_read_when_the_job_gives_one(real_data, run_study):
    header = ["title", "artist", "id", *DEFAULT_FEATURES, "time_signature", "picture"]

    run = run_study("hits", {"hits": {"path": real_data / HITS_WITHOUT_HEADER, "header": header}})

    assert data_count(run, "songs", "hit") == 12
    assert data_count(run, "songs_without_features", "hit") == 18


def test_hits_without_a_header_are_otherwise_refused_with_a_hint(real_data, run_study):
    with pytest.raises(InputError, match="`header` if it has no line of names"):
        run_study("hits", {"hits": real_data / HITS_WITHOUT_HEADER})


def test_lyrics_with_broken_quotes_are_refused(real_data, lake, client):
    with pytest.raises(InputError, match="quote"):
        lake.ingest("lyrics", real_data / "songs/bad", client=client, quiet=True)

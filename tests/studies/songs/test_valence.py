"""The valence study: its examples, its models, and what `predict` gives.

It predicts from audio features and lyrics whether a song's valence, Spotify's measure of how positive it sounds, is at
least 0.5. The fixture `song_files` has the paths of generated songs, lyrics and hits, `songs` is the first as a
DataFrame, and `run_study` runs a study with its keywords as options.
"""

import numpy as np
import pandas as pd
import pytest

from tastemill import InputError
from tastemill.learn.examples import concat_blocks
from tests.studies.songs.results import data_count, scores_by_model, write_csv

pytestmark = pytest.mark.xdist_group("valence")  # the tests share runs

# In `new_songs`: the rows that cannot be used, with a part of the note that each should get.
UNUSABLE_ROWS = {
    1: "all zero",
    2: "are empty",
    3: "energy is not a number",
    4: "energy is not from 0 to 1",
    5: "tempo is empty",
}
REJECTED_ROWS = [3, 4]  # ingestion keeps none of their values, not even the title
COPY_OF_FIRST_ROW = 60


@pytest.fixture(scope="module")
def inputs(song_files):
    return {"songs": song_files["songs"], "lyrics": song_files["lyrics"]}


@pytest.fixture(scope="module")
def full_run(run_study, inputs):
    """A run of every model."""
    return run_study("valence", inputs, genre=True, balanced=True)


@pytest.fixture(scope="module")
def small_run(run_study, inputs):
    """A quick run to predict with."""
    return run_study("valence", inputs, models=["lyrics_nb", "best"], folds=2)


@pytest.fixture(scope="module")
def new_songs(song_files):
    """Songs to predict on, of which some are unusable and one is repeated."""
    songs = pd.read_csv(song_files["songs"])[:COPY_OF_FIRST_ROW].drop(columns="valence").astype({"energy": object})
    songs = pd.concat([songs, songs[:1]], ignore_index=True)
    songs.loc[1, "acousticness":"tempo"] = 0
    songs.loc[2, "acousticness":"tempo"] = None
    songs.loc[3, "energy"] = "loud"
    songs.loc[4, "energy"] = 7
    songs.loc[5, "tempo"] = None
    return songs


@pytest.fixture(scope="module")
def new_songs_file(new_songs, tmp_path_factory):
    return write_csv(new_songs, tmp_path_factory.mktemp("new_songs") / "new.csv")


@pytest.fixture(scope="module")
def predicted(small_run, new_songs_file, song_files, client):
    """The predictions of `best` for the new songs, given their lyrics."""
    return small_run.predict([new_songs_file, song_files["lyrics"]], client=client)


def test_each_artist_is_held_out_in_one_fold(full_run):
    assert full_run.predictions.groupby("artist")["fold"].nunique().max() == 1


def test_the_match_rate_is_the_fraction_of_songs_with_lyrics(full_run):
    assert 0.75 < data_count(full_run, "match_rate") < 0.85


def test_the_features_include_what_the_job_asks_for_and_never_valence(full_run):
    features = set(full_run.feature_names)

    assert {"genre", "key"} <= features
    assert features.isdisjoint({"valence", "popularity"})


def test_every_model_beats_the_majority_on_songs_with_lyrics(full_run):
    aucs = scores_by_model(full_run, "auc", "with_lyrics")

    assert aucs.pop("majority") == 0.5
    assert len(aucs) == 8
    assert min(aucs.values()) > 0.58


def test_best_gains_from_the_lyrics(full_run):
    aucs = scores_by_model(full_run, "auc", "with_lyrics")

    assert aucs["best"] > aucs["logistic"] + 0.02


def test_a_lyrics_model_is_not_scored_on_all_songs(full_run):
    assert "lyrics_nb" not in scores_by_model(full_run, "auc")


def test_each_song_gets_its_one_longest_lyric_however_the_names_are_spelled(songs, run_study, tmp_path):
    songs = songs[:100]
    numbers = songs.index.astype(str)
    lyric_names = pd.DataFrame({"artist": "the " + numbers + " BEYONCE feat. X", "song": songs["track_name"]})
    short_lyrics = lyric_names[20:].assign(text="la la love")
    long_lyrics = lyric_names[:80].assign(text="Loving you, the loved one!")
    songs = songs.assign(
        artist_name=numbers + " Beyoncé & Her Orchestra", track_name=songs["track_name"] + " - 2009 Remaster"
    )
    inputs = {
        "songs": write_csv(songs, tmp_path / "songs.csv"),
        "lyrics": write_csv(pd.concat([short_lyrics, long_lyrics]), tmp_path / "lyrics.csv"),
    }

    run = run_study("valence", inputs, models=["majority"])

    stems = concat_blocks(run.examples()).X["words"]
    assert stems.value_counts().to_dict() == {"love love on": 80, "la la love": 20}


def test_songs_without_valence_are_refused(songs, run_study, tmp_path):
    path = write_csv(songs.drop(columns="valence"), tmp_path / "songs.csv")

    with pytest.raises(InputError, match="no column 'valence'"):
        run_study("valence", {"songs": path})


def test_too_few_songs_for_the_folds_are_refused(songs, run_study, tmp_path):
    path = write_csv(songs[:8], tmp_path / "songs.csv")

    with pytest.raises(InputError, match="too few for 5 folds"):
        run_study("valence", {"songs": path})


def test_predict_gives_a_row_for_each_input_row_in_order(predicted, new_songs):
    assert list(predicted) == ["artist", "title", "prediction", "p_positive", "note"]
    assert predicted["title"].drop(REJECTED_ROWS).tolist() == new_songs["track_name"].drop(REJECTED_ROWS).tolist()


def test_predict_gives_an_unusable_row_a_reason_in_place_of_an_answer(predicted):
    assert predicted.index[predicted["prediction"].isna()].tolist() == list(UNUSABLE_ROWS)
    for row, reason in UNUSABLE_ROWS.items():
        assert reason in predicted["note"][row]


def test_predict_gives_a_repeated_song_the_same_answer(predicted):
    assert predicted["p_positive"][COPY_OF_FIRST_ROW] == pytest.approx(predicted["p_positive"][0])


def test_without_lyrics_best_notes_that_it_uses_only_the_audio(small_run, new_songs_file, client):
    rows = small_run.predict(new_songs_file, client=client)

    assert "audio alone decides" in rows["note"][0]


def test_without_lyrics_a_lyrics_model_has_no_answer(small_run, new_songs_file, client):
    rows = small_run.predict(new_songs_file, model="lyrics_nb", client=client)

    assert rows["p_positive"].isna().all()


def test_for_a_file_with_fewer_features_the_model_is_fitted_again_on_those(
    small_run, new_songs, predicted, tmp_path, client, capsys
):
    usable = slice(max(UNUSABLE_ROWS) + 1, None)
    path = write_csv(new_songs[usable][["track_name", "energy", "danceability"]], tmp_path / "few_features.csv")

    rows = small_run.predict(path, client=client)

    assert "so the model is fitted on what there is" in rows["note"][0]
    assert "so the model is fitted on what there is" in capsys.readouterr().err
    assert np.corrcoef(rows["p_positive"], predicted["p_positive"][usable])[0, 1] > 0.7

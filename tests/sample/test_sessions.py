"""Generated listening logs, beside the layout and the statistics of the real data set."""

import pandas as pd
import pytest

from tastemill.ingest.kinds.sessions import SESSIONS
from tastemill.ingest.kinds.tracks import TRACKS
from tastemill.sample import write_sample


@pytest.fixture(scope="module")
def plays_and_tracks(tmp_path_factory):
    """A generated log and its track features, as two data frames."""
    log_file, track_file = write_sample("sessions", tmp_path_factory.mktemp("sessions"), rows=100_000)
    return pd.read_csv(log_file), pd.read_csv(track_file)


def test_the_files_have_the_real_columns(plays_and_tracks):
    plays, tracks = plays_and_tracks

    assert list(plays.columns) == SESSIONS.names
    assert list(tracks.columns) == TRACKS.names


def test_every_played_track_has_features(plays_and_tracks):
    plays, tracks = plays_and_tracks

    assert plays["track_id_clean"].isin(tracks["track_id"]).all()


def test_session_lengths_and_skip_rates_are_near_the_real_ones(plays_and_tracks):
    plays, _ = plays_and_tracks

    mean_length = len(plays) / plays["session_id"].nunique()
    skip_rates = plays[["skip_1", "skip_2", "skip_3"]].mean()
    previous_was_skipped = plays.groupby("session_id")["skip_2"].shift()
    rate_after_a_play, rate_after_a_skip = plays.groupby(previous_was_skipped)["skip_2"].mean()

    assert mean_length == pytest.approx(16.8, rel=0.12)
    assert list(skip_rates) == pytest.approx([0.42, 0.52, 0.65], rel=0.12)
    assert rate_after_a_play == pytest.approx(0.28, rel=0.12)
    assert rate_after_a_skip == pytest.approx(0.75, rel=0.12)

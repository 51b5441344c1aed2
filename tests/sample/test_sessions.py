import pandas as pd
import pytest

from tastemill.ingest.kinds.sessions import SESSIONS
from tastemill.ingest.kinds.tracks import TRACKS
from tastemill.sample import write_sample


def test_a_log_has_the_real_layout_and_statistics(tmp_path):
    log, track_file = write_sample("sessions", tmp_path, rows=100_000)
    plays, tracks = pd.read_csv(log), pd.read_csv(track_file)
    assert (list(plays), list(tracks)) == (SESSIONS.names, TRACKS.names)
    assert plays["track_id_clean"].isin(tracks["track_id"]).all()
    after = plays.groupby(plays.groupby("session_id")["skip_2"].shift())["skip_2"].mean()
    found = [len(plays) / plays["session_id"].nunique(), *plays[["skip_1", "skip_2", "skip_3"]].mean(), *after]
    assert found == pytest.approx([16.8, 0.42, 0.52, 0.65, 0.28, 0.75], rel=0.12)

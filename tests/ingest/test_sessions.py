import gzip
from functools import partial

import pandas as pd
import pytest

from tastemill import InputError
from tastemill.ingest.kinds import sessions
from tastemill.ingest.readers import delimited
from tests.logs import archive, in_second_half, save, save_test_pair, stored_plays


@pytest.fixture
def ingest(lake, client):
    return partial(lake.ingest, "sessions", client=client, quiet=True)


@pytest.fixture
def plays(plays):
    return plays[plays["session_id"].isin(plays["session_id"].unique()[:150])]


def test_a_log_is_stored_as_it_is_in_narrow_types_and_whole_sessions(plays, tmp_path, ingest, lake, tiny_blocks):
    plays.loc[3, "hist_user_behavior_reason_end"], plays.loc[4, "hist_user_behavior_n_seekback"] = "NewReason", 151
    ingest(save(plays, tmp_path / "log.csv"))
    pd.testing.assert_frame_equal(stored_plays(lake), plays)
    parts = [pd.read_parquet(file) for file in lake.files("sessions")]
    assert len(parts) > 10
    assert sum(part["session_id"].nunique() for part in parts) == 150
    assert (parts[0].dtypes["session_position"], parts[0].dtypes["context_switch"]) == ("int8", "bool")


@pytest.mark.parametrize("in_memory", [1 << 30, 50_000])
def test_shuffled_rows_are_put_back_in_their_sessions(
    in_memory, plays, tmp_path, ingest, lake, tiny_blocks, monkeypatch
):
    monkeypatch.setattr(sessions, "STRAYS_IN_MEMORY", in_memory)
    ingest(save(plays.sample(frac=1, random_state=0), tmp_path / "log.csv.gz"))
    found = stored_plays(lake)
    assert (found["session_id"] != found["session_id"].shift()).sum() == 150
    pd.testing.assert_frame_equal(found.sort_values("session_id", kind="stable", ignore_index=True), plays)


@pytest.mark.parametrize("fault", ["lost", "doubled", "unlabelled", "other length"])
def test_an_incomplete_session_goes_to_rejects_as_it_came(fault, plays, tmp_path, ingest, lake, monkeypatch):
    monkeypatch.setattr(delimited, "SLICE_ROWS", 97)
    spoilt = plays.index[plays["session_id"] == plays["session_id"][plays["session_length"] == 10].iloc[0]]
    changed = {
        "lost": lambda: plays.drop(spoilt[4]),
        "doubled": lambda: plays.assign(session_position=plays["session_position"].mask(plays.index == spoilt[4], 4)),
        "unlabelled": lambda: plays.assign(skip_2=plays["skip_2"].astype("boolean").mask(plays.index == spoilt[8])),
        "other length": lambda: plays.assign(session_length=plays["session_length"].mask(plays.index == spoilt[2], 11)),
    }[fault]()
    path = save(changed, tmp_path / "log.csv")
    path.write_text(path.read_text().replace("True", "yes").replace("\n", "\n\n", 3))
    ingest(path)
    pd.testing.assert_frame_equal(stored_plays(lake), plays.drop(spoilt).reset_index(drop=True))
    rejects, text = lake.read("rejects").compute(), path.read_bytes().splitlines()
    assert len(rejects) == 10 - (fault == "lost")
    assert [text[line - 1] for line in rejects["line"]] == list(rejects["record"])
    assert rejects["reason"].str.startswith("incomplete session").all()


def test_an_archive_is_read_as_a_stream_without_its_companions(plays, tmp_path, ingest, lake):
    early = plays["session_id"] < plays["session_id"].iloc[1000]
    one, other = (part.to_csv(index=False).encode() for part in (plays[early], plays[~early]))
    members = {
        "set/._log_0.csv": b"\0\5\26\7",
        "set/log_0.csv": one,
        "set/README": b"?",
        "set/log_1.csv.gz": gzip.compress(other),
    }
    ingest(archive(tmp_path / "set.tar.gz", members))
    pd.testing.assert_frame_equal(stored_plays(lake), plays)
    (tmp_path / "really_csv.tar.gz").write_bytes(gzip.compress(one))
    assert ingest(tmp_path / "really_csv.tar.gz")[0].rows == early.sum()


@pytest.mark.parametrize("damage", ["in a member", "between members", "a later header"])
def test_a_damaged_archive_stores_nothing(damage, plays, tmp_path, ingest):
    text = plays.to_csv(index=False).encode()
    path = archive(tmp_path / "set.tar", {"a.csv": text, "b.csv": text})
    whole, second = path.read_bytes(), 512 + -(-len(text) // 512) * 512
    cases = {"in a member": whole[: second + 9000], "between members": whole[:second]}
    path.write_bytes(cases.get(damage, whole[:second] + b"?" * 512 + whole[second + 512 :]))
    with pytest.raises(InputError, match="archive"):
        ingest(path)
    assert not (tmp_path / "lake/sessions").exists()


def test_the_test_sets_halves_are_whole_in_their_own_way(plays, tmp_path, ingest):
    later = in_second_half(plays)
    sources = ingest(save_test_pair(plays, tmp_path / "test_set"))
    assert [(source.rows, source.rejects) for source in sources] == [(later.sum(), 0), ((~later).sum(), 0)]


def test_tracks_given_as_sessions_are_refused(logs, ingest):
    with pytest.raises(InputError, match="no field 'session_id'"):
        ingest(logs["tracks"])


def test_real_logs_give_the_known_rows(real_data, ingest, lake, client):
    assert ingest(real_data / "sessions/training_set")[0].rows == 67_185
    assert lake.ingest("tracks", real_data / "sessions/track_features", client=client)[0].rows == 175
    with pytest.raises(InputError, match=r"ambiguous date: '1.-07-18' may be .*date_format.*%d-%m-%y"):
        ingest(real_data / "sessions/saved")
    ingest(real_data / "sessions/saved", date_format="%d-%m-%y", table="saved")
    saved = stored_plays(lake, "saved")
    pd.testing.assert_frame_equal(saved, stored_plays(lake)[: len(saved)])

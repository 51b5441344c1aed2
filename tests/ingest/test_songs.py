import pandas as pd
import pytest

import tastemill
from tastemill import InputError
from tastemill.ingest.kinds import in_order
from tastemill.sample import write_sample

EXPECTED = {"artist": "Ann", "title": "One", "energy": 0.81, "valence": 0.07, "tempo": 120, "duration_ms": 225_000}
LAYOUTS = {
    "114k": ",track_id,artists,track_name,duration_ms,energy,valence,tempo\n0,x,Ann,One,225000,0.81,0.07,120",
    "tidytuesday": "track_name,track_artist,energy,valence,tempo,duration_ms\nOne,Ann,.81,.07,120,225000",
    "exportify": "Track Name,Artist Name(s),Duration (ms),Energy,Valence,Tempo\nOne,Ann,225000,0.81,0.07,120",
    "percent": "title,artist,bpm,nrgy,val,dur\nOne,Ann,120,81,7,225",
    "minutes": "title,artist,tempo,energy,valence,duration\nOne,Ann,120,0.81,0.07,3.750",
    "spreadsheet": "Song;Artist;BPM;Energy;Valence;Length\n\n;;;;;\nOne;Ann;120,0;81 %;7%;03:45:00",
}


@pytest.fixture
def read(lake, client, tmp_path):
    def read(text):
        (tmp_path / "songs.csv").write_text(text + "\n")
        lake.ingest("songs", tmp_path / "songs.csv", client=client, quiet=True)
        return lake.read("songs").compute()

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_common_layouts_need_no_option(layout, read):
    assert read(LAYOUTS[layout])[list(EXPECTED)].to_dict("records") == [pytest.approx(EXPECTED)]


def test_keys_modes_and_metres_are_read_in_any_notation(read):
    metres = {"4/4": 4, "3/4": 3, "04-Apr": 4, "4-Mar": 3, "3-Apr": 3, "2019-05-04": 5, "04/01/2021": 1, "43528": 3}
    metres |= {"0/4": 0, "5.0": 5, "2019-04-04 00:00:00": 4}
    keys = {
        "C#": 1,
        "Db": 1,
        "B": 11,
        "Bb": 10,
        "f# minor": 6,
        "C#/Db": 1,
        "0": 0,
        "7.0": 7,
        "A♭": 8,
        "E": 4,
        "-1": None,
    }
    modes = ["Major", "Minor", "1", "0"] * 3
    rows = [f"0.5,{key},{mode},{metre}" for key, mode, metre in zip(keys, modes, metres, strict=False)]
    found = read("\n".join(["energy,key,mode,time_signature", *rows, "0.5,H,1,4"]))
    assert found["time_signature"][:-1].tolist() == list(metres.values())
    assert found["key"][:-1].tolist() == [*list(keys.values())[:-1], pd.NA]
    assert found["mode"][:4].tolist() == [1, 0, 1, 0]
    assert found["unread"].iloc[-1] == "key is not a note or a number up to 11"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Track Name,Artist Name(s),Energy,Valence\nOne,Ann,,", "has audio columns, but they are empty"),
        ("author,subreddit\na,b", "has no audio feature"),
        ("title,energy\nOne,loud", "has no good row"),
    ],
)
def test_a_file_without_audio_is_refused(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_two_files_that_match_by_position_are_one_table_unless_one_was_sorted(tmp_path, client, monkeypatch):
    monkeypatch.setattr(in_order, "PART_ROWS", 64)
    (whole,) = write_sample("songs", tmp_path, 300)
    songs, pair = pd.read_csv(whole), tmp_path / "pair"
    pair.mkdir()
    songs.drop(columns="artist_name").to_csv(pair / "song_data.csv", index=False)
    songs[["track_name", "artist_name"]].to_csv(pair / "song_info.csv", index=False)

    def run(path):
        job = {"study": "valence", "lake": tmp_path / "lake", "inputs": {"songs": path}, "report": False}
        return tastemill.run(job, set={"models": ["logistic"]}, client=client, quiet=True)

    paired = run(pair)
    pd.testing.assert_frame_equal(paired.metrics, run(whole).metrics)
    assert paired.predict(pair, client=client)["artist"].tolist() == songs["artist_name"].tolist()
    songs[["track_name", "artist_name"]][::-1].to_csv(pair / "song_info.csv", index=False)
    with pytest.raises(InputError, match="do not match it row by row"):
        run(pair)

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tastemill.ingest.readers import delimited
from tastemill.ingest.readers.bare_cells import read_bare
from tests.logs import save, stored_plays

FLAGS = {"true": True, "1": True, "false": False, "0": False}
CELLS = {
    pa.bool_(): st.sampled_from(["True", "true", "TRUE", "1", "False", "false", "0"]),
    pa.int16(): st.integers(0, 32_767).map(str),
    pa.string(): st.text("ab_-+T1", min_size=1, max_size=25),
}
SLIPS = ["", ",", "\n", "\r", "x", "-", "2", " ", "\0", "\xe9", "99999"]


def naive(text, types, end):
    rows = [line.split(",") for line in text.split(end)[:-1]]
    valid = {pa.bool_(): "(?i)true|false|0|1", pa.int16(): r"\d{1,7}", pa.string(): "(?s).+"}
    read = {pa.bool_(): lambda cell: FLAGS[cell.lower()], pa.int16(): int, pa.string(): str}
    if not text.endswith(end) or any(len(row) != len(types) for row in rows):
        return None
    columns = list(zip(types, zip(*rows, strict=True), strict=True))
    if all(re.fullmatch(valid[kind], cell) for kind, cells in columns for cell in cells):
        return [list(map(read[kind], cells)) for kind, cells in columns]


@settings(max_examples=400)
@given(st.data(), st.lists(st.sampled_from(list(CELLS)), min_size=2, max_size=6), st.sampled_from(["\n", "\r\n"]))
def test_cells_are_read_as_a_naive_reader_would_or_not_at_all(data, types, end):
    rows = data.draw(st.lists(st.tuples(*map(CELLS.get, types)), min_size=2, max_size=8))
    text = clean = "".join(",".join(row) + end for row in rows)
    if slip := data.draw(st.none() | st.tuples(st.integers(0, len(text)), st.sampled_from(SLIPS), st.integers(0, 2))):
        text = text[: slip[0]] + slip[1] + text[slip[0] + slip[2] :]
    read = read_bare(np.frombuffer(bytearray(text.encode()), np.uint8), types, ",")
    assert read or text != clean
    columns = read and [column.to_pylist() for column in read[0]]
    if read and not any(re.search("[\r\n]", str(cell)) for column in columns for cell in column):  # its caller's check
        assert columns == naive(text, types, end)
        assert list(read[1]) == [0, *(match.end() for match in re.finditer(b"\n", text.encode()))]


@pytest.mark.parametrize("saved", [{}, {"sep": ";", "lineterminator": "\r\n"}, {"sep": "\t"}])
def test_a_long_log_with_flaws_is_stored_as_a_short_one_is(saved, plays, tmp_path, lake, client, monkeypatch):
    plays = plays[: plays.index[plays["session_position"] == 1][200]].iloc[:, ::-1].astype({"date": str})
    for row, (name, value) in enumerate(
        [("date", "1970-01-01"), ("date", "0000-01-01"), ("context_type", " radio"), ("context_type", "a\nb")]
    ):
        plays.loc[600 * row + 500, name] = value
    path, stored = save(plays, tmp_path / "log.csv", **saved), []
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    for table, short in (("short", 10**6), ("long", 1)):
        monkeypatch.setattr(delimited, "SHORT_FILE_BLOCKS", short)
        other = type(lake)(tmp_path / table)
        other.ingest("sessions", path, max_bad_share=0.1, client=client, quiet=True)
        stored.append((stored_plays(other), other.read("rejects").compute()))
    assert stored[0][1]["reason"].str.contains("2000 to 2099").sum() == 2
    for short, long in zip(*stored, strict=True):
        pd.testing.assert_frame_equal(short, long)

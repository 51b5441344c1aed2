"""Reading a table of the lake, above all one whose sources (ingested files) hold some of the same comments.

A source's key is the hash that names it. The fixture `ingest` stores files of comments in the empty `lake`, and returns
a summary of each source. `write` saves records in the format that the path's suffix names.
"""

import os
import sys

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tastemill
from tastemill import InputError, TastemillError, UsageError
from tests.dumps import MAY_2015, comment, comments, write

# A few files, each as the numbers of its comments. A number may repeat within a file and between files.
comment_numbers = st.lists(st.integers(0, 40), min_size=1, max_size=25)
overlapping_files = st.lists(comment_numbers, min_size=2, max_size=4)


def comment_in_file(number, file_number):
    """Return a comment whose score tells its file. Comments are about a day apart, so they span several months."""
    return comment(number, score=file_number, created_utc=1_430_000_000 + number * 99_999)


@given(overlapping_files)
def test_a_comment_is_read_once_from_the_source_with_the_lowest_key(tmp_path_factory, client, files):
    folder = tmp_path_factory.mktemp("overlap")
    lake = tastemill.Lake(folder / "lake")
    for file_number, numbers in enumerate(files):
        write(folder / f"dumps/{file_number}.zst", [comment_in_file(number, file_number) for number in numbers])
    keys = [result.source for result in lake.ingest("comments", folder / "dumps", client=client, quiet=True)]
    expected_file_by_body = {}
    for key in sorted(keys):
        file_number = keys.index(key)
        for number in files[file_number]:
            expected_file_by_body.setdefault(f"comment {number}", file_number)

    rows = lake.read("comments", columns=["body", "score"]).compute()
    months = lake.read("comments", columns="month")  # a column that is in no Parquet file

    assert sorted(zip(rows["body"], rows["score"], strict=True)) == sorted(expected_file_by_body.items())
    assert len(months.compute()) == len(expected_file_by_body)
    assert months.npartitions == 1  # small sources share one


def write_dump_without_ids(folder, start, stop):
    return write(folder / f"{start}.zst", [comment(number, id=None) for number in range(start, stop)])


def test_sources_without_ids_are_read_together_if_their_times_do_not_overlap(tmp_path, ingest, lake):
    ingest([write_dump_without_ids(tmp_path, 0, 10), write_dump_without_ids(tmp_path, 10, 20)])

    assert len(lake.read("comments")) == 20


def test_sources_without_ids_are_refused_if_their_times_overlap(tmp_path, ingest, lake):
    ingest([write_dump_without_ids(tmp_path, 10, 20), write_dump_without_ids(tmp_path, 15, 25)])

    with pytest.raises(InputError, match="cover the same time in 2015-05"):
        lake.read("comments")


@pytest.mark.parametrize(
    ("other_comments", "advice"),
    [
        pytest.param(comments(5, 12), "`export` writes each once", id="partly shared"),
        pytest.param(comments(5), "clean --source", id="all shared"),
    ],
)
def test_ingest_gives_advice_on_sources_that_share_comments(other_comments, advice, tmp_path, ingest, capsys):
    dumps = [write(tmp_path / "a.zst", comments(9)), write(tmp_path / "b.gz", other_comments)]

    ingest(dumps, quiet=False)

    assert advice in capsys.readouterr().err


def test_ingest_is_silent_on_sources_that_share_only_a_time(tmp_path, ingest, capsys):
    simultaneous = comment(99, created_utc=MAY_2015 + 4)
    dumps = [write(tmp_path / "a.zst", comments(9)), write(tmp_path / "b.gz", [simultaneous])]

    ingest(dumps, quiet=False)

    assert "overlap" not in capsys.readouterr().err


def test_duckdb_and_dask_see_the_same_columns(tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", comments(9)))

    relation = duckdb.read_parquet(f"{lake.url}/comments/**/*.parquet", hive_partitioning=True)
    frame = lake.read("comments")

    assert sorted(relation.columns) == sorted(frame.columns)
    assert len(relation) == 9
    assert frame["month"].compute().tolist() == ["2015-05"] * 9


def test_a_dask_query_that_needs_no_column_sees_every_row(tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", comments(9)))

    ones = lake.read("comments").assign(one=1)["one"]

    assert ones.sum().compute() == 9


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_lake_may_lie_in_a_folder_whose_name_is_not_utf8(tmp_path, client):
    lake = tastemill.Lake(tmp_path / os.fsdecode(b"caf\xe9"))
    lake.ingest("comments", write(tmp_path / "a.zst", comments(3)), client=client, quiet=True)

    result = lake.export("comments", tmp_path / "out.csv")

    assert result.rows == 3


def test_a_mistyped_table_or_column_is_refused_with_the_nearest_name(tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", comments(1)))

    with pytest.raises(UsageError, match="Did you mean 'comments'"):
        lake.files("coments")
    with pytest.raises(UsageError, match="Did you mean 'author'"):
        lake.read("comments", columns=["autor"])


def test_a_lake_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "_lake.json").write_text('{"format": 2}')

    with pytest.raises(TastemillError, match="Upgrade"):
        tastemill.Lake(tmp_path)

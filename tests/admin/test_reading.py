import os
import sys

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tastemill
from tastemill import InputError, TastemillError, UsageError
from tests.dumps import comment, comments, write


@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=25), min_size=2, max_size=4))
def test_a_comment_is_read_once_from_the_source_with_the_lowest_key(tmp_path_factory, client, numbers):
    folder = tmp_path_factory.mktemp("overlap")
    lake, expected = tastemill.Lake(folder / "lake"), {}
    for file, held in enumerate(numbers):
        write(folder / f"dumps/{file}.zst", [comment(n, score=file, created_utc=1430000000 + n * 99_999) for n in held])
    sources = lake.ingest("comments", folder / "dumps", client=client, quiet=True)
    for file, _ in sorted(enumerate(sources), key=lambda pair: pair[1].source, reverse=True):
        expected |= {f"comment {number}": file for number in numbers[file]}
    rows = lake.read("comments", columns=["body", "score"]).compute()
    assert sorted(zip(rows["body"], rows["score"], strict=True)) == sorted(expected.items())
    months = lake.read("comments", columns="month")
    assert (len(months.compute()), months.npartitions) == (len(expected), 1)


def test_sources_without_ids_are_refused_only_if_they_overlap(tmp_path, ingest, lake):
    def dump(start, stop):
        return write(tmp_path / f"{start}.zst", [comment(number, id=None) for number in range(start, stop)])

    ingest([dump(0, 10), dump(10, 20)])
    assert len(lake.read("comments")) == 20
    ingest(dump(15, 25))
    with pytest.raises(InputError, match="cover the same time in 2015-05"):
        lake.read("comments")


@pytest.mark.parametrize(
    ("other", "advice"),
    [
        (comments(5, 12), "`export` writes each once"),
        (comments(5), "clean --source"),
        ([comment(99, created_utc=1430438404)], None),
    ],
)
def test_ingest_says_what_two_sources_share(other, advice, tmp_path, ingest, capsys):
    ingest([write(tmp_path / "a.zst", comments(9)), write(tmp_path / "b.gz", other)], quiet=False)
    said = capsys.readouterr().err
    assert advice in said if advice else "overlap" not in said


def test_duckdb_and_dask_see_the_same_columns(tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", comments(9)))
    relation = duckdb.read_parquet(f"{lake.url}/comments/**/*.parquet", hive_partitioning=True)
    frame = lake.read("comments")
    assert (sorted(relation.columns), len(relation)) == (sorted(frame.columns), 9)
    assert frame["month"].compute().tolist() == ["2015-05"] * 9
    assert frame.assign(one=1)["one"].sum().compute() == 9


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_lake_may_lie_in_a_folder_whose_name_is_not_utf8(tmp_path, client):
    lake = tastemill.Lake(tmp_path / os.fsdecode(b"caf\xe9"))
    lake.ingest("comments", write(tmp_path / "a.zst", comments(3)), client=client, quiet=True)
    assert lake.export("comments", tmp_path / "out.csv").rows == 3


def test_a_wrong_name_gets_the_nearest_right_one(tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", comments(1)))
    with pytest.raises(UsageError, match="Did you mean 'comments'"):
        lake.files("coments")
    with pytest.raises(UsageError, match="Did you mean 'author'"):
        lake.read("comments", columns=["autor"])


def test_a_lake_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "_lake.json").write_text('{"format": 2}')
    with pytest.raises(TastemillError, match="Upgrade"):
        tastemill.Lake(tmp_path)

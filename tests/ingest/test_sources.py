import gc
import os
from pathlib import Path

import pandas as pd
import psutil
import pytest
import zstandard

import tastemill
from tastemill import InputError, UsageError
from tastemill.ingest import discovery as files
from tests.dumps import MAY_2015, comment, comments, lines, stored, write


def test_a_renamed_dump_is_not_ingested_again(tmp_path, ingest):
    (first,) = ingest(write(tmp_path / "a.zst", comments(5)))
    (again,) = ingest((tmp_path / "a.zst").rename(tmp_path / "b.zst"))
    assert (first.new, again.new, again.source) == (True, False, first.source)


def test_a_source_keeps_its_key_from_release_to_release(tmp_path, ingest):
    assert ingest(write(tmp_path / "a.ndjson", comments(5)))[0].source == "7ags2d37khwjrqxv"


def test_a_changed_dump_is_a_new_source_even_with_its_old_size_and_time(tmp_path, ingest, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_HASHED_BYTES", 0)
    path = tmp_path / "a.ndjson"
    for score in (1, 2):
        os.utime(write(path, [comment(0, score=score)]), (MAY_2015, MAY_2015))
        assert [ingest(path)[0].new for _ in range(2)] == [True, False]
    assert len(list((tmp_path / "lake/_hashes").iterdir())) == 2


def test_folders_and_globs_find_the_dumps_and_not_their_companions(tmp_path, ingest):
    folder = tmp_path / "[2015] dumps"
    found = [write(folder / "a.zst", comments(3)), write(folder / "more/b.gz", comments(3, 5))]
    for name in ("_SUCCESS", "._a.zst", "README.md", "a.zst.sha256"):
        (folder / name).write_text("no comments")
    write(folder / "_temporary/0/c.gz", comments(5, 9))
    assert [Path(source.file) for source in ingest(folder)] == found
    assert [Path(source.file) for source in ingest(f"{tmp_path}/*dumps/**/*.gz")] == found[1:]
    with pytest.raises(InputError, match=r"No file matches .*\*\.xz"):
        ingest([folder, tmp_path / "*.xz"])


def test_other_fields_get_one_type_in_a_table_of_their_own(tmp_path, ingest, lake):
    edits = [False, True, float(MAY_2015), "false", None]
    dump = write(tmp_path / "a.zst", [comment(n, edited=edit, mine={"a": [n]}) for n, edit in enumerate(edits)])
    (source,) = ingest(dump, columns=["mine", "Edited", "author", "gilded"])
    frame = pd.read_parquet(f"{lake.url}/{source.table}")
    assert source.table == "comments_edited_gilded_mine"
    assert list(frame)[:7] == ["id", "author", "subreddit", "created_utc", "edited", "gilded", "mine"]
    assert (list(frame["edited"][:4]), frame["mine"][1]) == ([0, 1, MAY_2015, 0], '{"a":[1]}')
    with pytest.raises(InputError, match=r"no field 'bdy'\. Did you mean 'body'"):
        ingest(dump, columns=["bdy"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"table": "mine"}, "never mixes options"),
        ({"table": "comments", "columns": []}, "kept for the standard table"),
        ({"table": "metrics"}, "kept for"),
        ({"table": "../outside"}, "cannot name a table"),
        ({"columns": ["month"]}, "cannot be a column"),
        ({"columns": ["a'); DROP"]}, "not the name of a field"),
        ({"colums": []}, "Did you mean 'columns'"),
    ],
)
def test_wrong_options_are_refused(options, cause, tmp_path, ingest):
    dump = write(tmp_path / "a.zst", comments(3))
    ingest(dump, table="mine", columns=["body"])
    with pytest.raises(UsageError, match=cause):
        ingest(dump, **options)


def test_a_file_that_grows_while_it_is_read_stores_nothing(tmp_path, ingest, monkeypatch):
    path, open_file = write(tmp_path / "a.ndjson", comments(3)), files.InputFile.open

    def grow_and_open(file):
        path.write_bytes(lines(comments(4)))
        return open_file(file)

    monkeypatch.setattr(files.InputFile, "open", grow_and_open)
    with pytest.raises(InputError, match="changed while it was read"):
        ingest(path)
    assert not (tmp_path / "lake/comments").exists()


def test_a_streams_window_is_freed_when_it_ends(tmp_path, ingest):
    def dump(number):
        parameters = zstandard.ZstdCompressionParameters(window_log=31)
        with zstandard.open(
            tmp_path / f"{number}.zst", "wb", zstandard.ZstdCompressor(compression_params=parameters)
        ) as file:
            for _ in range(500):
                file.write(lines([comment(number, unread="x" * 1_000_000)]))
        return tmp_path / f"{number}.zst"

    ingest(dump(0))
    before = psutil.Process().memory_info().rss
    gc.disable()
    try:
        for number in range(1, 4):
            ingest(dump(number))
        assert psutil.Process().memory_info().rss - before < 500e6
    finally:
        gc.enable()


def test_the_same_files_are_written_with_any_number_of_threads(dumps, tmp_path, ingest, lake, cli):
    ingest(dumps[0])
    cli("ingest", "comments", dumps[0], "--lake", "other", "--threads", 1)
    others = tastemill.Lake(tmp_path / "other").files("comments")
    assert [Path(file).read_bytes() for file in others] == [Path(file).read_bytes() for file in lake.files("comments")]


@pytest.mark.parametrize(
    ("name", "rows"),
    {
        "RC_2006-01.bz2": 3666,
        "RC_2006-02.bz2": 9095,
        "RC_2006-03.bz2": 13859,
        "RC_2006-01.zst": 3666,
        "RC_2015-11_head.json": 5000,
        "kaggle_layout.sqlite": 5000,
        "RC_2019-10_head.ndjson": 1000,
        "mixed_years.ndjson": 27,
        "api_with_repeats.ndjson": 50,
        "five_subreddits": 9146,
    }.items(),
)
def test_real_dumps_are_read_whole(name, rows, real_data, ingest, lake):
    assert sum(source.rejects for source in ingest(real_data / "reddit" / name)) == 0
    assert len(lake.read("comments")) == len(stored(lake)) == rows


def test_kaggles_layout_gives_the_rows_of_the_dump(real_data, ingest, lake):
    ingest(real_data / "reddit/RC_2015-11_head.json")
    ingest(real_data / "reddit/kaggle_layout.sqlite", table="kaggle")
    assert stored(lake) == stored(lake, "kaggle")
    assert sum(row["author"] == "[deleted]" for row in stored(lake)) == 277


@pytest.mark.parametrize(
    ("name", "cause"),
    {
        "cut_off_frame.zst": "middle of a zstd frame",
        "cut_off_line": "middle of line",
        "damaged_second_stream.bz2": "bzip2 stream",
        "submissions_not_comments.zst": "submissions",
    }.items(),
)
def test_real_bad_files_are_refused(name, cause, real_data, ingest):
    with pytest.raises(InputError, match=cause):
        ingest(real_data / "reddit/bad" / name)

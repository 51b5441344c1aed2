import sqlite3
from contextlib import closing

import pytest

from tastemill import InputError
from tastemill.ingest import source
from tastemill.ingest.readers import sqlite
from tests.dumps import comment, comments, stored, write


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    monkeypatch.setattr(source, "SQLITE_SHARE_BYTES", 20_000)
    monkeypatch.setattr(sqlite, "FETCHED_ROWS", 4)


def change(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


def test_a_database_is_split_across_workers_and_left_untouched(tmp_path, ingest, lake):
    records = [comment(number, body=None if number < 700 else "late text") for number in range(1000)]
    path = write(tmp_path / "a folder?#%41" / "a.sqlite", records)
    before = path.read_bytes()
    ingest(path)
    assert stored(lake) == records
    assert len(lake.files("comments")) > 2
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_column_named_rowid_hides_no_row(tmp_path, ingest):
    assert ingest(write(tmp_path / "a.sqlite", [comment(n, rowid=None) for n in range(9)]))[0].rows == 9


def test_a_comment_that_repeats_in_another_share_is_stored_once(tmp_path, ingest, lake):
    (source,) = ingest(write(tmp_path / "a.sqlite", [*comments(600), *comments(700)]))
    assert (stored(lake), source.repeats) == (comments(700), 600)


def test_text_that_is_not_utf8_is_a_bad_row_unless_it_is_half_an_emoji(tmp_path, ingest, lake):
    records = [comment(0, body=b"cut \xed\xa0\xbc"), comment(1, body=b"caf\xe9"), comment(2, author=None), comment(3)]
    ingest(write(tmp_path / "a.sqlite", records))
    assert stored(lake) == [comment(0, body="cut \ufffd"), comment(3)]
    rejects = lake.read("rejects").compute()
    assert list(zip(rejects["line"], rejects["reason"], strict=True)) == [
        (2, "not UTF-8 (`encoding` names another)"),
        (3, "no author"),
    ]
    assert b"caf\xe9" in rejects["record"][0]


def test_the_table_of_comments_is_found_whatever_its_name_and_layout(tmp_path, ingest):
    script = """
        CREATE TABLE "my ""table" (ID PRIMARY KEY, Author, Subreddit, Created_UTC) WITHOUT ROWID;
        INSERT INTO "my ""table" SELECT id, author, subreddit, created_utc FROM May2015;
        DROP TABLE May2015;
        CREATE TABLE posts (author, subreddit, created_utc, title);"""
    assert ingest(change(write(tmp_path / "a.sqlite", comments(1000)), script))[0].rows == 1000


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE June AS SELECT * FROM May2015", "several tables.*May2015, June"),
        ("ALTER TABLE May2015 RENAME author TO autor", "no field 'author'.*'autor'"),
        ("DELETE FROM May2015", "holds no comments"),
    ],
)
def test_a_wrong_database_is_refused(script, cause, tmp_path, ingest):
    with pytest.raises(InputError, match=cause):
        ingest(change(write(tmp_path / "a.sqlite", comments(10)), script))


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-8192], lambda b: b[:-100], lambda b: b[:40960] + bytes(4096) + b[45056:]]
)
def test_a_damaged_database_stores_nothing(damage, tmp_path, ingest):
    path = write(tmp_path / "a.sqlite", comments(2000))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"damaged|cut off"):
        ingest(path)
    assert not (tmp_path / "lake/comments").exists()


def test_rows_that_are_still_in_the_log_are_not_silently_missed(tmp_path, ingest):
    path = write(tmp_path / "a.sqlite", comments(10))
    with closing(sqlite3.connect(path)) as collector:
        collector.executescript("PRAGMA journal_mode = WAL; UPDATE May2015 SET score = 9")
        with pytest.raises(InputError, match="changes that are still in"):
            ingest(path)

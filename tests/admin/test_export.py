import json

import pandas as pd
import pytest

import tastemill
from tastemill import UsageError
from tastemill.admin import export
from tests.dumps import MAY_2015, comment, comments, lines, stored, write


@pytest.fixture
def overlapping(tmp_path, ingest):
    ingest([write(tmp_path / "a.zst", lines(comments(20)) + b"bad\n"), write(tmp_path / "b.gz", comments(10, 30))])


@pytest.mark.parametrize("name", ["out.csv", "out.ndjson", "out.parquet", "folder"])
def test_an_export_has_each_comment_once_and_can_be_ingested_again(
    name, overlapping, tmp_path, lake, ingest, monkeypatch
):
    monkeypatch.setattr(export, "ROWS_PER_FILE", 5)
    monkeypatch.setattr(export, "CHUNK_ROWS", 5)
    exported = lake.export("comments", tmp_path / name)
    assert (exported.rows, len(exported.files)) == (30, 2 if name == "folder" else 1)
    ingest(tmp_path / name, table="again")
    assert sorted(stored(lake, "again"), key=lambda row: row["id"]) == comments(30)


def test_an_export_goes_to_a_url(overlapping, lake, bucket, s3_server):
    lake.export("comments", f"{bucket}/out.ndjson", columns=["id"], until=MAY_2015 + 1)
    assert s3_server.cat(f"{bucket}/out.ndjson") == b'{"id":"10000"}\n{"id":"10001"}\n'
    assert len(s3_server.find(bucket)) == 1


def test_a_formula_stays_text_in_csv(tmp_path, ingest, lake):
    bodies = ["=1+1", "+1", "-1", "@a", "\t=1", " =1", "\uff1d1", "a=1"]
    ingest(write(tmp_path / "a.zst", [comment(n, body=body, score=-1) for n, body in enumerate(bodies)]))
    lake.export("comments", tmp_path / "out.csv")
    rows = pd.read_csv(tmp_path / "out.csv")
    assert (rows["body"].tolist(), set(rows["score"])) == ([f"'{body}" for body in bodies[:-1]] + ["a=1"], {-1})


def test_pseudonyms_hide_a_name_everywhere_and_follow_the_key(tmp_path, ingest, lake, monkeypatch):
    records = [
        comment(0, author="Al_ice"),
        comment(1, author="[deleted]", subreddit="u_Al_ice", body="ask /u/al\\_ice!"),
    ]
    ingest(write(tmp_path / "a.zst", records))

    def exported():
        lake.export("comments", tmp_path / "out.ndjson", pseudonymise=True)
        assert "ice" not in (tmp_path / "out.ndjson").read_text().lower()
        return pd.read_json(tmp_path / "out.ndjson", lines=True)

    rows = exported()
    name = rows["author"][0]
    assert rows.loc[1, ["author", "subreddit", "body"]].tolist() == ["[deleted]", f"u_{name}", f"ask /u/{name}!"]
    assert exported()["author"][0] == name
    monkeypatch.setenv("TASTEMILL_PSEUDONYM_KEY", "mine")
    assert exported()["author"][0] != name


@pytest.mark.parametrize(
    ("table", "output", "options", "cause"),
    [
        ("comments", "out.xls", {}, "must end in"),
        ("comments", "lake/comments/out.csv", {}, "inside the lake"),
        ("comments", ".", {}, "not empty"),
        ("comments", "out.csv", {"columns": ["bdy"]}, "Did you mean 'body'"),
        ("rejects", "out.csv", {"since": "2015"}, "option of comments"),
        ("rejects", "out.csv", {"pseudonymise": True}, "cannot be pseudonymised"),
    ],
)
def test_a_refused_export_leaves_the_old_file(table, output, options, cause, overlapping, tmp_path, lake):
    (tmp_path / "out.csv").write_text("mine")
    with pytest.raises(UsageError, match=cause):
        lake.export(table, tmp_path / output, **options)
    assert [path.read_text() for path in tmp_path.glob("*out.*")] == ["mine"]


def test_the_commands_show_the_lake_and_export_a_slice(overlapping, cli, tmp_path):
    table, rejects = json.loads(cli("status", "--json").stdout)["tables"]
    assert (table["rows"], table["months"], table["rejects"], rejects["rows"]) == (40, ["2015-05"], 1, 1)
    assert table["bytes"] == sum(path.stat().st_size for path in tmp_path.glob("lake/comments/**/*.parquet"))
    assert "overlap in 10 comments" in cli("status").stdout
    printed = cli("export", "comments", "-o", "out.csv", "--subreddits", "TOPIC1", "--subreddits", "nope").stdout
    assert ("Wrote 10 rows" in printed, "subreddit nope" in printed) == (True, True)
    with pytest.raises(UsageError, match="no lake"):
        tastemill.Lake(tmp_path / "elsewhere").status()

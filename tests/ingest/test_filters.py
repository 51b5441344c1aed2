import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tastemill
from tastemill import InputError, UsageError
from tastemill.ingest.readers import json_lines
from tastemill.ingest.readers import prefilter as sieve
from tests.dumps import MAY_2015, comment, comments, lines, stored, write

NAMES = ["Metal", "metalcore", "a_b-c", "1999", "true", "[deleted]", "Émile", "a/b", 'q"q', "\u212aanye"]


def spelled(value, rng):
    """JSON for a value, in any of the ways that mean the same."""
    if value in ("1999", "true") and rng.random() < 0.5:
        return value
    if not isinstance(value, str) or rng.random() < 0.5:
        return json.dumps(value, ensure_ascii=rng.random() < 0.5).replace("/", rng.choice(["/", "\\/"]))
    escape = rng.choice(["\\u{:04x}", "\\u{:04X}"])
    return '"' + "".join(escape.format(ord(c)) if rng.random() < 0.3 else json.dumps(c)[1:-1] for c in value) + '"'


@given(
    rng=st.randoms(use_true_random=True),
    subreddits=st.none() | st.lists(st.sampled_from([*NAMES[:8], "kanye"]), min_size=1, max_size=2),
    authors=st.none() | st.lists(st.sampled_from([*NAMES[:6], "kanye"]), min_size=1, max_size=3),
    until=st.sampled_from(["2015-05", "2015-06-15", "2015"]),
)
def test_a_filtered_ingest_equals_a_full_one_filtered_afterwards(
    rng, subreddits, authors, until, tmp_path_factory, client, monkeypatch
):
    monkeypatch.setattr(json_lines, "PREFILTER_BLOCK_BYTES", rng.choice([100, 5000, 1 << 20]))
    monkeypatch.setattr(sieve, "MIN_PARSE_BYTES", rng.choice([8000, 1 << 20]))
    records, text = [], ""
    for n in range(300):
        fields = {name: rng.choice([str, str.upper])(rng.choice(NAMES)) for name in ("author", "subreddit", "body")}
        records.append(comment(n, **fields, created_utc=MAY_2015 + n * 30_000))
        members = [
            f"{spelled(key, rng)}{rng.choice([':', ' : '])}{spelled(value, rng)}" for key, value in records[-1].items()
        ]
        text += "{" + ",".join(rng.sample(members, len(members))) + "}\n"
    folder = tmp_path_factory.mktemp("slice")
    dump, lake = write(folder / "a.zst", text.encode()), tastemill.Lake(folder / "lake")
    filters = {"subreddits": subreddits, "authors": authors, "since": "2015-05-03", "until": until}
    lake.ingest("comments", dump, client=client, quiet=True)
    lake.ingest("comments", dump, table="slice", client=client, quiet=True, **filters)
    lake.export("slice", folder / "before.parquet")
    lake.export("comments", folder / "after.parquet", **filters)

    expected = [
        record["id"]
        for record in records
        if all(
            record[field].lower() in map(str.lower, names)
            for field, names in [("subreddit", subreddits), ("author", authors)]
            if names
        )
        and MAY_2015 + 2 * 86_400 <= record["created_utc"] <= pd.Period(until).end_time.timestamp()
    ]
    before, after = (pd.read_parquet(folder / f"{name}.parquet") for name in ("before", "after"))
    pd.testing.assert_frame_equal(before, after)
    assert before["id"].tolist() == expected


def test_thousands_of_names_come_from_a_file_and_those_that_match_nothing_are_reported(tmp_path, cli, lake):
    names = ["Subreddit", "# mine", "r/TOPIC1", "https://www.reddit.com/r/topic2/", *(f"zz{n}" for n in range(3000))]
    (tmp_path / "list.txt").write_text("\r\n".join(names), "utf-16")
    result = cli(
        "ingest", "comments", write(tmp_path / "a.zst", comments(30)), "--subreddits", "@list.txt,aa", "--json"
    )
    (source,) = json.loads(result.stdout)["sources"]
    assert stored(lake, source["table"]) == [record for record in comments(30) if record["subreddit"] != "topic0"]
    assert "No selected row has the subreddit aa, zz0, zz1," in result.stderr


@pytest.mark.parametrize("content", [lines(comments(9))[:-9], lines(comments(4)) + bytes(99) + lines(comments(4, 9))])
def test_a_filter_hides_no_damage(content, tmp_path, ingest):
    with pytest.raises(InputError, match=r"middle of line|zero bytes"):
        ingest(write(tmp_path / "a.ndjson", content), subreddits="other")


def test_a_file_with_no_match_is_an_empty_source(tmp_path, ingest, lake):
    dump = write(tmp_path / "a.zst", comments(9))
    assert [(s.rows, s.new) for _ in range(2) for s in ingest(dump, authors="nobody", table="none")] == [
        (0, True),
        (0, False),
    ]
    assert len(lake.read("none")) == 0


def test_last_counts_back_from_the_newest_month_and_reuses_its_counts(dumps, run):
    run(dumps, models=["logistic"])
    for inputs in ({"table": "comments", "last": "2 months"}, {"path": dumps, "last": "2 months"}):
        recent = run(inputs, models=["logistic"])
        assert "count_activity" not in {item.step for item in recent.work}
        pd.testing.assert_frame_equal(recent.metrics, run(dumps[1:], models=["logistic"]).metrics)
    sliced = run({"table": "comments", "since": "2015-07-16T12:00"}, models=["logistic"])
    assert sliced.metrics.query("metric == 'comments'")["value"].item() == pytest.approx(50_000, abs=3)


def test_the_fan_study_refuses_comments_filtered_by_subreddit(dumps, ingest, run):
    ingest(dumps[0], subreddits=["Metal", "rap"], table="music")
    for inputs in ({"table": "music"}, {"path": dumps, "subreddits": ["Metal"]}):
        with pytest.raises(UsageError, match="filtered by subreddit: it learns from everywhere else"):
            run(inputs)


@pytest.mark.parametrize(
    ("filters", "cause"),
    [
        ({"since": "01/05/2015"}, "year first"),
        ({"since": "2015-06", "until": "2015-05"}, "is after"),
        ({"subreddits": []}, "from 1 to"),
        ({"authors": "@nowhere"}, "Cannot read the list"),
    ],
)
def test_a_wrong_filter_is_refused(filters, cause, ingest):
    with pytest.raises(tastemill.TastemillError, match=cause):
        ingest("a.zst", **filters)


def test_every_character_of_a_name_is_found_as_an_escape(tmp_path, ingest):
    characters = sorted({*sieve.NAME_CHARACTERS, *sieve.NAME_CHARACTERS.upper()})
    records = [
        json.dumps(comment(n, subreddit="x@y")).replace("@", f"\\u{ord(c):04X}") for n, c in enumerate(characters)
    ]
    dump = write(tmp_path / "a.zst", "\n".join([*records, json.dumps(comment(99)), ""]).encode())
    (source,) = ingest(dump, subreddits=[f"x{character}y" for character in sieve.NAME_CHARACTERS])
    assert source.rows == len(characters)

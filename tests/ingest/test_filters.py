"""Ingesting only some comments: those of certain subreddits, authors or dates.

Names are first looked for in the raw bytes of JSON lines, so that most lines are never parsed. That prefilter must
not drop a line that matches, however the line spells the name.

The fixture `ingest` stores files of comments in the empty `lake`, and returns a summary of each file as a *source*.
`run` runs the fan study on comments, with its keywords as options, and `stored` reads a table back as dicts.
"""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tastemill
from tastemill import InputError, UsageError
from tastemill.ingest.readers import json_lines, prefilter
from tests.dumps import MAY_2015, comment, comments, lines, stored, write

KELVIN_SIGN = "\u212a"  # its lower case is the ASCII "k"
ASCII_NAMES = ["Metal", "metalcore", "a_b-c", "1999", "true", "[deleted]"]
NAMES = [*ASCII_NAMES, "Émile", "a/b", 'q"q', f"{KELVIN_SIGN}anye"]
SUBREDDIT_FILTERS = st.lists(st.sampled_from([*ASCII_NAMES, "Émile", "a/b", "kanye"]), min_size=1, max_size=2)
AUTHOR_FILTERS = st.lists(st.sampled_from([*ASCII_NAMES, "kanye"]), min_size=1, max_size=3)


def random_comment(number, rng):
    """Return a comment with odd names. Consecutive numbers are about eight hours apart."""
    names = {}
    for field in ("author", "subreddit", "body"):
        name = rng.choice(NAMES)
        names[field] = rng.choice([name, name.upper()])
    return comment(number, **names, created_utc=MAY_2015 + number * 30_000)


def random_json_value(value, rng):
    """Write a value as JSON, in any of the ways that the reader takes to mean the same."""
    if value in ("1999", "true") and rng.random() < 0.5:
        return value  # some dumps write such a name without quotes
    if not isinstance(value, str) or rng.random() < 0.5:
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
        return text.replace("/", rng.choice(["/", "\\/"]))

    escape = rng.choice(["\\u{:04x}", "\\u{:04X}"])
    text = ""
    for character in value:
        if rng.random() < 0.3:
            text += escape.format(ord(character))
        else:
            text += json.dumps(character)[1:-1]
    return f'"{text}"'


def random_json_line(record, rng):
    """Write a record as a line of JSON, with random escapes, spacing and order of keys."""
    members = []
    for key, value in record.items():
        colon = rng.choice([":", " : "])
        members.append(random_json_value(key, rng) + colon + random_json_value(value, rng))
    rng.shuffle(members)
    return "{" + ",".join(members) + "}\n"


def passes_filters(record, subreddits, authors, since, until):
    """Apply the filters of an ingest to one comment, in the plainest way."""
    if subreddits and record["subreddit"].lower() not in map(str.lower, subreddits):
        return False
    if authors and record["author"].lower() not in map(str.lower, authors):
        return False
    return pd.Period(since).start_time.timestamp() <= record["created_utc"] <= pd.Period(until).end_time.timestamp()


@given(
    rng=st.randoms(use_true_random=True),
    subreddits=st.none() | SUBREDDIT_FILTERS,
    authors=st.none() | AUTHOR_FILTERS,
    until=st.sampled_from(["2015-05", "2015-06-15", "2015"]),
)
def test_a_filtered_ingest_equals_a_full_one_filtered_afterwards(
    rng, subreddits, authors, until, tmp_path_factory, client, monkeypatch
):
    monkeypatch.setattr(json_lines, "PREFILTER_BLOCK_BYTES", rng.choice([100, 5000, 1 << 20]))
    monkeypatch.setattr(prefilter, "MIN_PARSE_BYTES", rng.choice([8000, 1 << 20]))
    records = [random_comment(number, rng) for number in range(300)]
    text = "".join(random_json_line(record, rng) for record in records)
    folder = tmp_path_factory.mktemp("filters")
    dump = write(folder / "a.zst", text.encode())
    lake = tastemill.Lake(folder / "lake")
    filters = {"subreddits": subreddits, "authors": authors, "since": "2015-05-03", "until": until}

    lake.ingest("comments", dump, table="filtered", client=client, quiet=True, **filters)
    lake.export("filtered", folder / "at_ingest.parquet")
    lake.ingest("comments", dump, client=client, quiet=True)
    lake.export("comments", folder / "at_export.parquet", **filters)

    filtered_at_ingest = pd.read_parquet(folder / "at_ingest.parquet")
    filtered_at_export = pd.read_parquet(folder / "at_export.parquet")
    pd.testing.assert_frame_equal(filtered_at_ingest, filtered_at_export)
    expected_ids = [record["id"] for record in records if passes_filters(record, **filters)]
    assert filtered_at_ingest["id"].tolist() == expected_ids


def test_every_character_of_a_name_is_found_as_an_escape(tmp_path, ingest):
    characters = sorted({*prefilter.NAME_CHARACTERS, *prefilter.NAME_CHARACTERS.upper()})
    text = ""
    for number, character in enumerate(characters):
        line = json.dumps(comment(number, subreddit="x@y"))
        text += line.replace("@", f"\\u{ord(character):04X}") + "\n"
    # The prefilter always keeps the last line, so that one must not be among those under test.
    dump = write(tmp_path / "a.zst", text.encode() + lines([comment(99)]))

    (source,) = ingest(dump, subreddits=[f"x{character}y" for character in prefilter.NAME_CHARACTERS])

    assert source.rows == len(characters)


def test_thousands_of_names_come_from_a_file_and_those_that_match_nothing_are_reported(tmp_path, cli, lake):
    unknown_names = [f"zz{number}" for number in range(3000)]
    list_lines = ["Subreddit", "# mine", "r/TOPIC1", "https://www.reddit.com/r/topic2/", *unknown_names]
    (tmp_path / "list.txt").write_text("\r\n".join(list_lines), "utf-16")
    dump = write(tmp_path / "a.zst", comments(30))

    result = cli("ingest", "comments", dump, "--subreddits", "@list.txt,aa", "--json")

    (source,) = json.loads(result.stdout)["sources"]
    assert stored(lake, source["table"]) == [record for record in comments(30) if record["subreddit"] != "topic0"]
    assert "No selected row has the subreddit aa, zz0, zz1," in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(lines(comments(9))[:-9], "middle of line", id="cut off"),
        pytest.param(lines(comments(4)) + bytes(99) + lines(comments(4, 9)), "zero bytes", id="zero bytes"),
    ],
)
def test_damage_is_reported_even_in_lines_that_the_filter_drops(content, message, tmp_path, ingest):
    dump = write(tmp_path / "a.ndjson", content)

    with pytest.raises(InputError, match=message):
        ingest(dump, subreddits="other")


def test_a_file_with_no_match_is_an_empty_source_and_is_not_read_again(tmp_path, ingest, lake):
    dump = write(tmp_path / "a.zst", comments(9))

    (first,) = ingest(dump, authors="nobody", table="none")
    (second,) = ingest(dump, authors="nobody", table="none")

    assert (first.rows, first.new) == (0, True)
    assert (second.rows, second.new) == (0, False)
    assert len(lake.read("none")) == 0


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"since": "01/05/2015"}, "year first"),
        ({"since": "2015-06", "until": "2015-05"}, "is after"),
        ({"subreddits": []}, "from 1 to"),
        ({"authors": "@nowhere"}, "Cannot read the list"),
    ],
)
def test_an_invalid_filter_is_refused(filters, message, ingest):
    with pytest.raises(tastemill.TastemillError, match=message):
        ingest("a.zst", **filters)


def test_a_job_takes_the_last_months_without_recounting_and_can_start_within_a_month(dumps, run):
    """`dumps` are May, June and July 2015, with 100,000 comments each."""
    run(dumps, models=["logistic"])

    of_table = run({"table": "comments", "last": "2 months"}, models=["logistic"])
    of_paths = run({"path": dumps, "last": "2 months"}, models=["logistic"])
    june_and_july = run(dumps[1:], models=["logistic"])
    half_of_july = run({"table": "comments", "since": "2015-07-16T12:00"}, models=["logistic"])

    for last_two_months in (of_table, of_paths):
        assert "count_activity" not in {item.step for item in last_two_months.work}
        pd.testing.assert_frame_equal(last_two_months.metrics, june_and_july.metrics)
    comment_count = half_of_july.metrics.query("metric == 'comments'")["value"].item()
    assert comment_count == pytest.approx(50_000, abs=3)


def test_the_fan_study_refuses_comments_filtered_by_subreddit(dumps, ingest, run):
    ingest(dumps[0], subreddits=["Metal", "rap"], table="music")

    for inputs in ({"table": "music"}, {"path": dumps, "subreddits": ["Metal"]}):
        with pytest.raises(UsageError, match="filtered by subreddit: it learns from everywhere else"):
            run(inputs)

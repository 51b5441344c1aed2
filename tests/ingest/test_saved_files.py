"""A table gives the same rows however it was saved."""

import csv
import io
import json
import os
import random
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tastemill
from tastemill import InputError, UsageError
from tastemill.ingest.readers import delimited, json_array, lines
from tastemill.ingest.readers.dialect import Dialect
from tests.dumps import MAY_2015, comment, comments, stored

BODIES = ["Montréal, déjà vu; à côté", 'she said "it\u2019s fine"\nand left', "5'11\" | tall", "+1", "NA"]
AUTHORS = ["NA", "null", "1999", "007", "True"]
DAY = 86_400
MUTATIONS = int(os.environ.get("MUTATIONS", 6))  # of each file; raise it for a longer search


@pytest.fixture(params=["comments", "activity", "sessions", "tracks"])
def kind(request):
    return request.param


@pytest.fixture
def table(kind, plays, logs):
    rows = pd.DataFrame(
        comment(n, author=AUTHORS[n % 5], body=BODIES[n % 5], score=n * 700 - 9, created_utc=MAY_2015 + n * DAY + 61)
        for n in range(20)
    )
    return {
        "comments": lambda: rows.assign(created_utc=pd.to_datetime(rows["created_utc"], unit="s")),
        "activity": lambda: rows[["author", "subreddit"]].assign(comments=rows["score"] + 10),
        "sessions": lambda: plays[plays["session_id"] < plays["session_id"][60]].astype({"date": "M8[s]"}),
        "tracks": lambda: pd.read_csv(logs["tracks"], nrows=20).round(4),
    }[kind]()


def as_csv(frame, encoding="utf-8", **options):
    return frame.to_csv(**{"index": False, **options}).encode(encoding)


def as_file(method, **options):
    def save(frame):
        getattr(frame, method)(buffer := io.BytesIO(), **options)
        return buffer.getvalue()

    return save


def zipped(frame):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._table.csv", b"\0\5")
        archive.writestr("table.csv", as_csv(frame))
    return buffer.getvalue()


def in_words(frame, true, false):
    return frame.assign(**{name: frame[name].map({True: true, False: false}) for name in frame.select_dtypes(bool)})


def with_thousands(frame, mark):
    counts = [name for name in ("score", "comments") if name in frame]
    return frame.assign(**{name: [f"{n:,}".replace(",", mark) for n in frame[name]] for name in counts})


WAYS = {
    "excel utf-8": lambda frame: as_csv(frame, "utf-8-sig", lineterminator="\r\n"),
    "windows": lambda frame: as_csv(frame, "cp1252", lineterminator="\r\n"),
    "unicode text": lambda frame: as_csv(frame, "utf-16", sep="\t", lineterminator="\r\n"),
    "old mac": lambda frame: as_csv(frame, lineterminator="\r", quoting=csv.QUOTE_NONNUMERIC),
    "german": lambda frame: as_csv(
        with_thousands(in_words(frame, "WAHR", "FALSCH"), "."), sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"
    ),
    "american": lambda frame: as_csv(
        with_thousands(in_words(frame, "Yes", "no"), ","), date_format="%m/%d/%Y %I:%M:%S %p"
    ),
    "month names": lambda frame: as_csv(frame, sep="|", date_format="%d %b %Y %H:%M:%S"),
    "spaced": lambda frame: as_csv(frame, sep="\1", quoting=csv.QUOTE_NONNUMERIC).replace(b"\1", b", "),
    "all quoted": lambda frame: as_csv(frame, quoting=csv.QUOTE_ALL),
    "title and empty rows": lambda frame: b"sep=,\nMy export, 2016\n\n" + as_csv(frame) + b",,,\n\n",
    "joined files": lambda frame: as_csv(frame[:7]) + as_csv(frame[7:]),
    "index column": lambda frame: as_csv(frame, index=True),
    "r row names": lambda frame: as_csv(frame, index=True, index_label=False),
    "other headers": lambda frame: as_csv(
        frame.iloc[:, ::-1].rename(columns=lambda name: f" {name.replace('_', ' ').title()}")
    ),
    "no last line end": lambda frame: as_csv(frame).rstrip(),
    "zip": zipped,
    "xlsx": as_file("to_excel", startrow=2),
    "parquet": as_file("to_parquet"),
    "json lines": as_file("to_json", orient="records", lines=True, date_format="iso"),
    "json array": as_file("to_json", orient="records", indent=2, date_format="iso"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_resaved_file_gives_the_rows_of_the_clean_one(way, kind, table, tmp_path, lake, client):
    for name, content in {"clean": as_csv(table), "saved": WAYS[way](table)}.items():
        (tmp_path / name).write_bytes(content)
        (source,) = lake.ingest(kind, tmp_path / name, table=name, client=client, quiet=True)
        assert (source.rows, source.rejects) == (len(table), 0)
    clean, saved = (pd.read_parquet(f"{lake.url}/{name}").drop(columns="source") for name in ("clean", "saved"))
    pd.testing.assert_frame_equal(saved, clean)
    for name in {"author", "body", "score", "comments", "skip_2", "session_position"} & set(table):
        assert clean[name].tolist() == table[name].tolist()


@given(st.lists(st.text('ab,;" \n\r', min_size=1, max_size=30), min_size=1, max_size=20), st.sampled_from(",;\t"))
def test_quoted_text_survives_any_block_boundary(tmp_path_factory, client, monkeypatch, bodies, separator):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 150)
    folder, records = tmp_path_factory.mktemp("csv"), [comment(n, body=body) for n, body in enumerate(bodies)]
    (folder / "a.csv").write_bytes(as_csv(pd.DataFrame(records), sep=separator, lineterminator="\r\n"))
    lake = tastemill.Lake(folder / "lake")
    lake.ingest("comments", folder / "a.csv", client=client, quiet=True)
    assert stored(lake) == records


def test_a_bad_row_of_a_csv_file_is_kept_with_its_line(tmp_path, ingest, lake):
    rows = ["author,subreddit,created_utc,body", f'a,b,{MAY_2015},"two\nlines"', f"a,b,{MAY_2015},5'11\" tall"]
    (tmp_path / "a.csv").write_text("\n".join([*rows, "a,b", "", f"a,b,{MAY_2015},x,y", "a,b,soon,x", rows[2]]))
    assert ingest(tmp_path / "a.csv")[0].rows == 3
    rejects = lake.read("rejects").compute()
    assert (list(rejects["line"]), rejects["record"][0], rejects["reason"][0]) == (
        [5, 7, 8],
        b"a,b",
        "2 values for 4 columns",
    )


@pytest.mark.parametrize(
    ("content", "cause", "hints"),
    [
        (b"author,subreddit,date\na,b,01/05/2015\n", "may be 2015-01-05 or 2015-05-01", {"date_format": "%d/%m/%Y"}),
        (b"a,b,2015-05-01\n", "`header`", {"header": ["author", "subreddit", "created_utc"]}),
        (b"Wer,subreddit,created_utc\na,b,2015-05-01\n", "no field 'author'", {"rename": {"wer": "author"}}),
        (
            "author,subreddit,created_utc,x\na,b,2015-05-01,déjà été\n".encode() + b"\xe9,b,2015-05-01,\n",
            "mostly UTF-8",
            {"encoding": "utf-8"},
        ),
        ("author,subreddit,created_utc\na,b,2015-05-01\n".encode("cp037"), "no field", {"encoding": "cp037"}),
    ],
)
def test_what_a_file_leaves_open_is_named_and_a_hint_settles_it(content, cause, hints, tmp_path, ingest, lake):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        ingest(tmp_path / "a.csv")
    ingest(tmp_path / "a.csv", **hints)
    assert stored(lake) == [dict.fromkeys(comment(0)) | {"author": "a", "subreddit": "b", "created_utc": MAY_2015}]


@pytest.mark.parametrize("hints", [{"encoding": "klingon"}, {"encoding": "hex"}, {"date_format": "DD/MM/YYYY"}])
def test_a_wrong_hint_is_refused(hints, ingest):
    with pytest.raises(UsageError, match=next(iter(hints.values()))):
        ingest("a.csv", **hints)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'author,subreddit,created_utc\na,b,1430438400\na,"b,1430438400\n', "inside a quote that opens in line 3"),
        (b"author,subreddit,created_utc\na,b,1430438400\na,b", "middle of line 3"),
        (b"author,subreddit,created_utc\na,b,1430438400\na,b\0\0\0,1430438400\n", "zero bytes in line 3"),
        (b"Author,AUTHOR,subreddit,created_utc\na,b,c,1430438400\n", "several columns for 'author'"),
        (json.dumps(comments(3)).encode()[:-1], "middle of its JSON"),
        (json.dumps(comments(3)).encode().replace(b'"id"', b"id"), "not valid JSON in record 1"),
        (b"author,subreddit,created_utc\n" + b"x\n" * 200_000, "more bad rows close together"),
        (b'[{"a":' + b"[" * 100_000, "deeper than the parser's limit"),
        (b'author,subreddit,created_utc\n"' + b"x\n" * 200_000, "longer than the limit"),
        (b'[{"body":"' + b"x" * 3_000_000, "longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_boundless_table_is_refused(content, cause, tmp_path, ingest, monkeypatch):
    for module in (lines, json_array):
        monkeypatch.setattr(module, "MAX_RECORD_LENGTH", 300_000)
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        ingest(tmp_path / "a")


@pytest.mark.parametrize(
    "way", ["windows", "unicode text", "german", "zip", "xlsx", "parquet", "json lines", "json array"]
)
def test_a_mutated_file_gives_rows_or_a_message_that_names_it(way, kind, table, tmp_path, lake, client):
    valid = WAYS[way](table)
    for seed in range(MUTATIONS):
        rng, content = random.Random(seed), bytearray(valid)
        for _ in range(rng.choice([1, 1, 5])):
            start = rng.randrange(rng.choice([len(content), min(len(content), 300)]))
            content[start : start + rng.choice([0, 1, 1, 50])] = rng.choice(
                [rng.randbytes(1), *(bytes([b]) for b in b'"\n\r,\0{['), b""]
            )
        path = tmp_path / f"mutant{seed}"
        path.write_bytes(content[: rng.choice([None, None, rng.randrange(len(content))])])
        try:
            (source,) = lake.ingest(kind, path, client=client, quiet=True)
        except InputError as error:
            assert path.name in str(error)
        else:
            assert 0 < source.rows <= len(table) + 5


def test_a_count_under_another_name_is_not_taken_for_one(tmp_path, lake, client):
    (tmp_path / "a.csv").write_text("author,subreddit,Anzahl\na,b,7\n")
    with pytest.raises(InputError, match="anzahl=comments"):
        lake.ingest("activity", tmp_path / "a.csv", client=client)
    for table, new, count in [("counted", "comments", 7), ("ignored", "_", 1)]:
        lake.ingest("activity", tmp_path / "a.csv", table=table, rename={"anzahl": new}, client=client)
        assert lake.read(table)["comments"].compute().item() == count


def test_a_file_that_was_read_in_two_ways_is_not_counted_twice(tmp_path, lake, client):
    (tmp_path / "a.csv").write_text("author\tsubreddit\tcomments\n'-a\tb\t2.000\na\tb\t7\n")
    lake.ingest("activity", tmp_path / "a.csv", client=client)
    assert lake.read("activity", ["author", "comments"]).compute().to_numpy().tolist() == [["-a", 2000], ["a", 7]]
    lake.ingest("activity", tmp_path / "a.csv", encoding="cp1252", client=client)
    with pytest.raises(InputError, match="twice, read in different ways"):
        lake.read("activity")


def test_a_name_that_an_export_guarded_is_restored_in_a_clean_file_too(tmp_path, lake, client):
    (tmp_path / "a.csv").write_text("author,subreddit,comments\n'-a,b,2\n")
    lake.ingest("activity", tmp_path / "a.csv", client=client)
    assert lake.read("activity")["author"].compute().item() == "-a"


def test_what_a_spreadsheet_has_rounded_is_not_taken_for_exact(tmp_path, ingest):
    rows = ["id,author,subreddit,created_utc", *[f"1.00E+05,a,b,{MAY_2015}"] * 2, "x,a,b,1.43044E+09"]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    (source,) = ingest(tmp_path / "a.csv")
    assert (source.rows, source.rejects) == (2, 1)


def test_real_exports_give_the_known_rows(real_data, ingest, lake, client):
    assert ingest(real_data / "reddit/export_2016.csv")[0].rows == 8000
    assert ingest(real_data / "reddit/thread_array.json")[0].rows == 13
    assert lake.ingest("activity", real_data / "reddit/activity.csv.gz", client=client)[0].rows == 168_700


@settings(max_examples=500)
@given(st.lists(st.sampled_from(['"', '""', ",", "\n", "a", " ", ',"', '",', '"\n']), max_size=20), st.booleans())
def test_records_end_where_the_standard_reader_ends_them(pieces, spaced):
    lines = ("".join(pieces) + "\n").splitlines(keepends=True)
    reader = csv.reader([*lines, "after\n"], skipinitialspace=spaced)
    expected = {reader.line_num for _ in reader} - {len(lines) + 1}
    ends = Dialect(",", spaced, "\n").ends_record(pa.array(lines, pa.binary()))
    assert expected == {n + 1 for n in range(len(lines)) if ends is None or ends[n]}

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tastemill
from tastemill import InputError
from tests.dumps import COMPRESS, MAY_2015, comment, comments, lines, stored, write

COMPRESSED = ["zst", "bz2", "xz", "gz"]


@pytest.mark.parametrize("format", COMPRESS)
def test_every_stream_of_a_file_is_read_whatever_its_name(format, tmp_path, ingest, lake):
    text = lines(comments(90))
    (tmp_path / "dump").write_bytes(b"".join(map(COMPRESS[format], [text[:1000], b"", text[1000:5000], text[5000:]])))
    ingest(tmp_path / "dump")
    assert stored(lake) == comments(90)


def test_skippable_zstd_frames_are_skipped(tmp_path, ingest):
    skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    (tmp_path / "a.zst").write_bytes(skippable + COMPRESS["zst"](lines(comments(5)) + b"\n" * 300_000) + skippable)
    assert ingest(tmp_path / "a.zst")[0].rows == 5


@given(bodies=st.lists(st.text(max_size=300), min_size=1, max_size=12), ascii=st.booleans(), shuffle=st.randoms())
def test_any_text_survives_any_block_boundary(bodies, ascii, shuffle, tmp_path_factory, client, tiny_blocks):
    records = [comment(number, body=f"{body}\U0001f3b8") for number, body in enumerate(bodies)]
    reordered = (dict(shuffle.sample(list(record.items()), len(record))) for record in records)
    folder = tmp_path_factory.mktemp("text")
    dump = write(folder / "a.zst", "\n".join(json.dumps(record, ensure_ascii=ascii) for record in reordered).encode())
    lake = tastemill.Lake(folder / "lake")
    lake.ingest("comments", dump, client=client, quiet=True)
    assert stored(lake) == records


def test_padding_line_ends_and_a_bom_lose_no_row(tmp_path, ingest, lake):
    a, b, c, d, e = (lines([record]).strip() for record in comments(5))
    text = b"\xef\xbb\xbf" + a + b"\r\n\r\n" + b"\0" * 5000 + b + b"\n" + c + b"\0\0" + d + b"\r  \r" + e + b"\n\0\0"
    assert ingest(write(tmp_path / "a.bz2", text))[0].rejects == 0
    assert stored(lake) == comments(5)


def test_half_an_emoji_becomes_a_replacement_character(tmp_path, ingest, lake):
    bodies = ["cut \ud83c", "\udfb8 \U0001f3b8", "\\ud83c \ud83c\U0001f3b8"]
    text = "\n".join(json.dumps(comment(number, body=body)) for number, body in enumerate(bodies))
    ingest(write(tmp_path / "a.zst", text.encode()))
    assert [row["body"] for row in stored(lake)] == ["cut \ufffd", "\ufffd \U0001f3b8", "\\ud83c \ufffd\U0001f3b8"]


@pytest.mark.parametrize(
    "time",
    [MAY_2015, str(MAY_2015), MAY_2015 + 0.75, "2015-05-01 00:00:00 UTC", "2015-05-01T02:00:00+02:00", "2015-05-01"],
)
def test_a_time_may_be_spelled_in_any_of_the_dumps_ways(time, tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", [comment(0, created_utc=time)]))
    assert stored(lake) == comments(1)


def test_only_three_fields_are_required(tmp_path, ingest, lake):
    record = {"author": "null", "subreddit": "1999", "created_utc": MAY_2015}
    ingest(write(tmp_path / "a.gz", [record, record]))
    assert stored(lake) == [dict.fromkeys(comment(0)) | record] * 2


def test_comments_go_to_the_folder_of_their_month(tmp_path, ingest, lake):
    ingest(write(tmp_path / "a.zst", [comment(0), comment(1, created_utc=MAY_2015 - 1), comment(2)]))
    assert list(pd.read_parquet(f"{lake.url}/comments")["month"]) == ["2015-04", "2015-05", "2015-05"]


def test_a_repeated_comment_is_stored_once(tmp_path, ingest, lake, tiny_blocks):
    odd = [comment(50 + n, id=id) for n, id in enumerate(["a", "0a", "A", "t1_a", "x" * 30, "x" * 31])]
    (source,) = ingest(write(tmp_path / "a.zst", [*comments(20), comment(19, body="later"), *odd, *comments(5), *odd]))
    assert (stored(lake), source.repeats) == ([*comments(20), *odd], 12)


def test_a_bad_row_is_kept_as_it_came_with_its_line_and_reason(tmp_path, ingest, lake, tiny_blocks):
    bad = {
        b'{"author": "a", "subre': "not JSON",
        b"[1, 2]": "not a JSON object",
        lines([comment(90, body="é")]).strip().replace("é".encode(), b"\xe9"): "not UTF-8",
        lines([comment(91, author=None)]).strip(): "no author",
        lines([comment(92, created_utc=MAY_2015 * 1000)]).strip(): "created_utc is not a time",
        lines([comment(93, score="many")]).strip(): "score is not a whole number",
        lines([comment(94, author={"name": "a"})]).strip(): "author is not text",
        lines([comment(95, score=1.5)]).strip(): "score is not a whole number",
        b"[" * 100_000: "not JSON",
    }
    dump = write(tmp_path / "a.zst", lines(comments(10)) + b"\n".join(bad) + b"\n" + lines(comments(10, 20)))
    assert ingest(dump)[0].rejects == len(bad)
    assert stored(lake) == comments(20)
    rejects = lake.read("rejects").compute()
    assert (list(rejects["record"]), list(rejects["line"])) == (list(bad), list(range(11, 20)))
    assert all(found.startswith(reason) for found, reason in zip(rejects["reason"], bad.values(), strict=True))
    assert set(rejects["file"]) == {str(dump)}


def test_too_many_bad_rows_fail_the_file_even_if_it_was_stored_under_a_wider_limit(tmp_path, ingest, lake):
    assert ingest(write(tmp_path / "twenty.zst", lines(comments(99)) + b"oops\n" * 20))[0].rejects == 20
    dump = write(tmp_path / "more.zst", lines(comments(99)) + b"oops\n" * 21)
    with pytest.raises(InputError, match=r"(?s)21 bad rows.*line 100: not JSON.*oops"):
        ingest(dump)
    assert len(lake.files("comments")) == len(lake.files("rejects")) == 1
    assert ingest(dump, max_bad_share=0.2)[0].rejects == 21
    with pytest.raises(InputError, match="21 bad rows"):
        ingest(dump)


@pytest.mark.parametrize("format", COMPRESSED)
@pytest.mark.parametrize("damage", ["cut", "last byte cut", "flipped", "zeroed", "header", "trailing"])
def test_a_damaged_later_stream_fails_its_file_and_no_other(format, damage, tmp_path, ingest, lake):
    first, second = (COMPRESS[format](lines(comments(start, start + 500))) for start in (0, 500))
    middle = len(second) // 2
    damaged = {
        "cut": second[:middle],
        "last byte cut": second[:-1],
        "flipped": second[:middle] + bytes([second[middle] ^ 0xFF]) + second[middle + 1 :],
        "zeroed": bytes(len(second)),
        "header": b"?" + second[1:],
        "trailing": second + b"x",
    }
    (tmp_path / "bad").write_bytes(first + damaged[damage])
    with pytest.raises(InputError, match=r"bad (ends in the middle|is damaged)"):
        ingest([tmp_path / "bad", write(tmp_path / "good.zst", comments(3))])
    assert stored(lake) == comments(3)
    assert not list((tmp_path / "lake/_staging").iterdir())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines(comments(9))[:-9], "ends in the middle of line 9"),
        (lines(comments(4)) + bytes(512) + lines(comments(4, 9)), "zero bytes in line 5"),
        (b"", "holds no comments"),
        (b"\x89PNG\r\n\x1a\n", "no field 'author'"),
        (lines([{"author": "a", "subredit": "b", "created_utc": MAY_2015}]), "no field 'subreddit'.*'subredit'"),
        (lines([{"author": "a", "subreddit": "b", "created_utc": MAY_2015, "title": "c"}]), "submissions"),
        (lines([comment(0, created_utc="soon")]), "no good row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_its_cause(content, cause, tmp_path, ingest):
    with pytest.raises(InputError, match=cause):
        ingest(write(tmp_path / "a.ndjson", content))
    assert not (tmp_path / "lake/comments").exists()


def test_a_record_may_be_64_mib_and_no_more(tmp_path, ingest):
    def dump(length):
        return write(tmp_path / f"{length}.zst", [comment(0), comment(1, body="x" * length), comment(2)])

    assert ingest(dump(63 << 20))[0].rows == 3
    with pytest.raises(InputError, match="line 2 is longer than the limit of 64 MiB"):
        ingest(dump(64 << 20))


@pytest.mark.parametrize("at", [0, 4, 30, -3])
def test_a_damaged_bzip2_stream_between_whole_ones_is_refused(at, tmp_path, ingest):
    first, second, third = (bytearray(COMPRESS["bz2"](lines(comments(n, n + 50)))) for n in (0, 50, 100))
    second[at] ^= 0xFF
    (tmp_path / "a.bz2").write_bytes(first + second + third)
    with pytest.raises(InputError, match="bzip2 stream"):
        ingest(tmp_path / "a.bz2")

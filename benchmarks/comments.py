"""Generated dumps to Parquet. Needs the commands `zstd` and `bzip2`."""

import json

import zstandard
from harness import TASTEMILL, Row, agree, checksum, parquet_bytes, peer, race, sample

from tastemill.sample.comments import ZSTD_PARAMETERS

ROWS, MONTH_ROWS = 6_000_000, 54_504_410
COLUMNS = ["id", "author", "subreddit", "created_utc", "score", "parent_id", "link_id", "body"]
ONE_PERCENT = ["gaming", "topic300", "topic301", "topic302"]
# What a row of 2023 has beyond one of 2015. Most of these hold the same value in nearly all real rows too.
LATER_FIELDS = {
    **dict.fromkeys(
        """approved_at_utc approved_by associated_award author_flair_background_color author_flair_template_id
        author_flair_text_color banned_at_utc banned_by collapsed_because_crowd_control collapsed_reason
        collapsed_reason_code comment_type likes mod_note mod_reason_by mod_reason_title num_reports report_reasons
        top_awarded_type unrepliable_reason""".split()
    ),
    **dict.fromkeys(
        """author_is_blocked author_patreon_flair author_premium can_gild can_mod_post collapsed is_submitter locked
        no_follow saved send_replies stickied""".split(),
        False,
    ),
    **{
        name: []
        for name in "all_awardings author_flair_richtext awarders mod_reports treatment_tags user_reports".split()
    },
    "author_flair_type": "text",
    "author_fullname": "t2_8xk2m4qa",
    "gildings": {},
    "permalink": "/r/AskReddit/comments/13x5k2p/what_is_something_that_everyone_should_know/jmfq3zt/",
    "subreddit_name_prefixed": "r/AskReddit",
    "subreddit_type": "public",
    "total_awards_received": 0,
}


def dump(folder, format="zst"):
    return next(sample("comments", folder, ROWS, format).iterdir())


def wide_dump(folder):
    if not (wide := folder / "wide.zst").exists():
        fields = [json.dumps({name: value}, separators=",:")[1:-1] for name, value in LATER_FIELDS.items()]
        before, after = (",".join(half).encode() for half in (fields[::2], fields[1::2]))
        reader = zstandard.open(
            dump(folder), "rt", zstandard.ZstdCompressor(), zstandard.ZstdDecompressor(max_window_size=2**31)
        )
        with (
            reader,
            zstandard.open(folder / "aside", "wb", zstandard.ZstdCompressor(compression_params=ZSTD_PARAMETERS)) as out,
        ):
            while lines := reader.readlines(1 << 24):
                out.write(b"".join(b"{%s,%s,%s}\n" % (before, line.encode()[1:-2], after) for line in lines))
        (folder / "aside").rename(wide)
    return wide


def piped(inflate, file, command):
    return ["bash", "-c", f'set -o pipefail; {inflate} "$0" | "$@"', file, *command]


def against(folder, file, columns, make_peer, rounds):
    ours, theirs, names = folder / "tastemill", folder / "peer", ",".join(COLUMNS[:columns])
    ingest = [*TASTEMILL, "ingest", "comments", file, "--columns", names, "--lake", ours]
    timings = race({ours: ingest, theirs: make_peer(names, theirs / "comments.parquet")}, rounds)
    agree(checksum(ours, names) == checksum(theirs, names))
    return timings, f"files {parquet_bytes(ours) / parquet_bytes(theirs):.2f}x the size"


def against_duckdb(folder, file, columns, inflate, rounds):
    return against(folder, file, columns, lambda *given: piped(inflate, file, peer("duckdb_comments", *given)), rounds)


def zst(folder, rounds):
    for rows, file in {"2015": dump(folder), "2023": wide_dump(folder)}.items():
        for columns, floor in ((8, 1.4), (4, 1.5)):
            timings, note = against_duckdb(folder, file, columns, "zstd -dc --long=31", rounds)
            yield Row(f"zst of {rows} rows, {columns} columns", "zstd into DuckDB", *timings, floor, 2, note)


def script(folder, rounds):
    timings, note = against(folder, dump(folder), 8, lambda *given: peer("json_loads", dump(folder), *given), 1)
    yield Row("zst of 2015 rows, 8 columns", "a `json.loads` script", *timings, 4, 7, note)


def sliced(folder, rounds):
    """The larger dump shows the rate once the start, and the page faults on the window, are behind."""
    for rows in (ROWS, MONTH_ROWS):
        ours, file = folder / "tastemill", next(sample("comments", folder, rows, "zst").iterdir())
        ingest = [*TASTEMILL, "ingest", "comments", file, "--subreddits", ",".join(ONE_PERCENT), "--lake", ours]
        alone = {folder / "peer": ["zstd", "-t", "--long=31", file], folder / "other": peer("decompress", file)}
        timing, *others = race({ours: ingest, **alone}, rounds)
        names = "`zstd -t`", "inflating in Python"
        name, fastest = min(zip(names, others, strict=True), key=lambda pair: pair[1].seconds)
        note = f"{checksum(ours, 'id')[0][0]:,} rows kept"
        yield Row(f"1% of the rows of a zst of {rows / 1e6:.3g}M", name, timing, fastest, 0.7, 0.9, note)


def bz2(folder, rounds):
    timings, note = against_duckdb(folder, dump(folder, "bz2"), 8, "bzip2 -dc", 1)
    yield Row("bz2 to Parquet", "bzip2 into DuckDB", *timings, 1.5, 2, note)


def sqlite(folder, rounds):
    file = dump(folder, "sqlite")
    timings, note = against(folder, file, 8, lambda *given: peer("pandas_sqlite", file, *given), min(rounds, 2))
    yield Row("SQLite to Parquet", "`sqlite3` with pandas", *timings, 4, 6, note)

"""The generated comment dumps that the benchmarks share. Each is written into the working folder once."""

import json
from pathlib import Path

import zstandard
from harness import sample_file, sample_folder

from tastemill.sample.comments import ZSTD_PARAMETERS

DUMP_ROWS = 6_000_000
FULL_MONTH_ROWS = 54_504_410  # the comments of May 2015
SMALL_MONTH_ROWS = 2_000_000

# The fields that a comment of 2023 has beyond one of 2015. Most have the same value in nearly all real rows too.
NULL_FIELDS = """approved_at_utc approved_by associated_award author_flair_background_color author_flair_template_id
author_flair_text_color banned_at_utc banned_by collapsed_because_crowd_control collapsed_reason collapsed_reason_code
comment_type likes mod_note mod_reason_by mod_reason_title num_reports report_reasons top_awarded_type
unrepliable_reason""".split()
FALSE_FIELDS = """author_is_blocked author_patreon_flair author_premium can_gild can_mod_post collapsed is_submitter
locked no_follow saved send_replies stickied""".split()
EMPTY_LIST_FIELDS = "all_awardings author_flair_richtext awarders mod_reports treatment_tags user_reports".split()
FIELDS_OF_2023 = {
    **dict.fromkeys(NULL_FIELDS),
    **dict.fromkeys(FALSE_FIELDS, False),
    **{name: [] for name in EMPTY_LIST_FIELDS},
    "author_flair_type": "text",
    "author_fullname": "t2_8xk2m4qa",
    "gildings": {},
    "permalink": "/r/AskReddit/comments/13x5k2p/what_is_something_that_everyone_should_know/jmfq3zt/",
    "subreddit_name_prefixed": "r/AskReddit",
    "subreddit_type": "public",
    "total_awards_received": 0,
}


def dump_of_2015(folder: Path, format: str = "zst") -> Path:
    """Return the dump that most benchmarks read, with the fields of 2015."""
    return sample_file(folder, "comments", DUMP_ROWS, format)


def dump_of_2023(folder: Path) -> Path:
    """Return a zst dump of the same comments, with the further fields of 2023: half before the others, half after."""
    target = folder / "wide.zst"
    if target.exists():
        return target

    fields = [json.dumps({name: value}, separators=(",", ":"))[1:-1] for name, value in FIELDS_OF_2023.items()]
    before = ",".join(fields[::2]).encode()
    after = ",".join(fields[1::2]).encode()

    def widen(line: str) -> bytes:
        original_fields = line.encode()[1:-2]  # without the braces and the newline
        return b"{%s,%s,%s}\n" % (before, original_fields, after)

    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    compressor = zstandard.ZstdCompressor(compression_params=ZSTD_PARAMETERS)
    unfinished = folder / "wide.unfinished"
    with (
        zstandard.open(dump_of_2015(folder), "rt", dctx=decompressor) as reader,
        zstandard.open(unfinished, "wb", cctx=compressor) as writer,
    ):
        while lines := reader.readlines(1 << 24):
            writer.write(b"".join(map(widen, lines)))
    unfinished.rename(target)
    return target


def full_month(folder: Path) -> Path:
    """Return a zst dump as large as that of May 2015."""
    return sample_file(folder, "comments", FULL_MONTH_ROWS, "zst")


def thirteen_small_months(folder: Path) -> list[Path]:
    """Return the zst dumps of thirteen months, in order."""
    return sorted(sample_folder(folder, "comments", 13 * SMALL_MONTH_ROWS, "zst", files=13).iterdir())

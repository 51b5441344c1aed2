"""Generated comment dumps, in the 2015 layout and in every format that ingest reads."""

from __future__ import annotations

import bz2
import lzma
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard
from isal import igzip

from tastemill.sample.community import Community, base36, community
from tastemill.sample.files import vacant, written_aside
from tastemill.sample.text import bodies

FIRST_MONTH = np.datetime64("2015-05")
BLOCK_ROWS = 100_000
# The window is that of the real dumps. Jobs without overlap keep the compressor's memory small.
ZSTD = zstandard.ZstdCompressionParameters.from_level(
    3, window_log=31, threads=2, job_size=32 << 20, overlap_log=1, enable_ldm=False, write_checksum=True
)
COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    "zst": lambda file: zstandard.ZstdCompressor(compression_params=ZSTD).stream_writer(file),
    "bz2": partial(bz2.BZ2File, mode="wb"),
    "xz": partial(lzma.LZMAFile, mode="wb", preset=1),
    "gz": lambda file: igzip.IGzipFile("", "wb", fileobj=file, mtime=0),
    "ndjson": nullcontext,
}
FORMATS = [*COMPRESSORS, "sqlite"]
KAGGLE_TABLE = """CREATE TABLE May2015(created_utc INTEGER, ups INTEGER, subreddit_id, link_id, name, score_hidden,
author_flair_css_class, author_flair_text, subreddit, id, removal_reason, gilded int, downs int, archived, author,
score int, retrieved_on int, body, distinguished, edited, controversiality int, parent_id)"""


def write_comments(folder: Path, rows: int, seed: int, format: str, months: int) -> list[Path]:
    """Write `rows` comments, divided among one file for each month."""
    calendar = FIRST_MONTH + np.arange(months).astype("timedelta64[M]")
    paths = vacant([folder / f"RC_{month}.{format}" for month in calendar])
    people = community(rows // months, seed)
    for index, (month, path) in enumerate(zip(calendar, paths, strict=True)):
        blocks = _month(people, month, (rows + index) // months, escaped=format != "sqlite")
        with written_aside(path) as unfinished:
            if format == "sqlite":
                _write_sqlite(unfinished, blocks)
                continue
            with unfinished.open("wb") as file, COMPRESSORS[format](file) as stream:
                for block in blocks:
                    stream.write(_json_lines(block))
    return paths


def _month(people: Community, month: np.datetime64, rows: int, escaped: bool) -> Iterator[pa.Table]:
    start, end = np.array([month, month + np.timedelta64(1, "M")]).astype("datetime64[s]").astype(np.int64)
    subreddit_ids = _joined("t5_", base36(np.arange(len(people.subreddits)) + 36**4 * 2))
    flairs = pa.array([None, "default", "fan", "Team Blue", "verified"])
    for first in range(0, rows, BLOCK_ROWS):
        rng = np.random.default_rng([people.seed, start, first])
        position = np.arange(first, min(first + BLOCK_ROWS, rows))
        size = len(position)
        author, subreddit = people.draw(size, rng)
        number = start * 40 + position
        ids = base36(number)
        thread = _joined("t3_", base36(np.maximum(number // 12 // 36 - rng.geometric(0.0005, size), 0)))
        earlier = _joined("t1_", base36(number - rng.geometric(0.00003, size)))
        time = (start + position * (end - start) // rows + rng.integers(-1, 2, size)).clip(start, end - 1)
        score = np.rint(rng.pareto(1.2, size) * 2 - rng.exponential(0.4, size)).clip(max=6000).astype(np.int64) + 1
        flair = flairs.take(np.maximum(author % 12 - 7, 0))
        zero, no, nothing = np.zeros(size, np.int64), np.zeros(size, bool), pa.nulls(size, pa.string())
        yield pa.table(
            {
                "created_utc": pa.array(time).cast(pa.string()),
                "ups": score,
                "subreddit_id": subreddit_ids.take(subreddit),
                "link_id": thread,
                "name": _joined("t1_", ids),
                "score_hidden": no,
                "author_flair_css_class": flair,
                "author_flair_text": flair,
                "subreddit": people.subreddits.take(subreddit),
                "id": ids,
                "removal_reason": nothing,
                "gilded": zero,
                "downs": zero,
                "archived": no,
                "author": people.authors.take(author),
                "score": score,
                "retrieved_on": end + position // 60,
                "body": pc.if_else(author == len(people.authors) - 1, "[deleted]", bodies(size, rng, escaped)),
                "distinguished": nothing,
                "edited": no,
                "controversiality": (rng.random(size) < 0.02).astype(np.int64),
                "parent_id": pc.if_else(rng.random(size) < 0.4, thread, earlier),
            }
        )


def _joined(*pieces: Any) -> pa.StringArray:
    return pc.binary_join_element_wise(*pieces, "")


def _json_lines(block: pa.Table) -> pa.Buffer:
    """The strings in `block` are escaped already."""
    pieces: list[Any] = []
    for name, chunks in zip(block.column_names, block.columns, strict=True):
        column = chunks.chunk(0)
        value = _joined('"', column, '"') if column.type == pa.string() else column.cast(pa.string())
        pieces += [f'{"," if pieces else "{"}"{name}":', value.fill_null("null")]
    _, offsets, characters = _joined(*pieces, "}\n").buffers()
    return characters[: np.frombuffer(offsets, np.int32)[len(block)]]


def _write_sqlite(path: Path, blocks: Iterator[pa.Table]) -> None:
    import adbc_driver_sqlite.dbapi

    with adbc_driver_sqlite.dbapi.connect(str(path)) as database, database.cursor() as cursor:
        cursor.execute(KAGGLE_TABLE)
        for block in blocks:
            cursor.adbc_ingest("May2015", block, mode="append")
        database.commit()

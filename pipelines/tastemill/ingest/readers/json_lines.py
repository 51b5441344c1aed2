"""JSON lines: a block is parsed at once, and then one by one the few lines that need it."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tastemill.ingest.columns import check_columns
from tastemill.ingest.convert import NOT_UTF8, convert, detect_locale, mend_surrogates, query, respelled
from tastemill.ingest.fields import Batch, Fields, InputTable, ReadSpec, Reject
from tastemill.ingest.locale_format import LocaleFormat
from tastemill.ingest.readers.decompress import DamagedStream
from tastemill.ingest.readers.lines import Block, Records, record_blocks
from tastemill.ingest.readers.prefilter import make_sieve, sieved
from tastemill.ingest.readers.slicing import parse_in_slices
from tastemill.ingest.readers.text import PeekableStream

BLOCK_BYTES = 32 << 20  # DuckDB takes a few milliseconds to plan each
PREFILTER_BLOCK_BYTES = 16 << 20  # more of it is still in the cache when it is searched
SLICE_LINES = 100_000
SAMPLED_LINES = 1000
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def read_json_lines(stream: PeekableStream, name: str, wanted: ReadSpec, padded: bool) -> InputTable:
    """`padded`: NUL bytes may stand between records. Some real dumps have them, under their checksum."""
    newline = b"\r" if b"\r" in stream.head and b"\n" not in stream.head else b"\n"
    sample = [_mend(line.strip(b"\0")) for line in stream.head.split(newline, SAMPLED_LINES)[:SAMPLED_LINES]]
    layouts = list(dict.fromkeys(_keys(sample)))
    names = list(dict.fromkeys(key for keys in layouts for key in keys))
    # A field that the first records lack may still come later, under its own name.
    found = check_columns(names, wanted) if layouts else {}
    for keys in layouts if wanted.fields.from_dumps else []:
        wanted.fields.check_names({key.lower().replace("_", "") for key in keys}, set(found))
    wanted_keys = [names[found[field]] if field in found else field for field in wanted.fields.schema.names]

    parser = _Parser(wanted.fields, wanted_keys, None, padded, newline)
    spelling = detect_locale(parser.texts(pa.array(sample, pa.binary())), wanted)
    if not spelling.plain_dates or spelling.decimal != "." or not wanted.fields.from_dumps:
        parser = replace(parser, spelling=spelling)
    sieve = None if parser.spelling else make_sieve(wanted.selection, padded)
    if sieve:
        parse = sieved(
            record_blocks(stream, PREFILTER_BLOCK_BYTES, newline), sieve, parser.parse_all, wanted.fields.schema
        )
    else:
        parse = (partial(parser.parse_block, block) for block in record_blocks(stream, BLOCK_BYTES, newline))
    return InputTable(name, frozenset(found), parse)


@dataclass(frozen=True)
class _Parser:
    fields: Fields
    keys: list[str]
    spelling: LocaleFormat | None  # None: values are converted as they are, in one pass
    padded: bool
    newline: bytes

    def parse_block(self, block: Block) -> Batch:
        return self.parse_all(block.records())

    def parse_all(self, records: Records) -> Batch:
        return parse_in_slices(self.parse, records, SLICE_LINES)

    def parse(self, records: Records) -> Batch:
        rows, reasons = self._convert(records.text)
        if not reasons:
            return Batch(rows, [], records.take)

        retries = [
            (row, text) for row in reasons for text in self._split(records.text[row].as_py(), records.lines[row])
        ]
        mended = [_mend(text) for _, text in retries]
        more_rows, more_reasons = self._convert(pa.array(mended, pa.binary()))
        rejects = []
        for retry, reason in more_reasons.items():
            (row, text), flaw = retries[retry], _flaw(mended[retry])
            if flaw and text.lstrip().startswith(b"{") and not records.text[row].as_py().endswith(self.newline):
                raise DamagedStream(f"ends in the middle of line {records.lines[row]:,}")
            rejects.append(Reject(int(records.lines[row]), flaw or reason, text))

        came_from = np.array([*range(len(rows)), *(row for row, _ in retries)], np.intp)
        good = np.delete(np.arange(len(came_from)), [*reasons, *(len(rows) + retry for retry in more_reasons)])
        good = good[np.argsort(came_from[good], kind="stable")]
        kept = pa.concat_tables([rows, more_rows]).take(good)
        return Batch(kept, rejects, lambda wanted: records.take(came_from[good[wanted]]))

    def texts(self, lines: pa.BinaryArray) -> pa.Table:
        return query(f"FROM {self._extraction()}", _as_table(lines)).rename_columns(self.fields.schema.names)

    def _convert(self, lines: pa.BinaryArray) -> tuple[pa.Table, dict[int, str]]:
        if self.spelling:
            return convert(respelled(self.texts(lines), self.fields, self.spelling), self.fields)
        return convert(_as_table(lines), self.fields, self._extraction())

    def _extraction(self) -> str:
        pointers = (key.replace("~", "~0").replace("/", "~1").replace("'", "''").replace("\0", "") for key in self.keys)
        paths = ", ".join(f"'/{pointer}'" for pointer in pointers)
        columns = ", ".join(f"found[{n + 1}]" for n in range(len(self.keys)))
        return f"(SELECT {columns} FROM (SELECT try(json_extract_string(line, [{paths}])) AS found FROM records))"

    def _split(self, line: bytes, number: int) -> Iterator[bytes]:
        if b"\0" in line and not self.padded:
            raise DamagedStream(f"has a run of zero bytes in line {number:,}")
        return (text for text in re.split(b"[\0\r\n]+", line) if text.removeprefix(codecs.BOM_UTF8).strip())


def _as_table(lines: pa.BinaryArray) -> pa.Table:
    return pa.Table.from_arrays([lines.view(pa.string())], ["line"])  # DuckDB checks UTF-8 as it parses


def _keys(lines: list[bytes]) -> Iterator[tuple[str, ...]]:
    for line in lines:
        try:
            yield tuple(_OBJECT.decode(line))
        except (ValueError, RecursionError):
            continue


def _mend(record: bytes) -> bytes:
    record = record.removeprefix(codecs.BOM_UTF8).rstrip().removesuffix(b",")
    return mend_surrogates(record, escaped=True) or record


def _flaw(record: bytes) -> str | None:
    try:
        value: Any = msgspec.json.decode(record.decode())
    except UnicodeDecodeError:
        return NOT_UTF8
    except (ValueError, RecursionError) as error:
        return f"not JSON ({error})"
    return None if isinstance(value, dict) else "not a JSON object"

"""CSV and its relatives. A block takes the fastest way that can read it: typed, as text, row by row."""

from __future__ import annotations

import codecs
import csv
import itertools
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tastemill.ingest.columns import TITLE_ROWS
from tastemill.ingest.convert import MAX_EPOCH_SECONDS, MIN_EPOCH_SECONDS, batch_from_text, decode_utf8, detect_locale
from tastemill.ingest.fields import Batch, Fields, InputTable, ReadSpec
from tastemill.ingest.locale_format import LocaleFormat
from tastemill.ingest.readers.cells import Layout, find_layout
from tastemill.ingest.readers.decompress import DamagedStream
from tastemill.ingest.readers.dialect import Dialect, judge_dialect
from tastemill.ingest.readers.lines import MAX_RECORD_LENGTH, Block, Records, record_blocks, value_bytes
from tastemill.ingest.readers.slicing import parse_in_slices
from tastemill.ingest.readers.text import PeekableStream
from tastemill.lake.schemas import TIME

BLOCK_BYTES = 16 << 20
SLICE_ROWS = 30_000
SAMPLED_ROWS = 2000
HEADER_BYTES = 256 << 10


def read_delimited(stream: PeekableStream, name: str, wanted: ReadSpec) -> InputTable:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_LENGTH))
    if stream.head.startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))
    head = stream.head[:HEADER_BYTES].decode("utf-8-sig", "replace")
    if not head.strip():
        return InputTable(name, frozenset(), iter([]))
    dialect = judge_dialect(head, wanted)
    blocks = record_blocks(stream, BLOCK_BYTES, dialect.newline.encode(), dialect.ends_record)
    first = next((records for block in blocks if len((records := block.records()).text)), None)
    assert first

    rows = dialect.cells(first[: TITLE_ROWS + SAMPLED_ROWS])
    layout = find_layout(rows, wanted)
    first = first[layout.skipped :]
    # Dates often come in order, so the ones that tell day from month may lie far down.
    spread = first.take(np.arange(0, len(first.text), len(first.text) // SAMPLED_ROWS + 1))
    sample, _ = decode_utf8(layout.texts([cells for cells in dialect.cells(spread) if not layout.is_filler(cells)])[0])
    parser = _Parser(
        wanted.fields, layout, dialect, detect_locale(sample, wanted, "," if dialect.separator == ";" else ".")
    )
    later = (partial(parser.parse_block, block) for block in blocks)
    parse = itertools.chain([partial(parser.parse, first)], later)
    return InputTable(name, frozenset(layout.found), parse)


@dataclass(frozen=True)
class _Parser:
    fields: Fields
    layout: Layout
    dialect: Dialect
    spelling: LocaleFormat

    def parse_block(self, block: Block) -> Batch:
        return self.parse(block.records())

    def parse(self, records: Records) -> Batch:
        if len(records.text) and self._types:
            rows = self._arrow(records, self._types, check_utf8=False)
            if rows is not None and (clean := self._clean(rows)) is not None:
                return Batch(clean, [], records.take)
        return parse_in_slices(self._parse_text, records, SLICE_ROWS)

    def _parse_text(self, records: Records) -> Batch:
        if not records.content.min(initial=1):
            line = records.lines[pc.index(pc.match_substring(records.text, "\0"), True).as_py()]
            raise DamagedStream(f"has a run of zero bytes in line {line:,}")
        as_text = dict.fromkeys(self.layout.found, pa.string())
        if len(records.text) and not self.dialect.spaced and (texts := self._arrow(records, as_text)) is not None:
            batch = batch_from_text(texts, self.fields, self.spelling, records.take)
            if not batch.rejects and not self._has_header(texts):
                return batch
        return self._row_by_row(records)

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        """In the file's order. Empty if its text needs respelling."""
        schema, spelling, found = self.fields.schema, self.spelling, self.layout.found
        if self.dialect.spaced or not spelling.plain_dates or spelling.decimal != "." or TIME in schema.types:
            return {}
        return {name: schema.field(name).type for name in sorted(found, key=found.__getitem__)}

    def _clean(self, rows: pa.Table) -> pa.Table | None:
        """With all fields. None if a row needs the care of the slower ways."""
        schema = self.fields.schema
        if any(rows[name].null_count for name in self.fields.required) or self._has_header(rows):
            return None
        if not self.fields.required and all(column.null_count for column in rows.columns):  # a row may be empty
            return None
        # The next way checks UTF-8, trims spaces and drops an export's apostrophe. A negative byte is not ASCII.
        texts = (chunk for column in rows.columns if column.type == pa.string() for chunk in column.chunks)
        if any(value_bytes(chunk).view(np.int8).min(initial=127) <= ord("'") for chunk in texts):
            return None
        if any(pc.any(pc.is_nan(column)).as_py() for column in rows.columns if column.type == pa.float32()):
            return None
        days = (column.cast(pa.int32()) for column in rows.columns if column.type == pa.date32())
        ends = (day for column in days for day in pc.min_max(column).as_py().values() if day is not None)
        if not all(MIN_EPOCH_SECONDS <= day * 86_400 <= MAX_EPOCH_SECONDS for day in ends):
            return None
        columns = [rows[f.name] if f.name in self.layout.found else pa.nulls(len(rows), f.type) for f in schema]
        return pa.Table.from_arrays(columns, schema=schema)

    def _arrow(self, records: Records, types: dict[str, pa.DataType], check_utf8: bool = True) -> pa.Table | None:
        """None unless each record gives one row of these types."""
        labels = {str(self.layout.found[name]): kind for name, kind in types.items()}
        names = list(map(str, range(len(self.layout.names))))
        try:
            rows = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(records.content)),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=4 << 20),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.separator, newlines_in_values=records.spans_lines),
                pyarrow.csv.ConvertOptions(
                    column_types=labels,
                    include_columns=list(labels),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=check_utf8,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return rows.rename_columns(list(types)) if len(rows) == len(records.text) else None

    def _has_header(self, rows: pa.Table) -> bool:
        """Where all fields are text, a repeated header would pass for a row."""
        if any(self.fields.schema.field(name).type != pa.string() for name in self.layout.found):
            return False
        field, column = next(iter(self.layout.found.items()))
        return bool(pc.any(pc.ends_with(rows[field], self.layout.names[column])).as_py())

    def _row_by_row(self, records: Records) -> Batch:
        rows = self.dialect.cells(records)
        # In a file of one column, "" is a row with an empty value, whose place matters where no field is required.
        gap = [""] if len(self.layout.names) == 1 and not self.fields.required else None
        data = [row for row, cells in enumerate(rows) if cells == gap or not self.layout.is_filler(cells)]
        raw, ragged = self.layout.texts([rows[row] for row in data])
        if len(data) - 1 in ragged and not records.text[data[-1]].as_py().endswith((b"\n", b"\r")):
            raise DamagedStream(f"ends in the middle of line {records.lines[data[-1]]:,}")
        texts, reasons = decode_utf8(raw)
        return batch_from_text(
            texts, self.fields, self.spelling, records.take(np.array(data, np.intp)).take, reasons | ragged
        )

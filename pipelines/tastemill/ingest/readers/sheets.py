"""Spreadsheets: the sheet whose header fits best."""

from __future__ import annotations

import itertools
import zipfile
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from tastemill.engine.task import report_progress
from tastemill.errors import UnreadableError
from tastemill.ingest.columns import TITLE_ROWS
from tastemill.ingest.convert import batch_from_text, decode_utf8, detect_locale, records_as_json
from tastemill.ingest.fields import Batch, InputTable, ReadSpec
from tastemill.ingest.readers.cells import Cells, Layout, find_layout, header_row

BATCH_ROWS = 50_000
LARGEST_WORKBOOK = 2 << 30  # unpacked: a sheet is held whole


def read_workbook(file: Any, name: str, wanted: ReadSpec) -> InputTable:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(file) and sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > LARGEST_WORKBOOK:
        raise UnreadableError(f"unpacks to more than the limit of {LARGEST_WORKBOOK >> 30} GiB", "Save it as CSV.")
    file.seek(0)
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        sheets = [workbook.get_sheet_by_name(title, load_merged_cells=False) for title in workbook.sheet_names]
    except CalamineError as error:
        raise UnreadableError(f"is not a workbook that can be read ({error})") from None
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        return InputTable(name, frozenset(), iter([]))
    tops = [list(itertools.islice(_rows(sheet), TITLE_ROWS)) for sheet in sheets]
    scores = [header_row(top, wanted)[0] for top in tops]
    best = scores.index(max(scores))
    layout = find_layout(tops[best], wanted)
    if scores.count(max(scores)) > 1:
        titles = ", ".join(sheet.name for sheet, score in zip(sheets, scores, strict=True) if score == max(scores))
        raise UnreadableError(
            f"has several sheets of {wanted.fields.kind}: {titles}", "Save each as a file of its own."
        )
    return InputTable(name, frozenset(layout.found), _blocks(_rows(sheets[best]), layout, wanted))


def _blocks(rows: Iterator[Cells], layout: Layout, wanted: ReadSpec) -> Iterator[Callable[[], Batch]]:
    data = (
        (line, cells) for line, cells in enumerate(rows, 1) if line > layout.skipped and not layout.is_filler(cells)
    )
    fields, spelling = wanted.fields, None
    while batch := list(itertools.islice(data, BATCH_ROWS)):
        report_progress()
        lines, cells = zip(*batch, strict=True)
        texts, _ = decode_utf8(layout.texts(cells)[0])
        spelling = spelling or detect_locale(texts, wanted)
        yield partial(batch_from_text, texts, fields, spelling, records_as_json(texts, np.array(lines)))


def _rows(sheet: Any) -> Iterator[Cells]:
    return ([_text(value) for value in row] for row in sheet.iter_rows())


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value)

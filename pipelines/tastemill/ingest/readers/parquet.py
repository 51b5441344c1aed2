"""Parquet files of any types: their values are read as the text that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tastemill.engine.task import report_progress
from tastemill.ingest.columns import check_columns
from tastemill.ingest.convert import batch_from_text, decode_utf8, detect_locale, records_as_json
from tastemill.ingest.fields import Batch, InputTable, ReadSpec
from tastemill.ingest.readers.decompress import DamagedStream

BATCH_ROWS = 100_000


def read_parquet(file: Any, name: str, wanted: ReadSpec) -> InputTable:
    with _parquet_errors():
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        names = parquet.schema_arrow.names
    columns = {field: names[position] for field, position in check_columns(names, wanted).items()}
    return InputTable(name, frozenset(columns), _blocks(parquet, columns, wanted))


def _blocks(parquet: pq.ParquetFile, columns: dict[str, str], wanted: ReadSpec) -> Iterator[Callable[[], Batch]]:
    fields, spelling, first = wanted.fields, None, 1
    with _parquet_errors():
        for batch in parquet.iter_batches(BATCH_ROWS, columns=list(columns.values()), use_threads=False):
            report_progress()
            raw = pa.table({field: _as_bytes(batch[column]) for field, column in columns.items()})
            texts, reasons = decode_utf8(raw)
            spelling = spelling or detect_locale(texts, wanted)
            yield partial(
                batch_from_text, texts, fields, spelling, records_as_json(raw, first + np.arange(len(raw))), reasons
            )
            first += len(raw)


def _as_bytes(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        column = column.view(pa.timestamp(column.type.unit))  # Arrow's times are in UTC, whatever zone they name
    return column if pa.types.is_binary(column.type) else column.cast(pa.string()).view(pa.binary())


@contextmanager
def _parquet_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, KeyError) as error:
        raise DamagedStream(f"is a Parquet file that cannot be read ({str(error).strip()})") from None

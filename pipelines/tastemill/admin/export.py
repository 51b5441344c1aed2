"""Streaming a table, or a slice of it, out of the lake."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import pyarrow as pa

from tastemill.admin.reading import Table, open_table, partitions
from tastemill.errors import UsageError
from tastemill.ingest.filters import restrict_to_last_months
from tastemill.ingest.notes import unmatched_name_notes
from tastemill.ingest.plan import validated_selection
from tastemill.ingest.prefetch import prefetch_map
from tastemill.ingest.request import Input
from tastemill.lake.pseudonyms import Pseudonyms
from tastemill.lake.saving import check_outside, check_target, save, suffix_of
from tastemill.lake.storage_path import StoragePath

ROWS_PER_FILE = 2_000_000
PARTITION_ROWS = 250_000
MAX_THREADS = 4


@dataclass(frozen=True)
class ExportResult:
    files: list[str]
    rows: int
    notes: list[str]


def export(lake: StoragePath, request: Input, target: StoragePath, pseudonymise: bool) -> ExportResult:
    """A target with no suffix is a folder."""
    as_folder = not suffix_of(target) or target.fs.isdir(target.path)
    (check_outside if as_folder else check_target)(target, lake)
    if as_folder and (target.children() or target.fs.isfile(target.path)):
        raise UsageError(f"{target.url} is not empty. Name a new folder, or a .csv, .ndjson or .parquet file.")
    table = open_table(lake, request.table or "")
    selection = validated_selection(table.kind, msgspec.structs.replace(request, columns=None), Path.cwd())
    selection = restrict_to_last_months(request.last, selection, table.sources)
    table = replace(table, sources=[replace(source, selection=selection) for source in table.sources])
    columns = table.columns(request.columns, labels=table.kind in ("metrics", "sweeps"))

    matched: set[tuple[str, str]] = set()

    def selected() -> Iterator[pa.Table]:
        for rows in _rows(table, list(dict.fromkeys([*columns, *selection.names]))):
            matched.update(selection.matched(rows))
            yield rows.select(columns)

    tables = map(Pseudonyms.of(lake).replace, selected()) if pseudonymise else selected()
    saved = _save_parts(tables, target) if as_folder else {target.url: save(tables, target)}
    return ExportResult(list(saved), sum(saved.values()), unmatched_name_notes(selection, matched))


def _rows(table: Table, columns: list[str]) -> Iterator[pa.Table]:
    """In the order of the months. The first table is empty, and tells the columns even if no row is selected."""
    yield table.schema.empty_table().select(columns)
    stretches = sorted(table.stretches(PARTITION_ROWS), key=lambda stretch: stretch.month)
    threads = min(pa.cpu_count(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from prefetch_map(lambda some: some.read(columns), partitions(stretches, PARTITION_ROWS), pool, threads)


def _save_parts(tables: Iterator[pa.Table], folder: StoragePath) -> dict[str, int]:
    """A file ends with the table that fills it."""

    def numbered() -> Iterator[tuple[int, pa.Table]]:
        rows = 0
        for table in tables:
            yield rows // ROWS_PER_FILE, table
            rows += len(table)

    saved = {}
    for number, group in itertools.groupby(numbered(), key=lambda item: item[0]):
        file = folder / f"part-{number:05}.parquet"
        saved[file.url] = save((table for _, table in group), file)
    return saved

"""What a lake holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tastemill.admin.reading import Table, open_table
from tastemill.ingest.plan import describe
from tastemill.lake.publish import require_lake
from tastemill.lake.scans import overlaps, shared_comments
from tastemill.lake.sources import Source, table_names
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath


@dataclass(frozen=True)
class SourceStatus:
    source: str
    file: str
    rows: int
    months: list[str]
    bytes: int
    repeats: int
    rejects: int
    generated: bool


@dataclass(frozen=True)
class Overlap:
    sources: tuple[str, str]
    shared: int | None  # None if they have no ids to tell by


@dataclass(frozen=True)
class TableStatus:
    table: str
    holds: str
    options: dict[str, Any]
    rows: int  # as stored, with the repeats between sources
    months: list[str]
    bytes: int
    rejects: int
    sources: list[SourceStatus]
    overlaps: list[Overlap]


def status(lake: StoragePath) -> list[TableStatus]:
    return [_table(name, open_table(lake, name)) for name in table_names(require_lake(lake))]


def _table(name: str, table: Table) -> TableStatus:
    sources = sorted(map(_source, table.sources), key=lambda source: (source.months, source.file))
    options = table.sources[0].metadata.options if sources else {}
    pairs = (Overlap((one.key, other.key), shared_comments(one, other)) for one, other in overlaps(table.sources))
    return TableStatus(
        table=name,
        holds=describe(table.kind, options) if options else table.kind,
        options=options,
        rows=sum(source.rows for source in sources) if sources else sum(file.rows() for file in table.files()),
        months=sorted({month for source in sources for month in source.months}),
        bytes=sum(map(_bytes, table.folders)),
        rejects=sum(source.rejects for source in sources),
        sources=sources,
        overlaps=[pair for pair in pairs if pair.shared != 0],
    )


def _source(source: Source) -> SourceStatus:
    held = source.metadata
    months = sorted({part.span.month for part in held.parts if part.span})
    size = _bytes(source.folder)
    return SourceStatus(source.key, held.file, held.rows, months, size, held.repeats, held.rejects, held.generated)


def _bytes(folder: StoragePath) -> int:
    return sum(file.size for file in folder.read_json(RECEIPT, Receipt).files.values())

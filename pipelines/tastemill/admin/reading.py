"""A table of the lake: its files, its rows, or a Dask DataFrame."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from tastemill.errors import InputError, UsageError, suggest
from tastemill.ingest.kinds import KINDS
from tastemill.lake import layout
from tastemill.lake.scans import PartFile, ScanTask, plan_scans
from tastemill.lake.schemas import OWN_PARTITIONS, OWN_SCHEMAS
from tastemill.lake.sources import Source, duplicate_source_message, load_source, require_table
from tastemill.lake.storage_path import RECEIPT, Receipt, StoragePath

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

PARTITION_ROWS = 500_000
SMALLEST_STRETCH = 2000  # opening a file takes as long as reading so many rows


@dataclass(frozen=True)
class Table:
    kind: str
    folders: list[StoragePath]
    sources: list[Source]  # none for metrics, sweeps and rejects

    @cached_property
    def schema(self) -> pa.Schema:
        """With the columns that the folders' names hold."""
        if self.sources:
            kind = KINDS[self.kind]
            stored, labels = kind.schema_for(self.sources[0].metadata.options), kind.partitions
        else:
            stored, labels = OWN_SCHEMAS[self.kind], OWN_PARTITIONS[self.kind]
        return pa.schema([*stored, *((name, pa.string()) for name in labels)])

    def columns(self, wanted: list[str] | None, labels: bool) -> list[str]:
        for name in wanted or []:
            if name not in self.schema.names:
                raise UsageError(f"The table has no column {name!r}. {suggest(name, self.schema.names)}")
        return list(
            dict.fromkeys(wanted or (n for n in self.schema.names if labels or n not in layout.PARTITION_COLUMNS))
        )

    def files(self) -> list[PartFile]:
        return [
            PartFile(folder.name, name, folder)
            for folder in self.folders
            for name in folder.read_json(RECEIPT, Receipt).files
            if name.endswith(".parquet")
        ]

    def stretches(self, most_rows: int) -> list[ScanTask]:
        if problem := duplicate_source_message(self.sources):
            raise InputError(problem)
        if self.sources:
            return plan_scans(self.sources, most_rows)
        return [ScanTask("", 0, (file,), ()) for file in self.files()]


@dataclass(frozen=True)
class Partition:
    """Small sources share one: each costs Dask, pandas and the writers milliseconds, whatever its size."""

    stretches: list[ScanTask]

    def read(self, columns: list[str]) -> pa.Table:
        return pa.concat_tables(rows for stretch in self.stretches for rows in _labelled(stretch, columns))


def partitions(stretches: list[ScanTask], most_rows: int) -> list[Partition]:
    packed: list[Partition] = []
    room = 0
    for stretch in stretches:
        size = max(stretch.rows or most_rows, SMALLEST_STRETCH)  # 0 stands for unknown
        if size > room:
            packed.append(Partition([]))
            room = most_rows
        packed[-1].stretches.append(stretch)
        room -= size
    return packed


def open_table(lake: StoragePath, name: str) -> Table:
    folders = require_table(lake, name)
    if name in layout.OWN_TABLES:
        return Table(name, folders, [])
    sources = list(map(load_source, folders))
    return Table(sources[0].metadata.kind, folders, sources)


def table_files(lake: StoragePath, name: str) -> list[str]:
    return [(file.folder / file.name).url for file in open_table(lake, name).files()]


def _labelled(stretch: ScanTask, columns: list[str]) -> Iterator[pa.Table]:
    """Its rows, with the columns that its path spells as `name=value`."""
    first = stretch.parts[0]
    labels = dict(segment.split("=") for segment in [first.folder.name, *first.name.split("/")[:-1]])
    for rows in stretch.read([name for name in columns if name not in labels]):
        for name, value in labels.items():
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        yield rows.select(columns)


def read_frame(lake: StoragePath, name: str, columns: list[str] | None) -> dd.DataFrame:
    import dask.dataframe as dd

    table = open_table(lake, name)
    meta = _frame(table.schema.empty_table().select(table.columns(columns, labels=True)))
    if not (packed := partitions(table.stretches(PARTITION_ROWS), PARTITION_ROWS)):
        empty: dd.DataFrame = dd.from_pandas(meta)
        return empty
    frame: dd.DataFrame = dd.from_map(_read_partition, packed, meta=meta, columns=list(meta.columns))
    return frame


def _read_partition(partition: Partition, columns: list[str]) -> pd.DataFrame:
    # Dask may ask for no column at all, and a table without any loses its length.
    return _frame(partition.read(columns or [partition.stretches[0].parts[0].folder.name.partition("=")[0]]))[columns]


def _frame(rows: pa.Table) -> pd.DataFrame:
    import pandas as pd

    # Nullable types, or a partition with a null would get another type than the rest.
    types = {pa.type_for_alias(f"int{bits}"): pd.api.types.pandas_dtype(f"Int{bits}") for bits in (8, 16, 32, 64)}
    types |= {pa.bool_(): pd.BooleanDtype(), **{kind: pd.ArrowDtype(kind) for kind in (pa.binary(), pa.date32())}}
    frame: pd.DataFrame = rows.to_pandas(types_mapper=types.get)
    return frame

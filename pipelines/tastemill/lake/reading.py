"""A table of the lake as a list of files or a Dask DataFrame."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

from tastemill.errors import UsageError, suggest
from tastemill.lake.folder import RECEIPT, Folder, Receipt
from tastemill.lake.overlap import PartFile, Stretch, stretches
from tastemill.lake.sources import load_source, require_table

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

PARTITION_ROWS = 500_000


def table_files(lake: Folder, table: str) -> list[str]:
    return [(folder / name).url for folder in require_table(lake, table) for name in _names(folder)]


def read_frame(lake: Folder, table: str, columns: list[str] | None) -> dd.DataFrame:
    """Each row once, with the columns that the folder names hold."""
    import dask.dataframe as dd

    folders = require_table(lake, table)
    if table in ("metrics", "rejects"):
        files = [PartFile(folder.name, name, folder) for folder in folders for name in _names(folder)]
        partitions = [Stretch("", 0, (file,), ()) for file in files]
    else:
        partitions = stretches(map(load_source, folders), PARTITION_ROWS)

    first = partitions[0].parts[0]
    schema = pa.schema([*first.folder.read_schema(first.name), *((name, pa.string()) for name in _labels(first))])
    for name in columns or []:
        if name not in schema.names:
            raise UsageError(f"The table {table!r} has no column {name!r}. {suggest(name, schema.names)}")
    meta = _frame(schema.empty_table().select(columns or schema.names))
    frame: dd.DataFrame = dd.from_map(_read_partition, partitions, meta=meta, columns=list(meta.columns))
    return frame


def _read_partition(stretch: Stretch, columns: list[str]) -> pd.DataFrame:
    labels = _labels(stretch.parts[0])
    rows = pa.concat_tables(stretch.read([name for name in columns if name not in labels] or None))
    for name, value in labels.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return _frame(rows.select(columns))


def _frame(rows: pa.Table) -> pd.DataFrame:
    import pandas as pd

    # Nullable types, or a partition with a null would get another type than the rest.
    nullable = {pa.int16(): pd.Int16Dtype(), pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}
    frame: pd.DataFrame = rows.to_pandas(
        types_mapper={**nullable, pa.bool_(): pd.BooleanDtype(), pa.binary(): pd.ArrowDtype(pa.binary())}.get
    )
    return frame


def _labels(part: PartFile) -> dict[str, str]:
    """The columns that a file's path spells as `name=value`."""
    return dict(segment.split("=") for segment in [part.folder.name, *part.name.split("/")[:-1]])


def _names(folder: Folder) -> list[str]:
    return list(folder.read_json(RECEIPT, Receipt).files)

"""Storing examples whose X is a CSR matrix.

A *block* is a batch of examples that fits in memory, and its *tags* are per-example columns that are not features.

Each block is a Parquet file with a row for each example. Two list columns hold the row's nonzero cells, so their
offsets are the matrix's `indptr`.
"""

from __future__ import annotations

from functools import partial

import pyarrow as pa

from tastemill.engine.storage import LazySequence, Storage
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Block, BlocksSummary, Examples, block_file

FIXED_COLUMNS = ("id", "y", "columns", "values")  # any other is a tag


def _save(examples: Examples, draft: Draft) -> BlocksSummary:
    for number, block in enumerate(examples.blocks):
        columns = pa.ListArray.from_arrays(block.X.indptr, block.X.indices)
        values = pa.ListArray.from_arrays(block.X.indptr, block.X.data)
        table = pa.table({"id": block.ids, "y": block.y, "columns": columns, "values": values, **block.tags})
        draft.write_table(block_file(number), table, use_dictionary=False, write_statistics=False)
    return BlocksSummary(len(examples.blocks), examples.metadata)


def _load(folder: StoragePath) -> Examples:
    summary = folder.summary(BlocksSummary)
    n_features = len(summary.metadata.feature_names)
    loaders = [partial(_load_block, folder, number, n_features) for number in range(summary.blocks)]
    return Examples(LazySequence(loaders), summary.metadata)


def _load_block(folder: StoragePath, number: int, n_features: int) -> Block:
    from scipy.sparse import csr_matrix

    table = folder.read_table(block_file(number))
    columns = table["columns"].combine_chunks()
    values = table["values"].combine_chunks()
    # SciPy sorts and sums in place, so it needs arrays that it may write to.
    data, indices, indptr = (
        array.to_numpy(zero_copy_only=False, writable=True)
        for array in (values.values, columns.values, columns.offsets)
    )
    X = csr_matrix((data, indices, indptr), shape=(len(table), n_features))
    tags = {name: table[name].combine_chunks() for name in table.column_names if name not in FIXED_COLUMNS}
    return Block(table["id"].combine_chunks(), X, table["y"].to_numpy(), tags)


# The storage of a step that returns such examples.
SPARSE_EXAMPLES = Storage(_load, _save)

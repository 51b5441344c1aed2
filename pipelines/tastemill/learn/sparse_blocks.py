"""Storing examples whose X is a sparse matrix: a Parquet file for each block, with a row for each example."""

from __future__ import annotations

from functools import partial

import pyarrow as pa

from tastemill.engine.storage import LazySequence, Storage
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Block, BlocksSummary, Examples, block_file


def _save(examples: Examples, draft: Draft) -> BlocksSummary:
    for number, block in enumerate(examples.blocks):
        columns, values = (pa.ListArray.from_arrays(block.X.indptr, cells) for cells in (block.X.indices, block.X.data))
        table = pa.table({"id": block.ids, "y": block.y, "columns": columns, "values": values, **block.tags})
        draft.write_table(block_file(number), table, use_dictionary=False, write_statistics=False)
    return BlocksSummary(len(examples.blocks), examples.metadata)


def _load(folder: StoragePath) -> Examples:
    summary = folder.summary(BlocksSummary)
    width = len(summary.metadata.feature_names)
    return Examples(
        LazySequence([partial(_load_block, folder, n, width) for n in range(summary.blocks)]), summary.metadata
    )


def _load_block(folder: StoragePath, number: int, width: int) -> Block:
    from scipy.sparse import csr_matrix

    table = folder.read_table(block_file(number))
    columns, values = table["columns"].combine_chunks(), table["values"].combine_chunks()
    arrays = (values.values, columns.values, columns.offsets)
    X = csr_matrix(tuple(array.to_numpy(zero_copy_only=False, writable=True) for array in arrays), (len(table), width))
    tags = {name: table[name].combine_chunks() for name in table.column_names[4:]}
    return Block(table["id"].combine_chunks(), X, table["y"].to_numpy(), tags)


SPARSE_EXAMPLES = Storage(_load, _save)

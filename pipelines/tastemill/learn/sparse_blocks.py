"""Storing examples whose X is a sparse matrix: a Parquet file for each block, with a row for each example."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import msgspec
import pyarrow as pa

from tastemill.lake.folder import Folder
from tastemill.lake.publish import Draft
from tastemill.learn.examples import Block, Description, Examples
from tastemill.steps.storage import Lazy, Storage

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class _Summary(msgspec.Struct):
    blocks: int
    about: Description


def to_lists(matrix: csr_matrix) -> dict[str, pa.ListArray]:
    return {
        "columns": pa.ListArray.from_arrays(matrix.indptr, matrix.indices),
        "values": pa.ListArray.from_arrays(matrix.indptr, matrix.data),
    }


def from_lists(table: pa.Table, width: int) -> csr_matrix:
    from scipy.sparse import csr_matrix

    columns, values = table["columns"].combine_chunks(), table["values"].combine_chunks()
    arrays = (values.values, columns.values, columns.offsets)
    data, indices, indptr = (array.to_numpy(zero_copy_only=False, writable=True) for array in arrays)
    return csr_matrix((data, indices, indptr), shape=(len(table), width))


def _save(examples: Examples, draft: Draft) -> _Summary:
    for number, block in enumerate(examples.blocks):
        columns = {"id": block.ids, "y": block.y, **to_lists(block.X), **block.tags}
        draft.write_table(f"block-{number:05}.parquet", pa.table(columns), use_dictionary=False, write_statistics=False)
    return _Summary(len(examples.blocks), examples.about)


def _load(folder: Folder) -> Examples:
    summary = folder.summary(_Summary)
    width = len(summary.about.feature_names)
    return Examples(Lazy([partial(_load_block, folder, n, width) for n in range(summary.blocks)]), summary.about)


def _load_block(folder: Folder, number: int, width: int) -> Block:
    table = folder.read_table(f"block-{number:05}.parquet")
    tags = {name: table[name].combine_chunks() for name in table.column_names[4:]}
    return Block(table["id"].combine_chunks(), from_lists(table, width), table["y"].to_numpy(), tags)


SPARSE_EXAMPLES = Storage(_load, _save)

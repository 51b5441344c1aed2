"""Storing examples whose X is a pandas table: a Parquet file for each block."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import msgspec
import pyarrow as pa

from tastemill.engine.storage import LazySequence, Storage
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import GROUP, Block, BlocksSummary, Examples, block_file

FEATURE = "X."


def narrowed(examples: Examples, dropped: list[str]) -> Examples:
    """As if the data had lacked these features."""

    def block(number: int) -> Block:
        whole = examples.blocks[number]
        return replace(whole, X=whole.X.drop(columns=dropped))

    names = [name for name in examples.metadata.feature_names if name not in dropped]
    blocks = LazySequence([partial(block, number) for number in range(len(examples.blocks))])
    return replace(examples, blocks=blocks, metadata=msgspec.structs.replace(examples.metadata, feature_names=names))


def _save(examples: Examples, draft: Draft) -> BlocksSummary:
    for number, block in enumerate(examples.blocks):
        features = {FEATURE + name: pa.array(block.X[name], from_pandas=True) for name in block.X}
        draft.write_table(block_file(number), pa.table({"id": block.ids, "y": block.y, **block.tags, **features}))
    return BlocksSummary(len(examples.blocks), examples.metadata)


def _load(folder: StoragePath) -> Examples:
    summary = folder.summary(BlocksSummary)
    blocks, groups = (
        LazySequence([partial(load, folder, n) for n in range(summary.blocks)]) for load in (_block, _groups)
    )
    return Examples(blocks, summary.metadata, groups)


def _block(folder: StoragePath, number: int) -> Block:
    table = folder.read_table(block_file(number))
    features = {name.removeprefix(FEATURE): table[name] for name in table.column_names if name.startswith(FEATURE)}
    tags = {name: table[name].combine_chunks() for name in table.column_names[2:] if not name.startswith(FEATURE)}
    X = pa.table(features).to_pandas(use_threads=False)
    return Block(table["id"].combine_chunks(), X, table["y"].to_numpy(), tags)


def _groups(folder: StoragePath, number: int) -> pa.Array:
    return folder.read_table(block_file(number), [GROUP])[GROUP].combine_chunks()


FRAME_EXAMPLES = Storage(_load, _save)

"""Storing examples whose X is a pandas DataFrame.

A *block* is a batch of examples that fits in memory, and its *tags* are per-example columns that are not features.

Each block is a Parquet file with the columns `id` and `y`, then the tags, then the features with a prefix.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import msgspec
import pyarrow as pa

from tastemill.engine.storage import LazySequence, Storage
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import GROUP, Block, BlocksSummary, Examples, block_file

FEATURE_PREFIX = "X."


def without_features(examples: Examples, dropped: list[str]) -> Examples:
    """Return the examples as if the data had lacked these features."""

    def load_block(number: int) -> Block:
        block = examples.blocks[number]
        return replace(block, X=block.X.drop(columns=dropped))

    names = [name for name in examples.metadata.feature_names if name not in dropped]
    return replace(
        examples,
        blocks=LazySequence([partial(load_block, number) for number in range(len(examples.blocks))]),
        metadata=msgspec.structs.replace(examples.metadata, feature_names=names),
    )


def _save(examples: Examples, draft: Draft) -> BlocksSummary:
    for number, block in enumerate(examples.blocks):
        features = {FEATURE_PREFIX + name: pa.array(block.X[name], from_pandas=True) for name in block.X}
        draft.write_table(block_file(number), pa.table({"id": block.ids, "y": block.y, **block.tags, **features}))
    return BlocksSummary(len(examples.blocks), examples.metadata)


def _load(folder: StoragePath) -> Examples:
    summary = folder.summary(BlocksSummary)
    numbers = range(summary.blocks)
    return Examples(
        blocks=LazySequence([partial(_load_block, folder, number) for number in numbers]),
        metadata=summary.metadata,
        block_groups=LazySequence([partial(_load_groups, folder, number) for number in numbers]),
    )


def _load_block(folder: StoragePath, number: int) -> Block:
    table = folder.read_table(block_file(number))
    features = {}
    tags = {}
    for name in table.column_names:
        if name.startswith(FEATURE_PREFIX):
            features[name.removeprefix(FEATURE_PREFIX)] = table[name]
        elif name not in ("id", "y"):
            tags[name] = table[name].combine_chunks()
    X = pa.table(features).to_pandas(use_threads=False)
    return Block(table["id"].combine_chunks(), X, table["y"].to_numpy(), tags)


def _load_groups(folder: StoragePath, number: int) -> pa.Array:
    return folder.read_table(block_file(number), [GROUP])[GROUP].combine_chunks()


# The storage of a step that returns such examples. They must have the tag GROUP.
FRAME_EXAMPLES = Storage(_load, _save)

"""Training LightGBM on features that are computed chunk by chunk, so that only their histogram bins are ever held."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tastemill.engine.task import report_progress
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.openmp import lightgbm

BASE_PARAMS = {
    "objective": "binary",
    # One thread, since the cluster fills the cores and no result may depend on their number.
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
    "feature_pre_filter": False,
}
# The edges of the bins are found on a sample of about this many rows, from at most this many chunks.
BINNING_ROWS = 40_000
BINNING_CHUNKS = 8


@dataclass
class LazyChunk(lightgbm.Sequence):
    """Labelled rows whose features are computed only when LightGBM asks for them."""

    compute_features: Callable[[], Floats]
    labels: Ints
    weights: Floats | None = None
    batch_size = 1 << 30  # so that LightGBM asks for all rows at once

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> Any:
        report_progress()
        return self.compute_features()[rows]


def binned_dataset(
    chunks: list[LazyChunk], params: dict[str, Any], reference: lightgbm.Dataset | None = None
) -> lightgbm.Dataset | None:
    """Make a Dataset of the chunks, with the bins of `reference` if that is given. Return None if there are no rows."""
    chunks = [chunk for chunk in chunks if len(chunk)]
    if not chunks:
        return None
    if reference is None:
        # Left to find the bins itself, LightGBM would ask for single rows all over the chunks.
        reference = lightgbm.Dataset(_binning_sample(chunks), params=BASE_PARAMS | params)
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    sequences: list[lightgbm.Sequence] = list(chunks)
    return lightgbm.Dataset(
        sequences,
        label=np.concatenate([chunk.labels for chunk in chunks]).astype(np.float32),
        reference=reference,
        weight=np.concatenate(weights) if weights else None,
        params=BASE_PARAMS | params,
    )


def boost(
    params: dict[str, Any],
    train: lightgbm.Dataset | None,
    trees: int,
    validation: lightgbm.Dataset | None = None,
    patience: int = 0,
    callbacks: Sequence[Callable[..., None]] = (),
) -> lightgbm.Booster:
    """Grow up to `trees` trees.

    With `validation`, stop after `patience` trees without a gain, and keep the best iteration.
    """
    assert train is not None
    after_each_tree: list[Any] = [lambda _: report_progress()]
    if validation:
        after_each_tree.append(lightgbm.early_stopping(patience, verbose=False))
    return lightgbm.train(
        BASE_PARAMS | params,
        train,
        num_boost_round=trees,
        valid_sets=[validation] if validation else None,
        callbacks=[*after_each_tree, *callbacks],
    )


def _binning_sample(chunks: list[LazyChunk]) -> Floats:
    sampled_chunks = chunks[:: math.ceil(len(chunks) / BINNING_CHUNKS)]
    stride = math.ceil(sum(map(len, sampled_chunks)) / BINNING_ROWS)
    return np.vstack([chunk[::stride] for chunk in sampled_chunks])

"""Training LightGBM on rows that are computed chunk by chunk, so that only their bins are ever held."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tastemill.engine.task import report_progress
from tastemill.learn.examples import Floats, Ints
from tastemill.learn.openmp import lightgbm

# One thread, since the cluster fills the cores and no result may depend on their number.
BASE = {"objective": "binary", "num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1}
BASE |= {"feature_pre_filter": False}
BINNING_CHUNKS = 8
BINNING_ROWS = 40_000


@dataclass
class Rows(lightgbm.Sequence):
    features: Callable[[], Floats]
    labels: Ints
    weights: Floats | None = None
    batch_size = 1 << 30  # LightGBM asks for them once, whole

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> Any:
        report_progress()
        return self.features()[rows]


def dataset(
    chunks: list[Rows], params: dict[str, Any], bins_of: lightgbm.Dataset | None = None
) -> lightgbm.Dataset | None:
    """None if there are no rows. Left to find the bins itself, LightGBM would ask for single rows all over."""
    if not (chunks := [chunk for chunk in chunks if len(chunk)]):
        return None
    if bins_of is None:
        some = chunks[:: -(-len(chunks) // BINNING_CHUNKS)]
        stride = -(-sum(map(len, some)) // BINNING_ROWS)
        sample = np.vstack([chunk[::stride] for chunk in some])
        bins_of = lightgbm.Dataset(sample, params=BASE | params)
    labels = np.concatenate([chunk.labels for chunk in chunks]).astype(np.float32)
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    sequences: list[lightgbm.Sequence] = list(chunks)
    return lightgbm.Dataset(
        sequences, labels, bins_of, np.concatenate(weights) if weights else None, params=BASE | params
    )


def boost(
    params: dict[str, Any],
    train: lightgbm.Dataset | None,
    trees: int,
    check: lightgbm.Dataset | None = None,
    patience: int = 0,
    *callbacks: Callable[..., None],
) -> lightgbm.Booster:
    """Keeps the trees up to the best on `check`."""
    assert train is not None
    stopping = [lightgbm.early_stopping(patience, verbose=False)] if check else []
    every_tree: list[Any] = [lambda _: report_progress(), *stopping, *callbacks]
    return lightgbm.train(BASE | params, train, trees, [check] if check else None, callbacks=every_tree)

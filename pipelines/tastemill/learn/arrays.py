"""Types of NumPy arrays, and index arithmetic that NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def concat_ranges(starts: Ints, sizes: Ints) -> Ints:
    """Return `sizes[i]` consecutive integers from each `starts[i]`, all in one array."""
    starts_in_result = sizes.cumsum() - sizes
    shifts = np.repeat(starts - starts_in_result, sizes)
    return np.asarray(shifts + np.arange(sizes.sum()))

"""Bootstrapped 95% intervals for the mean of a value that each example has.

Examples of one group are not independent, so whole groups are resampled. Groups are first hashed into a fixed number of
buckets, and the buckets are drawn. All models thus get the same resamples, so their differences are paired.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.sampling import stable_hash
from tastemill.learn.threads import one_blas_thread

RESAMPLES = 1000
BUCKETS = 4096
QUANTILES = [0.025, 0.975]


class FoldValues(NamedTuple):
    """A metric's value for each held-out example of one fold, and the bucket of that example's group."""

    values: Floats
    buckets: Ints


def buckets_of(groups: pa.ChunkedArray) -> Ints:
    """Hash each group into a bucket, the same one in every fold and repeat."""
    return (stable_hash(groups, 0, purpose="resampling") % np.uint64(BUCKETS)).astype(np.int64)


def bootstrap(folds: list[FoldValues], seed: int) -> Floats:
    """Return how far the mean of each resample deviates from the mean of all the values."""
    values = np.concatenate([fold.values for fold in folds])
    buckets = np.concatenate([fold.buckets for fold in folds])
    bucket_sums = np.bincount(buckets, values - values.mean(), BUCKETS)
    bucket_sizes = np.bincount(buckets, minlength=BUCKETS)
    totals = np.column_stack([bucket_sums, bucket_sizes]).astype(np.float32)
    with one_blas_thread():
        sums, sizes = (_times_drawn(seed) @ totals).T
    return np.asarray(sums / sizes.clip(1), np.float64)


def interval(value: float, deviations: Floats) -> tuple[float, float]:
    """Return the ends of the 95% interval around a value, given the deviations of its resamples."""
    low, high = np.quantile(deviations, QUANTILES)
    return value + float(low), value + float(high)


@lru_cache(1)
def _times_drawn(seed: int) -> Floats:
    """Return (resamples, buckets): how often each resample draws each bucket."""
    draws = np.random.default_rng(seed).integers(BUCKETS, size=(RESAMPLES, BUCKETS), dtype=np.uint16)
    return np.array([np.bincount(draw, minlength=BUCKETS) for draw in draws], np.float32)

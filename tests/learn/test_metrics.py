from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from tastemill.learn.bootstrap import BUCKETS, FoldValues, bootstrap, interval
from tastemill.learn.metrics import Outcome, accuracy, auc, balanced_accuracy, f1, log_loss
from tastemill.learn.sampling import stratify


@given(seed=st.integers(0, 999), classes=st.integers(2, 4))
def test_metrics_equal_scikit_learns_even_with_ties(seed, classes):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(classes), rng.integers(classes, size=40)])
    p = rng.integers(1, 4, size=(len(y), classes)).astype(float)
    p /= p.sum(axis=1, keepdims=True)
    area = reference.roc_auc_score(y, p[:, 1] if classes == 2 else p, multi_class="ovr")
    expected = [reference.accuracy_score(y, p.argmax(axis=1)), area, reference.log_loss(y, p)]
    assert [metric(Outcome(y, p.argmax(axis=1), p)).mean() for metric in (accuracy, auc, log_loss)] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("metric", [accuracy, balanced_accuracy, auc, log_loss, partial(f1, label=1)])
@pytest.mark.parametrize("size", [500, 20_000])
def test_an_interval_is_as_wide_as_the_score_varies_between_samples(metric, size):
    rng = np.random.default_rng(0)

    def draw():
        p = rng.random(size)
        return metric(Outcome((rng.random(size) < p).astype(int), p > 0.5, np.column_stack([1 - p, p])))

    # Each example stands three times, as with `repeats`, which must not narrow the interval.
    low, high = interval(0, bootstrap([FoldValues(draw(), rng.integers(BUCKETS, size=size))] * 3, seed=0))
    assert high - low == pytest.approx(2 * 1.96 * np.std([draw().mean() for _ in range(300)]), rel=0.2)


@given(seed=st.integers(0, 999), balanced=st.booleans())
def test_folds_are_stratified_and_ignore_the_order_of_examples(seed, balanced):
    rng = np.random.default_rng(seed)
    keys, y, order = rng.permutation(90).astype(np.uint64), rng.choice(2, 90, p=[0.3, 0.7]), rng.permutation(90)
    folds = stratify(keys, y, 4, balanced)
    assert np.array_equal(stratify(keys[order], y[order], 4, balanced), folds[order])
    sizes = np.array([np.bincount(folds[(y == label) & (folds >= 0)]) for label in range(2)])
    assert np.ptp(sizes, axis=1).max() <= 1
    assert sizes.sum(axis=1).tolist() == ([np.bincount(y).min()] * 2 if balanced else np.bincount(y).tolist())

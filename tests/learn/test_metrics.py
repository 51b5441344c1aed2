"""Metrics, their bootstrapped intervals, and stratified folds, each against a plain reference.

A metric returns a value for each example, and the score is their mean. The bootstrap resamples buckets, into which the
examples are hashed. With `balanced`, `stratify` cuts each class to the size of the smallest, and marks the rest
`LEFT_OUT`.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.metrics import log_loss as reference_log_loss

from tastemill.learn.bootstrap import BUCKETS, FoldValues, bootstrap, interval
from tastemill.learn.metrics import ForEachClass, Outcome, accuracy, auc, balanced_accuracy, f1, log_loss
from tastemill.learn.predictions import Predictions
from tastemill.learn.sampling import LEFT_OUT, stratify
from tastemill.learn.scores import Scoring, evaluate

FOLDS = 4


@given(seed=st.integers(0, 999), n_classes=st.integers(2, 4))
def test_metrics_equal_scikit_learns_even_with_ties(seed, n_classes):
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(n_classes), rng.integers(n_classes, size=40)])
    weights = rng.integers(1, 4, size=(len(y), n_classes))  # few distinct values, so many ties
    probabilities = weights / weights.sum(axis=1, keepdims=True)
    prediction = probabilities.argmax(axis=1)

    outcome = Outcome(y, prediction, probabilities)

    auc_scores = probabilities[:, 1] if n_classes == 2 else probabilities
    assert accuracy(outcome).mean() == pytest.approx(accuracy_score(y, prediction))
    assert auc(outcome).mean() == pytest.approx(roc_auc_score(y, auc_scores, multi_class="ovr"))
    assert log_loss(outcome).mean() == pytest.approx(reference_log_loss(y, probabilities))


@pytest.mark.parametrize("metric", [accuracy, balanced_accuracy, auc, log_loss, partial(f1, label=1)])
@pytest.mark.parametrize("size", [500, 20_000])
def test_an_interval_is_as_wide_as_the_score_varies_between_samples(metric, size):
    rng = np.random.default_rng(0)

    def measure_a_new_sample():
        p = rng.random(size)
        y = (rng.random(size) < p).astype(int)
        return metric(Outcome(y, p > 0.5, np.column_stack([1 - p, p])))

    fold = FoldValues(measure_a_new_sample(), rng.integers(BUCKETS, size=size))
    # Each example is scored three times, as in repeated cross-validation, which must not narrow the interval.
    low, high = interval(0, bootstrap([fold] * 3, seed=0))

    standard_error = np.std([measure_a_new_sample().mean() for _ in range(300)])
    assert high - low == pytest.approx(2 * 1.96 * standard_error, rel=0.2)


def scores_of(metrics):
    """Score 40 examples that a model gets right but for one."""
    y = np.arange(40) % 2
    p = np.where(y, 0.9, 0.1)
    p[0] = 0.95
    outcome = Outcome(y, (p > 0.5).astype(int), np.column_stack([1 - p, p]))
    predictions = Predictions(pa.table({"id": [str(number) for number in range(40)]}), outcome)
    return evaluate("model", [predictions], Scoring(metrics), ["no", "yes"], seed=0).scores


def test_the_interval_of_a_fraction_ends_at_1():
    scores = scores_of({"auc": auc, "balanced_accuracy": balanced_accuracy, "f1": ForEachClass(f1)})
    assert all(score.low < score.value < score.high <= 1 for score in scores)


def test_the_interval_of_a_negative_metric_holds_its_score():
    (score,) = scores_of({"log_likelihood": lambda outcome: -log_loss(outcome)})
    assert score.low < score.value < score.high < 0


def unbalanced_examples(seed):
    """Return the hashes and labels of 90 examples, about 70% of them in the second class."""
    rng = np.random.default_rng(seed)
    return rng.permutation(90).astype(np.uint64), rng.choice(2, 90, p=[0.3, 0.7])


@given(seed=st.integers(0, 999), balanced=st.booleans())
def test_folds_ignore_the_order_of_examples(seed, balanced):
    hashes, y = unbalanced_examples(seed)
    order = np.random.default_rng(seed + 1).permutation(len(y))

    shuffled_folds = stratify(hashes[order], y[order], FOLDS, balanced)

    assert np.array_equal(shuffled_folds, stratify(hashes, y, FOLDS, balanced)[order])


@given(seed=st.integers(0, 999), balanced=st.booleans())
def test_each_class_is_spread_evenly_over_the_folds(seed, balanced):
    hashes, y = unbalanced_examples(seed)
    class_sizes = np.bincount(y)

    folds = stratify(hashes, y, FOLDS, balanced)

    for label, class_size in enumerate(class_sizes):
        fold_sizes = np.bincount(folds[(y == label) & (folds != LEFT_OUT)], minlength=FOLDS)
        assert np.ptp(fold_sizes) <= 1
        assert fold_sizes.sum() == (class_sizes.min() if balanced else class_size)

"""The scores of whole runs of the fan study, on generated and on real comments.

A fan is an author who comments in exactly one group of subreddits, and the study predicts that group from the other
subreddits that they comment in. A fan outside the balanced sample has the fold -1. A run's `headline` is its main
score.

The fixture `run` runs the fan study on comments, with its keywords as options, and `dumps` are three generated months
of 100,000 comments each, from May 2015.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import tastemill
from tests.studies.fans.fan_runs import ALL_MODELS, data_counts, fans_and_folds, mean_accuracies, write_dump

FOLDS = 4  # the default

shares_logistic_run = pytest.mark.xdist_group("fan_logistic_run")  # one process, so that the run is made once


@pytest.fixture(scope="module")
def logistic_run(tmp_path_factory, dumps, client):
    """A run of the model `logistic` alone on three generated months."""
    job = {
        "study": "fans",
        "lake": str(tmp_path_factory.mktemp("logistic") / "lake"),
        "report": False,
        "inputs": {"comments": dumps},
        "options": {"models": ["logistic"]},
    }
    return tastemill.run(job, client=client, quiet=True)


def metric_values(run, metric, subset):
    rows = run.metrics
    return rows.loc[(rows["metric"] == metric) & (rows["subset"] == subset), "value"].to_numpy()


def chance_standard_error(n_classes, n_fans):
    """Return the standard error of the accuracy of guessing."""
    chance = 1 / n_classes
    return np.sqrt(chance * (1 - chance) / n_fans)


def test_the_models_find_the_signal_in_generated_comments(dumps, run):
    result = run(dumps)

    accuracies = mean_accuracies(result)
    n_scored = data_counts(result)["scored", "all"]
    assert set(accuracies.index) == set(ALL_MODELS)
    # `rbm` needs more fans than these.
    assert accuracies.drop("rbm").min() > 0.5 + 3 * chance_standard_error(2, n_scored)


@pytest.mark.parametrize("n_groups", [2, 3])
def test_on_shuffled_labels_every_model_is_at_chance(n_groups, tmp_path, run):
    """With more features than fans, anything learned outside the training folds would show."""
    rng = np.random.default_rng(0)
    n_fans = 900
    pairs = []
    for fan in range(n_fans):
        pairs += [(f"fan{fan}", f"topic{topic}") for topic in rng.integers(1500, size=20)]
    labels = rng.permutation(n_fans) % n_groups
    pairs += [(f"fan{fan}", f"group{label}") for fan, label in enumerate(labels)]
    groups = {f"g{label}": [f"group{label}"] for label in range(n_groups)}

    result = run(write_dump(tmp_path / "dump.zst", pairs), groups=groups, agglomeration={"n": [2, 15, 200]})

    distances_from_chance = (mean_accuracies(result) - 1 / n_groups).abs()
    assert distances_from_chance.max() < 3 * chance_standard_error(n_groups, n_fans)


@shares_logistic_run
def test_instability_is_the_mean_deviation_of_the_weights_across_folds(logistic_run):
    fans, folds = fans_and_folds(logistic_run)
    X = fans.X.sign()
    weights = []
    for fold in range(FOLDS):
        is_training = (folds >= 0) & (folds != fold)
        weights.append(LogisticRegression(max_iter=1000).fit(X[is_training], fans.y[is_training]).coef_)
    expected = np.std(weights, axis=0, ddof=1).mean()

    assert metric_values(logistic_run, "instability", "all").item() == pytest.approx(expected, rel=1e-3)


@shares_logistic_run
def test_active_fans_are_scored_in_groups_of_equal_size(logistic_run):
    fans, folds = fans_and_folds(logistic_run)
    is_active = fans.X.getnnz(axis=1) >= 20
    subset_sizes = []
    for fold in range(FOLDS):
        smaller_group = np.bincount(fans.y[is_active & (folds == fold)], minlength=2).min()
        if smaller_group:
            subset_sizes.append(2 * smaller_group)

    # These are whole numbers only if the accuracies were measured on subsets of those sizes.
    n_correct = metric_values(logistic_run, "accuracy", "active") * subset_sizes

    assert subset_sizes
    assert n_correct == pytest.approx(n_correct.round())


@shares_logistic_run
def test_the_top_share_of_fans_is_that_of_the_most_popular_feature(logistic_run):
    fans, _ = fans_and_folds(logistic_run)
    counts = data_counts(logistic_run)
    n_fans = sum(counts["fans", group] for group in logistic_run.classes)
    expected = fans.X.sign().sum(axis=0).max() / n_fans

    assert counts["top_share_of_fans", "all"] == pytest.approx(expected, abs=1e-6)


def test_repeats_equal_separate_runs_with_consecutive_seeds(dumps, run):
    repeated = run(dumps[0], models=["best"], repeats=2, seed=3)
    first = run(dumps[0], models=["best"], seed=3)
    second = run(dumps[0], models=["best"], seed=4)

    assert repeated.record.headline.folds == first.record.headline.folds + second.record.headline.folds


def test_per_month_scores_and_draws_each_month_of_three_groups(dumps, run):
    groups = {"a": ["rap", "hiphopheads"], "b": ["Metal", "punk"], "c": ["electronicmusic", "DnB"]}
    options = {"groups": groups, "models": ["logistic"], "folds": 2}

    by_month = run(dumps[:2], per_month=True, report=True, **options)
    june_alone = run(dumps[1], **options)

    accuracies = {score.subset: score.folds for score in by_month.record.scores if score.metric == "accuracy"}
    assert accuracies["2015-06"] == june_alone.record.headline.folds
    figures = Path(by_month.report).with_name("figures")
    assert pd.read_csv(figures / "months.csv")["month"].tolist() == ["2015-05", "2015-06"]
    assert "second discriminant" in pd.read_csv(figures / "lda.csv")


def test_real_months_give_the_known_counts_and_a_score_for_each_fold(real_data, run, lake):
    groups = {"code": ["programming", "joel"], "site": ["features", "request"]}

    result = run(real_data / "reddit/RC_2006-0*", groups=groups)

    counts = data_counts(result)
    assert counts["comments", "all"] == 26_620
    assert counts["fans", "code"] == 384
    assert counts["fans", "site"] == 153
    stored = pd.read_parquet(f"{lake.url}/metrics")
    scores = stored.query("model != 'data' and metric != 'instability' and subset == 'all'")
    n_metrics = 3
    assert scores.groupby(["model", "metric"]).size().tolist() == [FOLDS] * (n_metrics * len(ALL_MODELS))


def test_on_real_activity_incremental_is_within_a_point_of_logistic_and_best_beats_it(real_data, tmp_path, run):
    activity = pd.read_csv(real_data / "reddit/activity.csv.gz")
    dump = write_dump(tmp_path / "dump.zst", zip(activity["author"], activity["subreddit"], strict=True))
    groups_of_tasks = json.loads((real_data / "reddit/activity_tasks.json").read_text())

    results = [run(dump, groups=groups, models=["logistic", "incremental", "best"]) for groups in groups_of_tasks]

    accuracy = pd.DataFrame([mean_accuracies(result) for result in results]).mean()
    assert accuracy["logistic"] > 0.58
    assert accuracy["incremental"] > accuracy["logistic"] - 0.01
    assert accuracy["best"] > accuracy["logistic"] + 0.015

"""Sweeps of the fan study: a model is fitted at several values of a parameter, and each fold chooses one.

The model `agglomeration` ranks the subreddits by their correlation with the class, and sums them in `n` groups. A point
is one value of `n`, and a fold chooses it by cross-validation on inner folds. The fixture `dumps` has generated files
of comments.
"""

import json
from collections import Counter
from typing import NamedTuple
from unittest import mock

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import tastemill
from tastemill.studies.fans.agglomeration import GroupSums, PhiRanking
from tests.studies.fans.fan_runs import fans_and_folds

pytestmark = pytest.mark.xdist_group("fan_sweep")  # one process, so that the sweep runs once

FOLDS = 2
INNER_FOLDS = 3
VALUES = [1, 3, 9, 27]


class Sweep(NamedTuple):
    """A finished run with a sweep, and what was observed of it."""

    run: tastemill.Run
    lake: tastemill.Lake
    accuracies: dict  # by the value of n and the fold
    n_rankings: int  # how often the subreddits were ranked


def run_sweep(values, dump, lake, client):
    # A worker caches the rankings of recent folds, so this seed must differ from those of other tests.
    options = {"models": ["agglomeration"], "agglomeration": {"n": values}, "folds": FOLDS, "seed": 5}
    job = {"study": "fans", "lake": lake.url, "report": False, "inputs": {"comments": dump}, "options": options}
    return tastemill.run(job, client=client, quiet=True)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, dumps, client):
    lake = tastemill.Lake(tmp_path_factory.mktemp("sweep") / "lake")
    rankings = []
    assign_columns = PhiRanking._assign_columns

    def counted_ranking(ranking, X, class_masks):
        rankings.append(ranking)
        return assign_columns(ranking, X, class_masks)

    with mock.patch.object(PhiRanking, "_assign_columns", counted_ranking):
        run = run_sweep(VALUES, dumps[0], lake, client)
    points = lake.read("sweeps").compute().query("metric == 'accuracy' and subset == 'all'")
    accuracies = {(json.loads(point.params)["n"], point.fold): point.value for point in points.itertuples()}
    return Sweep(run, lake, accuracies, len(rankings))


def test_all_values_share_one_ranking_of_each_fold_and_inner_fold(sweep):
    refits = 1  # the final fit on all the data

    assert sweep.n_rankings == FOLDS * (1 + INNER_FOLDS) + refits


@pytest.mark.parametrize("n", [3, 27])
def test_a_point_of_a_sweep_equals_a_plain_fit(n, sweep):
    fans, folds = fans_and_folds(sweep.run)
    X = fans.X.sign()
    plain = make_pipeline(PhiRanking(), GroupSums(n), LogisticRegression(max_iter=1000))

    plain.fit(X[folds == 1], fans.y[folds == 1])

    assert sweep.accuracies[n, 0] == plain.score(X[folds == 0], fans.y[folds == 0])


def test_each_fold_is_scored_at_the_value_that_it_chose(sweep):
    record = sweep.run.record
    chosen_values = record.curves[0].chosen

    assert record.headline.folds == [sweep.accuracies[n, fold] for fold, n in enumerate(chosen_values)]


def test_widening_a_sweep_fits_only_the_new_value(sweep, dumps, client):
    wider = run_sweep([*VALUES, 81], dumps[0], sweep.lake, client)

    steps_run = Counter(work.step for work in wider.work)
    assert steps_run["fit_point"] == FOLDS

"""A user's own estimators in the built-in studies, named in a job file or passed from Python.

A run's `work` lists the steps that it computed, and so is empty if all were cached. Its `headline` is its main score.
The `dumps` are three generated months of 100,000 comments each, and `cli` runs a `tastemill` command and checks
its exit status.
"""

import json
import os
import shutil

import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, FunctionTransformer
from sklearn.svm import LinearSVC

import tastemill
from tastemill.learn.examples import concat_blocks
from tastemill.sample import write_sample

# A user's module. Importing it creates the file `imported`, and its estimator calls code in a second module.
USER_MODULE = """
from pathlib import Path
from sklearn.linear_model import LogisticRegression
import helper

Path("imported").touch()

class Mine(LogisticRegression):
    def fit(self, X, y):
        return super().fit(helper.scaled(X), y)

def make():
    return Mine(max_iter=500)
"""


def write_fan_job(path, dump, models):
    path.write_text(
        f'study = "fans"\nreport = false\n[inputs]\ncomments = "{dump}"\n[options]\nmodels = {json.dumps(models)}'
    )
    return path


def fitted_models(printed):
    """Name the models that a run fitted, going by what `--json` printed."""
    return {step["label"].partition(",")[0] for step in printed["steps"] if step["step"] == "fit"}


def same_as_logistic():
    """Return an estimator that equals the fan study's model `logistic`."""
    return make_pipeline(Binarizer(), LogisticRegression(max_iter=1000))


@pytest.fixture
def run_with(dumps, lake, client):
    """Run the fan study with an estimator as the model `mine`, beside any of the study's own."""

    def run_with(estimator, beside=()):
        job = {"study": "fans", "lake": lake.url, "report": False, "inputs": {"comments": dumps[0]}}
        settings = {"models": [*beside, "mine"]}
        return tastemill.run(job, set=settings, models={"mine": estimator}, client=client, quiet=True)

    return run_with


def test_an_estimator_in_the_job_file_is_refitted_when_its_code_changes_and_loaded_only_by_that_job(
    dumps, cli, tmp_path
):
    def run_job():
        return json.loads(cli("run", "job.toml", "--json").stdout)

    write_fan_job(tmp_path / "job.toml", dumps[0], ["logistic", "mine:make"])
    (tmp_path / "mine.py").write_text(USER_MODULE)
    (tmp_path / "helper.py").write_text("def scaled(X):\n    return X.sign()")
    assert fitted_models(run_job()) == {"logistic", "mine:make"}
    assert run_job()["steps"] == []

    (tmp_path / "helper.py").write_text("def scaled(X):\n    return X.sign() / 10")
    edited = run_job()
    assert fitted_models(edited) == {"mine:make"}
    predict_flags = [dumps[1], "-o", "out.csv", "--model", "mine:make"]
    predicted = cli("predict", "job.toml", *predict_flags)
    assert "mine:make" in predicted.stdout
    assert "fitted again" not in predicted.stderr

    # Neither another job nor the report imports the module, although the lake names it.
    (tmp_path / "imported").unlink()
    write_fan_job(tmp_path / "other.toml", dumps[0], ["logistic"])
    refused = cli("predict", "other.toml", *predict_flags, "--run", edited["run"], status=2)
    assert "has no model 'mine:make'" in refused.stderr
    assert "mine:make" in (tmp_path / cli("report").stdout.strip()).read_text()
    assert not (tmp_path / "imported").exists()


def test_an_estimator_from_python_gets_the_same_folds_and_is_cached(run_with):
    run = run_with(same_as_logistic(), beside=["logistic"])

    log_losses = run.metrics.query("metric == 'log_loss'").groupby("model")["value"].agg(list)
    assert log_losses["mine"] == pytest.approx(log_losses["logistic"])
    assert run_with(same_as_logistic(), beside=["logistic"]).work == []


def test_estimators_that_differ_only_in_a_lambda_are_told_apart_and_predict_though_they_cannot_be_stored(
    run_with, dumps, client
):
    first = run_with(make_pipeline(FunctionTransformer(lambda X: X.sign()), LinearSVC()))
    second = run_with(make_pipeline(FunctionTransformer(lambda X: X.sign() * 2), LinearSVC()))

    assert second.id != first.id
    assert len(second.predict(dumps[1], client=client))


@pytest.mark.parametrize(
    ("estimator", "error", "message"),
    [
        (GaussianNB(), tastemill.TastemillError, r"'mine' failed in fit: TypeError.*dense data is required"),
        (LinearRegression(), tastemill.TastemillError, "predicts values that are no class"),
        (42, tastemill.UsageError, "has no `fit`"),
    ],
)
def test_an_estimator_that_does_not_suit_the_study_is_refused_with_the_cause(estimator, error, message, run_with):
    with pytest.raises(error, match=message):
        run_with(estimator)


def test_an_edit_of_a_module_is_noticed_within_one_process(dumps, lake, client, tmp_path):
    job = write_fan_job(tmp_path / "job.toml", dumps[0], ["edited:make"])
    run_ids = []
    for alpha in (1, 0.001):
        (tmp_path / "edited.py").write_text(f"from sklearn.naive_bayes import *\nmake = BernoulliNB(alpha={alpha})")
        run_ids.append(tastemill.run(job, client=client, quiet=True).id)

    assert "the code of edited:make" in [difference.name for difference in lake.compare(*run_ids)]


def test_what_an_estimator_has_learned_before_is_dropped(run_with):
    forest = RandomForestClassifier(5, warm_start=True)
    unfitted = run_with(forest)
    fans = concat_blocks(unfitted.examples())

    assert run_with(forest.fit(fans.X, fans.y)).id == unfitted.id


def test_a_stored_model_that_names_untrusted_code_is_not_used(run_with, dumps, client, tmp_path, capsys):
    run = run_with(RandomForestClassifier(5))
    expected = run.predict(dumps[1], client=client)
    shutil.rmtree(tmp_path / "lake/_steps/predict_blocks")  # the cached predictions

    skops.io.dump(FunctionTransformer(os.getcwd), next(tmp_path.glob("lake/**/model.skops")))

    pd.testing.assert_frame_equal(run.predict(dumps[1], client=client), expected)
    assert "Untrusted types" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("study", "kinds", "rows", "estimator", "min_score"),
    [
        ("skips", {"sessions": "sessions"}, 8000, RandomForestClassifier(30, max_depth=6), 0.45),
        ("valence", {"songs": "songs"}, 600, RandomForestClassifier(30, max_depth=6), 0.65),
        ("hits", {"hits": "hits", "catalogue": "songs"}, 600, RandomForestClassifier(30, max_depth=6), 0.6),
        ("cities", {"posts": "posts"}, 600, make_pipeline(TfidfVectorizer(), LinearSVC()), 0.5),
    ],
)
def test_every_study_takes_an_estimator(study, kinds, rows, estimator, min_score, tmp_path, lake, client):
    inputs = {name: write_sample(kind, tmp_path / name, rows)[0] for name, kind in kinds.items()}
    job = {"study": study, "lake": lake.url, "inputs": inputs, "options": {"models": ["mine"]}}
    # The figures of the hit study show what the model predicts, so one report is tried too.
    settings = {"report": study == "hits"}

    run = tastemill.run(job, set=settings, models={"mine": estimator}, client=client, quiet=True)

    main_input = next(iter(inputs.values()))
    assert run.record.headline.value > min_score
    assert len(run.predict(main_input, client=client)) >= 600

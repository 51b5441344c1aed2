import json
import os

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

MODULE = """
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


def test_an_estimator_in_the_job_file_is_refitted_when_its_code_changes_and_loaded_only_by_that_job(
    dumps, cli, tmp_path
):
    def run(*flags):
        return json.loads(cli("run", "job.toml", "--json", *flags).stdout)

    def fitted(result):
        return {step["label"].partition(",")[0] for step in result["steps"] if step["step"] == "fit"}

    head = f'study = "fans"\nreport = false\n[inputs]\ncomments = "{dumps[0]}"\n[options]\n'
    (tmp_path / "job.toml").write_text(head + 'models = ["logistic", "mine:make"]')
    (tmp_path / "other.toml").write_text(head)
    (tmp_path / "mine.py").write_text(MODULE)
    (tmp_path / "helper.py").write_text("def scaled(X):\n    return X.sign()")
    assert fitted(run()) == {"logistic", "mine:make"}
    assert run()["steps"] == []
    (tmp_path / "helper.py").write_text("def scaled(X):\n    return X.sign() / 10")
    edited = run()
    assert fitted(edited) == {"mine:make"}
    assert "mine:make" in cli("predict", "job.toml", dumps[1], "-o", "out.csv", "--model", "mine:make").stdout

    (tmp_path / "imported").unlink()
    flags = ["-o", "out.csv", "--run", edited["run"], "--model", "mine:make"]
    assert "has no model 'mine:make'" in cli("predict", "other.toml", dumps[1], *flags, status=2).stderr
    assert "mine:make" in (tmp_path / cli("report").stdout.strip()).read_text()
    assert not (tmp_path / "imported").exists()


def test_an_estimator_from_python_gets_the_same_folds_and_scores(dumps, lake, client):
    def run(estimator):
        job = {"study": "fans", "lake": lake.url, "report": False, "inputs": {"comments": dumps[0]}}
        return tastemill.run(job, set={"models": ["logistic"]}, models={"mine": estimator}, client=client, quiet=True)

    def same():
        return make_pipeline(Binarizer(), LogisticRegression(max_iter=1000))

    first = run(same())
    by_model = first.metrics.query("metric == 'log_loss'").groupby("model")["value"].agg(list)
    assert by_model["mine"] == pytest.approx(by_model["logistic"])
    assert run(same()).work == []
    assert run(make_pipeline(FunctionTransformer(lambda X: X.sign()), LinearSVC())).work
    unstorable = run(make_pipeline(FunctionTransformer(lambda X: X.sign() * 2), LinearSVC()))
    assert unstorable.work
    assert len(unstorable.predict(dumps[1], model="mine", client=client))
    with pytest.raises(tastemill.TastemillError, match=r"'mine' failed in fit: TypeError.*dense data is required"):
        run(GaussianNB())
    with pytest.raises(tastemill.UsageError, match="has no `fit`"):
        run(42)


def test_an_edit_is_met_within_one_process_and_what_an_estimator_knew_is_dropped(dumps, lake, client, tmp_path):
    head = f'study = "fans"\nreport = false\n[inputs]\ncomments = "{dumps[0]}"\n[options]\nmodels = ["edited:make"]'
    (tmp_path / "job.toml").write_text(head)
    runs = []
    for alpha in (1, 0.001):
        (tmp_path / "edited.py").write_text(f"from sklearn.naive_bayes import *\nmake = BernoulliNB(alpha={alpha})")
        runs.append(tastemill.run(tmp_path / "job.toml", client=client, quiet=True))
    assert "the code of edited:make" in [row.name for row in lake.compare(*(run.id for run in runs))]

    def run(estimator):
        return tastemill.run(tmp_path / "job.toml", models={"mine": estimator}, client=client, quiet=True)

    forest, fans = RandomForestClassifier(5, warm_start=True), concat_blocks(runs[0].examples())
    assert run(forest).id == run(forest.fit(fans.X, fans.y)).id
    with pytest.raises(tastemill.TastemillError, match="no class"):
        run(LinearRegression())


def test_a_stored_model_that_names_other_code_is_passed_over(dumps, lake, client, tmp_path):
    job = {"study": "fans", "lake": lake.url, "report": False, "inputs": {"comments": dumps[0]}}
    forest = {"mine": RandomForestClassifier(5)}
    run = tastemill.run(job, set={"models": ["mine"]}, models=forest, client=client, quiet=True)
    expected = run.predict(dumps[1], client=client)
    skops.io.dump(FunctionTransformer(os.getcwd), next(tmp_path.glob("lake/**/model.skops")))
    lake.clean(steps=True)
    pd.testing.assert_frame_equal(run.predict(dumps[1], client=client), expected)


@pytest.mark.parametrize(
    ("study", "kinds", "least"),
    [
        ("skips", {"sessions": "sessions"}, 0.45),
        ("valence", {"songs": "songs"}, 0.65),
        ("hits", {"hits": "hits", "catalogue": "songs"}, 0.6),
        ("cities", {"posts": "posts"}, 0.5),
    ],
)
def test_every_study_takes_an_estimator(study, kinds, least, tmp_path, lake, client):
    inputs = {n: write_sample(kind, tmp_path / n, 8000 if study == "skips" else 600)[0] for n, kind in kinds.items()}
    mine = (
        make_pipeline(TfidfVectorizer(), LinearSVC()) if study == "cities" else RandomForestClassifier(30, max_depth=6)
    )
    job = {
        "study": study,
        "lake": lake.url,
        "inputs": inputs,
        "options": {"models": ["mine"]},
        "report": study == "hits",
    }
    run = tastemill.run(job, models={"mine": mine}, client=client, quiet=True)
    assert run.record.headline.value > least
    assert len(run.predict(next(iter(inputs.values())), client=client)) >= 600

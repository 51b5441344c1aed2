"""`predict`: finding a job's run, using its stored models on new files, and fitting one again where it must.

A source is one ingested file. A run's manifest, `_models.json`, says where its fitted models are, and its receipt lists
the size of each of its files. The fixture `run` runs the fan study on comments, with its keywords as options, `dumps`
are three generated months of 100,000 comments each, and `cli` runs a `tastemill` command and checks its exit status.
"""

import json
import os
import re
import shutil
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

import tastemill
from tastemill.runs.recording import library_versions
from tastemill.studies import fans
from tests.dumps import comment, write


@pytest.fixture
def job(tmp_path, dumps):
    """The file of a job that runs the fan study on the first month."""
    path = tmp_path / "job.toml"
    path.write_text(
        f'study = "fans"\nreport = false\n[inputs]\ncomments = "{dumps[0]}"\n[options]\nmodels = ["logistic", "best"]'
    )
    return path


@pytest.fixture
def trained(job, client):
    """The finished run of `job`."""
    return tastemill.run(job, client=client, quiet=True)


def forget_predictions(run):
    """Remove the cached predictions, so that the next call has to use the model."""
    shutil.rmtree(f"{run.lake.url}/_steps/predict_blocks")


def test_new_comments_are_predicted_well_and_join_no_table(trained, dumps, run, lake, client):
    predicted = trained.predict(dumps[1], client=client).set_index("author")

    assert list(predicted) == ["prediction", "p_hiphop", "p_rockmetal"]
    assert len(lake.read("comments")) == 100_000
    truth = run(dumps[1], models=["logistic"]).predictions.set_index("author")["truth"]
    assert (predicted["prediction"].reindex(truth.index) == truth).mean() > 0.7


def test_predictions_do_not_depend_on_the_shards_that_they_are_made_in(trained, dumps, client, monkeypatch):
    whole = trained.predict(dumps[1], client=client).set_index("author")

    monkeypatch.setattr("tastemill.studies.fans.inference.ROWS_PER_SHARD", 40_000)
    sharded = trained.predict(dumps[1], client=client).set_index("author")

    pd.testing.assert_frame_equal(sharded.sort_index(), whole)


def test_a_table_of_activity_gives_the_same_as_the_comments_that_it_counts(trained, dumps, lake, tmp_path, client):
    activity_file = tmp_path / "activity.csv"
    comments = lake.read("comments").compute()
    comments.groupby(["author", "subreddit"]).size().rename("comments").to_csv(activity_file)
    job = {"study": "fans", "name": "job", "report": False, "lake": lake.url, "inputs": {"activity": activity_file}}

    predicted = trained.predict(activity_file, client=client)
    trained_on_activity = tastemill.run(job, set={"models": ["logistic", "best"]}, client=client)

    pd.testing.assert_frame_equal(predicted, trained.predict(dumps[0], client=client))
    pd.testing.assert_frame_equal(trained_on_activity.metrics, trained.metrics)


def test_out_of_fold_predictions_give_the_scores_and_are_calibrated(run, dumps):
    trained = run(dumps)

    rows = trained.predictions

    is_right = rows["truth"] == rows["prediction"]
    accuracy = is_right.groupby([rows["model"], rows["fold"]]).mean()
    scores = trained.metrics.query("metric == 'accuracy' and subset == 'all'").set_index(["model", "fold"])["value"]
    assert accuracy.to_dict() == pytest.approx(scores.to_dict())
    confidence = rows[["p_hiphop", "p_rockmetal"]].max(axis=1).groupby(rows["model"]).mean()
    assert np.allclose(confidence, accuracy.groupby("model").mean(), atol=0.06)


def test_the_command_uses_the_run_with_the_jobs_own_options_unless_another_is_named(
    trained, job, cli, tmp_path, client
):
    other = tastemill.run(job, set={"seed": 1}, client=client)
    # One name looks like a formula, and the other author comments in no subreddit that the model knows.
    new = write(tmp_path / "new.gz", [comment(0, author="-=x", subreddit="AskReddit"), comment(1, subreddit="unseen")])

    by_default = cli("predict", job, new, "-o", "out.csv", "--json")
    by_id = cli("predict", job, new, "-o", "out.parquet", "--run", other.id, "--pseudonymise")

    printed = json.loads(by_default.stdout)
    assert (printed["run"], printed["model"], printed["generated"]) == (trained.id, "best", True)
    assert "generated data" in by_default.stderr
    assert {"metric": "authors_without_features", "value": 1, "subset": "all"} in printed["counts"]
    assert pd.read_csv(tmp_path / "out.csv")["author"].tolist() == ["'-=x"]
    assert other.id in by_id.stdout
    assert pd.read_parquet(tmp_path / "out.parquet")["author"].item().startswith("user_")


def test_options_that_were_never_run_are_refused(trained, job):
    with pytest.raises(tastemill.TastemillError, match=f"(?s)no finished run.*the newest is {trained.id}"):
        tastemill.load_run(job, set={"seed": 2})


def test_predictions_never_replace_an_input(trained, tmp_path):
    file = tmp_path / "comments.csv"
    file.write_text("author,subreddit")
    with pytest.raises(tastemill.UsageError, match="one of the inputs"):
        trained.save_predictions(file, file)


def test_a_trial_on_other_inputs_does_not_replace_the_jobs_run_even_when_its_files_are_gone(
    job, dumps, client, tmp_path
):
    copy = shutil.copy(dumps[0], tmp_path)
    on_copy = {"inputs.comments": copy}
    first = tastemill.run(job, set=on_copy, client=client)

    tastemill.run(job, set={"inputs.comments": dumps[1]}, client=client)

    assert tastemill.load_run(job).id == first.id  # the job's own file has the same contents as the copy
    os.remove(copy)
    assert tastemill.load_run(job, set=on_copy).id == first.id


def test_a_run_predicts_the_same_once_its_sources_are_removed(trained, job, dumps, client):
    before = trained.predict(dumps[1], client=client)
    feature_names = trained.examples().feature_names
    trained.lake.clean(sources=trained.record.spec.inputs["comments"].sources)
    forget_predictions(trained)

    run = tastemill.load_run(job)

    pd.testing.assert_frame_equal(run.predict(dumps[1], client=client), before)
    pd.testing.assert_frame_equal(run.metrics, trained.metrics)
    assert (run.classes, run.feature_names) == (["hiphop", "rockmetal"], feature_names)
    assert "best reaches" in Path(run.lake.report(run.id, client=client)).read_text()
    with pytest.raises(tastemill.TastemillError, match="is gone from the lake"):
        run.examples()


def test_predict_plans_none_of_the_training(trained, job, dumps, client, monkeypatch):
    def refuse(*_):
        raise AssertionError("the training was planned")

    monkeypatch.setattr(fans, "STUDY", replace(fans.STUDY, experiment=refuse))
    assert len(tastemill.load_run(job).predict(dumps[1], client=client))


def test_a_run_is_found_after_a_default_has_changed(trained, job, monkeypatch):
    class LaterOptions(fans.STUDY.options, frozen=True):
        folds: int = 7

    monkeypatch.setattr(fans, "STUDY", replace(fans.STUDY, options=LaterOptions))
    assert tastemill.load_run(job).id == trained.id


def test_a_run_is_found_by_another_spelling_of_its_options(trained, job):
    assert tastemill.load_run(job, set={"models": ["best", "logistic"]}).id == trained.id


def test_after_an_upgrade_of_a_library_the_stored_model_is_used_with_a_notice(
    trained, dumps, client, monkeypatch, capsys
):
    upgraded = {**library_versions(), "scikit-learn": "99.0"}
    monkeypatch.setattr("tastemill.runs.predict.library_versions", lambda: upgraded)

    trained.predict(dumps[1], client=client)

    printed = capsys.readouterr().err
    assert f"fitted with scikit-learn {version('scikit-learn')}, and is used with 99.0" in printed
    assert "refit" not in printed


def store_untrusted_code(model_file):
    skops.io.dump(os.getcwd, model_file)


def lose_the_fitted_state(model_file):
    """Store a model that loads but cannot predict, as when a library has come to expect other attributes."""
    skops.io.dump(LogisticRegression(), model_file)


def remove_the_folder(model_file):
    shutil.rmtree(model_file.parent)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (store_untrusted_code, "Untrusted types"),
        (lose_the_fitted_state, "NotFittedError"),
        (remove_the_folder, "are gone"),
    ],
)
def test_a_stored_model_that_cannot_be_used_is_fitted_again_with_a_notice(
    damage, cause, trained, dumps, tmp_path, client, capsys
):
    before = trained.predict(dumps[1], model="logistic", client=client, quiet=True)
    forget_predictions(trained)
    for model_file in list(tmp_path.glob("lake/**/model.skops")):
        damage(model_file)

    after = trained.predict(dumps[1], model="logistic", client=client)

    pd.testing.assert_frame_equal(after, before)
    assert re.search(f"logistic cannot be used, so it is fitted again: .*{cause}", capsys.readouterr().err)


def test_a_manifest_cannot_point_outside_the_lake(trained, job, dumps, tmp_path, client):
    manifest = tmp_path / f"lake/metrics/run={trained.id}/_models.json"
    # Of the same length, or the size in the receipt would give it away.
    manifest.write_text(manifest.read_text().replace("_steps/refit/", "../../../../x"))
    with pytest.raises(tastemill.TastemillError, match=r"_models\.json"):
        tastemill.load_run(job).predict(dumps[1], client=client)

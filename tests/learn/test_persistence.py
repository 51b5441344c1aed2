"""Storing a fitted model in the lake changes none of its predictions."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest

import tastemill
from tastemill.learn.persistence import skops_io
from tastemill.sample import write_sample
from tests.cluster.processes import write_job

# By study and input: the kind of sample data, and its rows.
SAMPLES = {
    "fans": {"comments": ("comments", 30_000)},
    "skips": {"sessions": ("sessions", 4000)},
    "valence": {"songs": ("songs", 400), "lyrics": ("lyrics", 400)},
    "hits": {"hits": ("hits", 80), "catalogue": ("songs", 400)},
    "cities": {"posts": ("posts", 300)},
}
QUICK_OPTIONS = {
    "fans": {"folds": 2, "rbm": {"hidden": [5, 10]}, "agglomeration": {"n": [2, 9]}},
    "skips": {"best": {"trees": 25}, "chained": {"trees": 10, "rows_per_leaf": 30}, "incremental": {"epochs": 2}},
    "valence": {"folds": 2},
    "hits": {"folds": 2},
    "cities": {"folds": 2},
}
PREDICT_WITH_EACH_MODEL = """
import sys, tastemill
run = tastemill.load_run("job.toml")
for model in run.record.spec.params:
    run.save_predictions(sys.argv[1:], f"{model}.parquet", model=model)
"""


@pytest.fixture
def models_stay_in_memory(monkeypatch):
    """Make loading a model in this process return the very object that was stored. Its file is still written."""
    estimator_by_content = {}
    real_dumps = skops_io().dumps

    def dumps(estimator):
        content = real_dumps(estimator)
        estimator_by_content[content] = estimator
        return content

    monkeypatch.setattr(skops_io(), "dumps", dumps)
    monkeypatch.setattr(skops_io(), "loads", lambda content, trusted: estimator_by_content[content])


@pytest.mark.usefixtures("models_stay_in_memory")
@pytest.mark.parametrize("study", SAMPLES)
def test_a_model_loaded_in_a_new_process_predicts_what_it_did_before_it_was_stored(study, tmp_path, client):
    inputs = {name: write_sample(kind, tmp_path / name, rows)[0] for name, (kind, rows) in SAMPLES[study].items()}
    job = {"study": study, "report": False, "inputs": inputs, "options": QUICK_OPTIONS[study]}
    run = tastemill.run(write_job(tmp_path / "job.toml", job), client=client, quiet=True)
    files = list(inputs.values())
    before = {model: run.predict(files, model=model, client=client) for model in run.record.spec.params}
    shutil.rmtree(tmp_path / "lake/_steps/predict_blocks")  # the cached predictions

    command = [sys.executable, "-c", PREDICT_WITH_EACH_MODEL, *files]
    process = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)

    assert "fitted again" not in process.stderr
    for model, expected in before.items():
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"{model}.parquet"), expected, check_exact=True)

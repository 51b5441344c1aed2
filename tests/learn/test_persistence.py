import shutil
import subprocess
import sys

import pandas as pd
import pytest

import tastemill
from tastemill.learn import persistence as stored
from tastemill.sample import write_sample
from tests.cluster.processes import write_job

QUICK_SKIPS = {"best": {"trees": 25}, "chained": {"trees": 10, "rows_per_leaf": 30}, "incremental": {"epochs": 2}}
JOBS = {
    "fans": (
        {"comments": ("comments", 30_000)},
        {"folds": 2, "rbm": {"hidden": [5, 10]}, "agglomeration": {"n": [2, 9]}},
    ),
    "skips": ({"sessions": ("sessions", 4000)}, QUICK_SKIPS),
    "valence": ({"songs": ("songs", 400), "lyrics": ("lyrics", 400)}, {"folds": 2}),
    "hits": ({"hits": ("hits", 80), "catalogue": ("songs", 400)}, {"folds": 2}),
    "cities": ({"posts": ("posts", 300)}, {"folds": 2}),
}
PREDICT = """
import sys, tastemill
run = tastemill.load_run("job.toml")
for model in run.record.spec.params:
    run.save_predictions(sys.argv[1:], f"{model}.parquet", model=model)
"""


@pytest.mark.parametrize("study", JOBS)
def test_a_model_loaded_in_a_new_process_predicts_what_it_did_before_it_was_stored(
    study, tmp_path, client, monkeypatch
):
    samples, options = JOBS[study]
    inputs = {name: write_sample(kind, tmp_path / name, rows)[0] for name, (kind, rows) in samples.items()}
    job = write_job(tmp_path / "job.toml", {"study": study, "report": False, "inputs": inputs, "options": options})
    fitted, dumps = {}, stored.skops_io().dumps

    def remember(estimator):
        fitted[content := dumps(estimator)] = estimator
        return content

    monkeypatch.setattr(stored.skops_io(), "dumps", remember)
    monkeypatch.setattr(stored.skops_io(), "loads", lambda content, trusted: fitted[content])
    run, new = tastemill.run(job, client=client, quiet=True), list(inputs.values())
    before = {model: run.predict(new, model=model, client=client) for model in run.record.spec.params}
    shutil.rmtree(tmp_path / "lake/_steps/predict_blocks")
    subprocess.run([sys.executable, "-c", PREDICT, *new], cwd=tmp_path, check=True)
    for model, expected in before.items():
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"{model}.parquet"), expected, check_exact=True)

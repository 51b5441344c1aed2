"""A rerun does only what is new, and gives what a run on an empty lake would.

A step is a cached unit of work, and a run's `work` lists those that it computed. A source is one ingested file. The
fixture `run` runs the fan study on comments, with its keywords as options, and `dumps` are three generated months of
100,000 comments each, from May 2015.
"""

import errno
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tastemill

QUICK = {"models": ["logistic", "agglomeration"], "agglomeration": {"n": 15}}


RERUN_AND_LIST_HEAVY_IMPORTS = """
import json, sys, tastemill
run = tastemill.run(json.loads(sys.argv[1]))
print(run.id, run.work, {"distributed", "duckdb", "pandas", "scipy", "sklearn"} & set(sys.modules))
"""


def count_steps(work):
    return Counter(item.step for item in work)


def files_in(lake):
    """List the files of a lake, but for the cached hashes of inputs, which any command may add."""
    return sorted(path for path in Path(lake.url).rglob("*") if path.is_file() and "_hashes" not in path.parts)


def test_a_rerun_does_no_work_and_loads_neither_a_cluster_nor_a_learner(dumps, run, lake):
    first = run(dumps, **QUICK)
    files_before = files_in(lake)
    inputs = {"comments": [str(dump) for dump in dumps]}
    job = {"study": "fans", "lake": lake.url, "report": False, "inputs": inputs, "options": QUICK}

    printed = subprocess.check_output([sys.executable, "-c", RERUN_AND_LIST_HEAVY_IMPORTS, json.dumps(job)], text=True)

    assert printed == f"{first.id} [] set()\n"
    assert files_in(lake) == files_before


def test_a_new_month_is_the_only_one_ingested_and_counted(dumps, run, tmp_path):
    run(dumps[:2], **QUICK)
    grown = run(dumps, **QUICK)
    labels = [item.label for item in grown.work if item.step in ("ingest", "count_activity")]
    assert labels == [str(dumps[2]), "2015-07"]
    fresh = run(dumps[::-1], lake=tastemill.Lake(tmp_path / "fresh"), **QUICK)
    pd.testing.assert_frame_equal(grown.metrics, fresh.metrics, check_exact=True)


def test_a_models_option_refits_that_model_and_nothing_else(dumps, run):
    run(dumps[0], **QUICK)
    changed = run(dumps[0], **QUICK | {"agglomeration": {"n": 5}})
    assert count_steps(changed.work) == {"fit": 4, "refit": 1, "score": 1, "write_metrics": 1}
    assert {item.label.split(",")[0] for item in changed.work} == {"agglomeration", ""}
    assert set(changed.metrics.query("model == 'agglomeration'")["params"]) == {'{"n": 5}'}


def test_another_spelling_of_the_same_options_is_the_same_run(dumps, run):
    first = run(dumps[0], groups={"a": ["Metal"], "b": ["rap"]}, models=["logistic"])

    # The model `agglomeration` is not run, so its option changes nothing.
    respelled_groups = {"b": {"r/RAP"}, "a": ("metal",)}
    again = run(dumps[0], groups=respelled_groups, models=["logistic"], agglomeration={"n": np.int64(3)})

    assert (again.id, again.work) == (first.id, [])


def test_a_job_sees_only_the_sources_that_it_names_and_a_table_outlives_its_files(dumps, run, tmp_path):
    def comments_studied(inputs):
        return run(inputs, models=["logistic"]).metrics.query("metric == 'comments'")["value"].item()

    copy = shutil.copy(dumps[0], tmp_path)
    assert comments_studied(copy) == 100_000
    (tmp_path / dumps[0].name).unlink()
    assert comments_studied(dumps[1]) == 100_000
    assert comments_studied({"table": "comments"}) == 200_000
    assert comments_studied({"table": "comments", "path": dumps[2]}) == 300_000


def test_no_study_runs_when_a_file_is_refused(dumps, run, lake, tmp_path):
    (tmp_path / "cut.zst").write_bytes(dumps[1].read_bytes()[:-5])
    with pytest.raises(tastemill.InputError, match=r"cut\.zst ends in the middle"):
        run([dumps[0], tmp_path / "cut.zst"])
    assert len(lake.read("comments")) == 100_000
    assert not (tmp_path / "lake/metrics").exists()


def test_a_dry_run_writes_nothing_and_names_the_steps_of_the_real_one(dumps, ingest, run, lake, tmp_path):
    job = {"study": "fans", "lake": lake.url, "report": False, "inputs": {"comments": dumps[0]}, "options": QUICK}
    assert count_steps(tastemill.dry_run(job)) == {"ingest": 1, "study": 1}
    assert not (tmp_path / "lake").exists()
    ingest(dumps[0])
    assert count_steps(tastemill.dry_run(job)) == count_steps(run(dumps[0], **QUICK).work)
    assert tastemill.dry_run(job) == []


def test_a_full_disk_at_the_very_end_is_not_taken_for_success(dumps, run, monkeypatch):
    def fail_with_a_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tastemill.runs.execute.write_latest", fail_with_a_full_disk)
    with pytest.raises(tastemill.TastemillError, match="No space left"):
        run(dumps[0], models=["logistic"])

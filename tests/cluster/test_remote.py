import json
import shutil
import tomllib
from pathlib import Path

import fsspec.config
import pandas as pd
import pytest

import tastemill
from tastemill.ingest.request import Input
from tastemill.sample import write_sample
from tests.cluster.processes import (
    assert_same_metrics,
    ended,
    is_listening,
    is_sound,
    kill,
    until,
    write_job,
)

RECIPES = Path(__file__).parents[2] / "cluster"
SECRET = "not-to-be-seen"
ROWS = {"comments": 30_000, "sessions": 3000, "songs": 400, "lyrics": 400, "hits": 60, "posts": 200}
STUDIES = {
    "fans": ({"comments": "comments"}, {"models": ["logistic", "best"], "folds": 2}),
    "skips": ({"sessions": "sessions/training_set", "tracks": "sessions/track_features"}, {"models": ["incremental"]}),
    "valence": ({"songs": "songs", "lyrics": "lyrics"}, {"models": ["lyrics_nb", "best"], "folds": 2}),
    "hits": ({"hits": "hits", "catalogue": "songs"}, {"models": ["best"], "folds": 2}),
    "cities": ({"posts": "posts"}, {"models": ["linear_svm", "best"], "folds": 2}),
}


def test_all_studies_run_over_tls_and_s3_as_they_do_locally(processes, tmp_path, bucket, s3_server, client):
    places = {"PORT": str(processes.port), "DASHBOARD": f"127.0.0.1:{processes.dashboard}", "THREADS": "1"}
    processes.start(RECIPES / "start.sh", tmp_path / "tls", 2, env=places)
    for kind, rows in ROWS.items():
        write_sample(kind, tmp_path / "data" / kind, rows)
    s3_server.put(f"{tmp_path}/data", f"{bucket}/data", recursive=True)
    access = {"storage_options": {**fsspec.config.conf["s3"], "secret": SECRET}}
    until(lambda: is_listening(processes.port))

    said = ""
    for study, (inputs, options) in STUDIES.items():
        job = {"study": study, "name": study, "options": options, "report": study == "hits"}
        here = {name: tmp_path / "data" / path for name, path in inputs.items()}
        local = tastemill.run({**job, "lake": tmp_path / "lake", "inputs": here}, client=client, quiet=True)
        there = {name: {"path": f"{bucket}/data/{path}", **access} for name, path in inputs.items()}
        file = write_job(tmp_path / "job.toml", {**job, "lake": {"path": f"{bucket}/lake", **access}, "inputs": there})
        said += ended(processes.driver("run", file, "--json", env={"DASK_CONFIG": str(tmp_path / "tls/dask.yaml")}))
        remote = tastemill.Lake(f"{bucket}/lake").read("metrics").compute().query("run == @local.id")
        pd.testing.assert_frame_equal(
            remote.drop(columns="run").reset_index(drop=True), local.metrics, check_exact=True, check_dtype=False
        )
    assert f"127.0.0.1:{processes.dashboard}" in said
    assert is_sound(f"{bucket}/lake")
    stored = s3_server.cat([key for key in s3_server.find(f"{bucket}/lake") if key.endswith((".json", ".html"))])
    assert SECRET not in said + (tmp_path / "processes.log").read_text() + str(stored)

    soon = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    trusting = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(tmp_path / "tls/ca.pem"), **soon}
    for protocol, env in [("tls", trusting), ("tls", soon), ("tcp", soon)]:
        stranger = processes.driver("run", file, "--scheduler", f"{protocol}://127.0.0.1:{processes.port}", env=env)
        assert "Cannot reach the scheduler" in ended(stranger, status=1)


def test_a_cluster_that_cannot_do_the_work_is_named_before_any(processes, job, tmp_path):
    file = write_job(tmp_path / "job.toml", {**job, "cluster": {"scheduler": processes.address, "wait": "1s"}})
    soon = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    assert "Cannot reach the scheduler" in ended(processes.driver("run", file, env=soon), status=1)
    processes.scheduler()
    assert "has had no worker for 1 seconds" in ended(processes.driver("run", file), status=1)

    other = shutil.copytree(Path(tastemill.__file__).parent, tmp_path / "other/tastemill")
    (other / "errors.py").write_text((other / "errors.py").read_text() + "# edited\n")
    worker = processes.worker(env={"PYTHONPATH": str(other.parent)})
    said = ended(processes.driver("run", file, "--set", "cluster.wait=1m"), status=1)
    assert "Tastemill's code differs on the worker tcp://127.0.0.1" in said
    kill(worker)

    processes.worker()
    said = ended(processes.driver("run", file, "--set", "cluster.wait=1m", "--set", "inputs.comments=gone/*"), status=1)
    assert f"No worker can reach {tmp_path}/gone" in said
    assert not (tmp_path / "lake").exists()
    assert "No worker can reach the lake" in ended(processes.driver("run", file, "--lake", "memory://own"), status=1)


def test_a_detached_job_runs_on_one_thread_and_is_listed_as_it_goes(processes, job, undisturbed, tmp_path, cli):
    scheduler, worker = processes.scheduler(), processes.worker()
    file = write_job(tmp_path / "job.toml", {**job, "cluster": {"scheduler": processes.address}})
    lake = tastemill.Lake(tmp_path / "lake")

    def detached(*flags):
        id = cli("run", file, "--detach", *flags).stdout.strip()
        listed = lambda: next(run for run in lake.runs() if run.id == id)  # noqa: E731
        until(lambda: listed().status != "queued")
        return id, listed

    id, listed = detached()
    until(lambda: listed().status != "running")
    assert (listed().status, listed().run) == ("finished", undisturbed.runs()[0].id)
    assert_same_metrics(lake, undisturbed)
    assert "logistic accuracy" in cli("runs", id).stdout

    id, listed = detached("--set", "groups={a=['rap'], b=['nowhere']}")
    until(lambda: listed().status == "failed")
    assert "matches no subreddit" in cli("runs").stdout

    id, listed = detached("--set", "repeats=50")
    assert listed().status == "running"
    kill(worker), kill(scheduler)
    assert {run["id"]: run["status"] for run in json.loads(cli("runs", "--json").stdout)["runs"]}[id] == "lost"
    assert "outlives this command" in cli("run", write_job(file, job), "--detach", status=2).stderr


def test_two_drivers_share_a_scheduler_and_a_lake(processes, job, undisturbed, tmp_path):
    processes.scheduler(), processes.worker(), processes.worker()
    file = write_job(tmp_path / "job.toml", {**job, "cluster": {"scheduler": processes.address}})
    other = ["--set", "name=other", "--set", "seed=1"]
    drivers = [processes.driver("run", file, "--json", *flags) for flags in ([], [], other)]
    first, second, third = (json.loads(ended(driver).splitlines()[0]) for driver in drivers)
    assert first["run"] == second["run"] == undisturbed.runs()[0].id != third["run"]
    assert sorted([first["status"], second["status"]]) == ["done", "unchanged"]
    assert len(pd.read_parquet(tmp_path / "lake/comments")) == 60_000
    assert is_sound(tmp_path / "lake")


def test_a_cluster_class_is_started_scaled_and_closed(processes, job, undisturbed, tmp_path):
    arguments = {"n_workers": 0, "processes": False, "host": "127.0.0.1", "protocol": "tcp://"}
    arguments |= {"dashboard_address": f"127.0.0.1:{processes.dashboard}", "worker_dashboard_address": "127.0.0.1:0"}
    cluster = {"class": "distributed.LocalCluster", "arguments": arguments, "workers": 1}
    file = write_job(tmp_path / "job.toml", {**job, "cluster": cluster})
    assert f":{processes.dashboard}/status" in ended(processes.driver("run", file))
    assert_same_metrics(tastemill.Lake(tmp_path / "lake"), undisturbed)
    unloadable = {"cluster.class": "nowhere.Cluster", "lake": tmp_path / "lake"}
    assert tastemill.run(job, set=unloadable).work == []
    with pytest.raises(tastemill.UsageError, match="Cannot load the cluster class"):
        tastemill.run(job, set={**unloadable, "seed": 1})


@pytest.mark.parametrize(
    "url", ["https://me:{}@host/a", "http://{}@host/a", "https://host/a?{}", "sftp://me:{}@host/a"]
)
def test_a_url_is_recorded_and_shown_without_its_secret(url):
    request = Input(url.format(SECRET), storage_options={"secret": SECRET})
    assert request.without_secrets() == Input(f"{url.partition(':')[0]}://host/a")
    assert SECRET not in repr(request)


def test_the_slurm_recipe_is_a_valid_job():
    from tastemill.runs.job import load_job

    assert load_job(tomllib.loads((RECIPES / "slurm.toml").read_text()), {}).cluster.patience == 7200


def test_the_dashboard_shows_a_running_jobs_steps_by_name(processes, job, tmp_path, browser):
    file = write_job(tmp_path / "job.toml", job)
    driver = processes.driver("run", file, "--set", "models=['rbm']", "--set", "repeats=20")
    page = browser.new_page()
    page.goto(next(line for line in driver.stderr if line.startswith("Dashboard")).split()[-1])
    # The page draws on a canvas, so its text is read from the data behind it.
    page.wait_for_function(
        """() => window.Bokeh && Bokeh.documents.some(page => [...page.all_models].some(model =>
            model.data && model.data.name && ["ingest", "fit_point"].every(name => [...model.data.name].includes(name))
        ))""",
        timeout=120_000,
    )
    assert driver.poll() is None

"""Jobs on a cluster that the command does not own: over TLS and S3, detached, shared, or started from a class.

A driver is a `tastemill` command in a process of its own. `reference_lake` holds what `job` gives on a local cluster.
The fixture `processes` starts drivers, schedulers and workers, and `bucket` is on the mock `s3_server`.
Starting a cluster is slow, so some tests check several things on one.
"""

import json
import shutil
import tomllib
from pathlib import Path

import fsspec.config
import pandas as pd
import pytest

import tastemill
from tastemill.ingest.request import Input
from tastemill.runs.job import load_job
from tastemill.sample import write_sample
from tests.cluster.processes import (
    JOB_COMMENTS,
    assert_same_metrics,
    is_undamaged,
    kill,
    wait_for_exit,
    wait_for_line,
    wait_until,
    write_job,
)

RECIPES = Path(__file__).parents[2] / "cluster"
SECRET = "not-to-be-seen"
CONNECT_TIMEOUT_VARIABLE = "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"

SAMPLE_ROWS = {"comments": 30_000, "sessions": 3000, "songs": 400, "lyrics": 400, "hits": 60, "posts": 200}
# For each study: the path of each input in the folder of samples, and the study's options.
STUDIES = {
    "fans": ({"comments": "comments"}, {"models": ["logistic", "best"], "folds": 2}),
    "skips": ({"sessions": "sessions/training_set", "tracks": "sessions/track_features"}, {"models": ["incremental"]}),
    "valence": ({"songs": "songs", "lyrics": "lyrics"}, {"models": ["lyrics_nb", "best"], "folds": 2}),
    "hits": ({"hits": "hits", "catalogue": "songs"}, {"models": ["best"], "folds": 2}),
    "cities": ({"posts": "posts"}, {"models": ["linear_svm", "best"], "folds": 2}),
}

# The dashboard draws on a canvas, so its text is read from the data behind it.
DASHBOARD_SHOWS_STEP_NAMES = """() => window.Bokeh && Bokeh.documents.some(page => [...page.all_models].some(model =>
    model.data && model.data.name && ["ingest", "fit_point"].every(name => [...model.data.name].includes(name))
))"""


def start_tls_cluster(processes, tls_folder):
    """Start two workers and a scheduler with the documented script, which writes certificates and `dask.yaml`."""
    env = {"PORT": str(processes.scheduler_port), "DASHBOARD": processes.dashboard_address, "THREADS": "1"}
    processes.start(RECIPES / "start.sh", tls_folder, 2, env=env)


def on_s3(url):
    """Return a job's description of a path on the test's S3 server, with `SECRET` in its credentials."""
    return {"path": url, "storage_options": {**fsspec.config.conf["s3"], "secret": SECRET}}


def assert_lake_has_metrics_of(run, lake_url):
    all_metrics = tastemill.Lake(lake_url).read("metrics").compute()
    metrics = all_metrics[all_metrics["run"] == run.id].drop(columns="run").reset_index(drop=True)
    pd.testing.assert_frame_equal(metrics, run.metrics, check_exact=True, check_dtype=False)


def assert_drivers_without_a_certificate_are_refused(processes, job_file, tls_folder):
    short_timeout = {CONNECT_TIMEOUT_VARIABLE: "2s"}
    trusts_scheduler = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(tls_folder / "ca.pem"), **short_timeout}
    for protocol, env in [("tls", trusts_scheduler), ("tls", short_timeout), ("tcp", short_timeout)]:
        address = f"{protocol}://127.0.0.1:{processes.scheduler_port}"
        output = processes.run_driver("run", job_file, "--scheduler", address, env=env, status=1)
        assert "Cannot reach the scheduler" in output


def test_all_studies_run_over_tls_and_s3_as_they_do_locally(processes, tmp_path, bucket, s3_server, client):
    tls_folder = tmp_path / "tls"
    start_tls_cluster(processes, tls_folder)
    for kind, rows in SAMPLE_ROWS.items():
        write_sample(kind, tmp_path / "data" / kind, rows)
    s3_server.put(f"{tmp_path}/data", f"{bucket}/data", recursive=True)
    remote_lake = f"{bucket}/lake"
    job_file = tmp_path / "job.toml"
    processes.wait_for_scheduler()

    output = ""
    for study, (inputs, options) in STUDIES.items():
        job = {"study": study, "name": study, "options": options, "report": study == "hits"}
        local_inputs = {name: tmp_path / "data" / path for name, path in inputs.items()}
        local_run = tastemill.run({**job, "lake": tmp_path / "lake", "inputs": local_inputs}, client=client, quiet=True)

        remote_inputs = {name: on_s3(f"{bucket}/data/{path}") for name, path in inputs.items()}
        write_job(job_file, {**job, "lake": on_s3(remote_lake), "inputs": remote_inputs})
        output += processes.run_driver("run", job_file, "--json", env={"DASK_CONFIG": str(tls_folder / "dask.yaml")})

        assert_lake_has_metrics_of(local_run, remote_lake)

    assert processes.dashboard_address in output
    assert is_undamaged(remote_lake)

    stored_text_files = [key for key in s3_server.find(remote_lake) if key.endswith((".json", ".html"))]
    assert SECRET not in str(s3_server.cat(stored_text_files))
    assert SECRET not in output
    assert SECRET not in processes.log_path.read_text()

    assert_drivers_without_a_certificate_are_refused(processes, job_file, tls_folder)


def test_a_cluster_that_cannot_do_the_work_says_why_before_any_starts(processes, job, tmp_path):
    job_file = processes.write_remote_job(job, wait="1s")
    wait_longer = ["--set", "cluster.wait=1m"]

    # No scheduler.
    output = processes.run_driver("run", job_file, env={CONNECT_TIMEOUT_VARIABLE: "1s"}, status=1)
    assert "Cannot reach the scheduler" in output

    # No worker.
    processes.start_scheduler()
    assert "has had no worker for 1 seconds" in processes.run_driver("run", job_file, status=1)

    # A worker with other code.
    edited_package = shutil.copytree(Path(tastemill.__file__).parent, tmp_path / "other/tastemill")
    with (edited_package / "errors.py").open("a") as module:
        module.write("# edited\n")
    edited_worker = processes.start_worker(env={"PYTHONPATH": str(edited_package.parent)})
    output = processes.run_driver("run", job_file, *wait_longer, status=1)
    assert "Tastemill's code differs on the worker tcp://127.0.0.1" in output
    kill(edited_worker)

    # An input that the workers cannot see.
    processes.start_worker()
    output = processes.run_driver("run", job_file, *wait_longer, "--set", "inputs.comments=gone/*", status=1)
    assert f"No worker can reach {tmp_path}/gone" in output
    assert not (tmp_path / "lake").exists()

    # A lake that only the driver can see.
    output = processes.run_driver("run", job_file, "--lake", "memory://own", status=1)
    assert "No worker can reach the lake" in output


def test_a_detached_job_runs_on_one_thread_and_is_listed_as_it_goes(processes, job, reference_lake, lake, cli):
    scheduler = processes.start_scheduler()
    worker = processes.start_worker()
    job_file = processes.write_remote_job(job)

    def listing(attempt_id):
        return next(run for run in lake.runs() if run.id == attempt_id)

    def detach(*flags):
        """Hand the job to the cluster, wait until it starts, and return the id that the command printed."""
        attempt_id = cli("run", job_file, "--detach", *flags).stdout.strip()
        wait_until(lambda: listing(attempt_id).status != "queued")
        return attempt_id

    finishing_id = detach()
    wait_until(lambda: listing(finishing_id).status != "running")
    assert listing(finishing_id).status == "finished"
    assert listing(finishing_id).run == reference_lake.runs()[0].id
    assert_same_metrics(lake, reference_lake)
    assert "logistic accuracy" in cli("runs", finishing_id).stdout

    failing_id = detach("--set", "groups={a=['rap'], b=['nowhere']}")
    wait_until(lambda: listing(failing_id).status == "failed")
    assert "matches no subreddit" in cli("runs").stdout

    slow_id = detach("--set", "repeats=50")
    assert listing(slow_id).status == "running"
    kill(worker)
    kill(scheduler)
    listed_runs = json.loads(cli("runs", "--json").stdout)["runs"]
    statuses = {run["id"]: run["status"] for run in listed_runs}
    assert statuses[slow_id] == "lost"

    # A local cluster would end with the command, so a job cannot be detached to one.
    write_job(job_file, job)
    assert "outlives this command" in cli("run", job_file, "--detach", status=2).stderr


def test_several_drivers_share_a_scheduler_and_a_lake(processes, job, reference_lake, tmp_path):
    processes.start_scheduler()
    processes.start_worker()
    processes.start_worker()
    job_file = processes.write_remote_job(job)

    drivers = [
        processes.start_driver("run", job_file, "--json"),
        processes.start_driver("run", job_file, "--json"),
        processes.start_driver("run", job_file, "--json", "--set", "name=other", "--set", "seed=1"),
    ]
    outputs = [wait_for_exit(driver) for driver in drivers]

    first, duplicate, other_job = (json.loads(output.splitlines()[0]) for output in outputs)
    reference_id = reference_lake.runs()[0].id
    assert first["run"] == duplicate["run"] == reference_id
    assert other_job["run"] != reference_id
    assert sorted([first["status"], duplicate["status"]]) == ["done", "unchanged"]
    assert len(pd.read_parquet(tmp_path / "lake/comments")) == JOB_COMMENTS
    assert is_undamaged(tmp_path / "lake")


def test_a_cluster_class_is_started_scaled_and_closed(processes, job, reference_lake, lake, tmp_path):
    arguments = {
        "n_workers": 0,
        "processes": False,
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": processes.dashboard_address,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    cluster = {"class": "distributed.LocalCluster", "arguments": arguments, "workers": 1}
    job_file = write_job(tmp_path / "job.toml", {**job, "cluster": cluster})

    output = processes.run_driver("run", job_file)

    assert f":{processes.dashboard_port}/status" in output
    assert_same_metrics(lake, reference_lake)

    # The class is not even loaded until there is work for it.
    unloadable_class = {"cluster.class": "nowhere.Cluster", "lake": tmp_path / "lake"}
    assert tastemill.run(job, set=unloadable_class).work == []
    with pytest.raises(tastemill.UsageError, match="Cannot load the cluster class"):
        tastemill.run(job, set={**unloadable_class, "seed": 1})


@pytest.mark.parametrize(
    "url_template", ["https://me:{}@host/a", "http://{}@host/a", "https://host/a?{}", "sftp://me:{}@host/a"]
)
def test_a_url_is_recorded_and_shown_without_its_secret(url_template):
    scheme = url_template.partition(":")[0]

    request = Input(url_template.format(SECRET), storage_options={"secret": SECRET})

    assert request.without_secrets() == Input(f"{scheme}://host/a")
    assert SECRET not in repr(request)


def test_the_slurm_recipe_is_a_valid_job():
    recipe = tomllib.loads((RECIPES / "slurm.toml").read_text())
    two_hours = 7200

    assert load_job(recipe, {}).cluster.wait_seconds == two_hours


def test_the_dashboard_shows_a_running_jobs_steps_by_name(processes, job, tmp_path, browser):
    job_file = write_job(tmp_path / "job.toml", job)
    make_it_slow = ["--set", "models=['rbm']", "--set", "repeats=20"]
    driver = processes.start_driver("run", job_file, *make_it_slow)
    page = browser.new_page()

    dashboard_url = wait_for_line(driver, "Dashboard").split()[-1]
    page.goto(dashboard_url)

    page.wait_for_function(DASHBOARD_SHOWS_STEP_NAMES, timeout=120_000)
    assert driver.poll() is None, "the job has already ended"

import os
import random
import resource
import shutil
import sys
import threading
import time

import fsspec.config
import psutil
import pytest

import tastemill
from tests.cluster.processes import contents, ended, is_sound, kill, until, write_job

# TASTEMILL_KILLS=30 runs them all.
KILLS = int(os.environ.get("TASTEMILL_KILLS", 3))
STEPS = 20  # that the job has at least


def assert_as_undisturbed(lake, undisturbed):
    assert contents(lake, "comments", "metrics", "sweeps") == contents(undisturbed, "comments", "metrics", "sweeps")
    assert is_sound(lake)


@pytest.mark.parametrize("seed", range(KILLS))
def test_whatever_is_killed_a_rerun_gives_the_undisturbed_result(seed, processes, job, undisturbed, tmp_path, bucket):
    rng, victim = random.Random(seed), ["driver", "worker", "scheduler"][seed % 3]
    place = (
        {"path": f"{bucket}/lake", "storage_options": fsspec.config.conf["s3"]}
        if seed % 2
        else {"path": tmp_path / "lake"}
    )
    file = write_job(tmp_path / "job.toml", {**job, "lake": place, "cluster": {"scheduler": processes.address}})
    running = {"scheduler": processes.scheduler(), "worker": processes.worker(), "other": processes.worker()}
    running["driver"] = driver = processes.driver("run", file)
    done = (line for line in driver.stderr if line.startswith(("Dashboard", "done")))
    finished = [next(done) for _ in range(rng.randint(1, STEPS))][1:]
    time.sleep(rng.random() / 20)
    kill(running[victim])

    ended(driver, status=0 if victim == "worker" else None)
    if victim == "scheduler":
        kill(running["worker"]), kill(running["other"])
        processes.scheduler(), processes.worker()
    again = ended(processes.driver("run", file))
    assert ("nothing new" in again) >= (victim == "worker")
    assert not [line for line in finished if line.startswith("done ingest") and line.partition(" (")[0] in again]
    lake = tastemill.Lake(place["path"])
    lake.clean()
    assert_as_undisturbed(lake, undisturbed)


def test_a_worker_that_joins_late_takes_over_from_one_that_left(processes, job, undisturbed, tmp_path):
    file = write_job(tmp_path / "job.toml", {**job, "cluster": {"scheduler": processes.address}})
    processes.scheduler()
    driver, first = processes.driver("run", file), processes.worker()
    next(line for line in driver.stderr if line.startswith("done"))
    first.terminate()
    processes.worker()
    ended(driver)
    assert_as_undisturbed(tastemill.Lake(tmp_path / "lake"), undisturbed)


def test_a_disk_that_takes_no_more_gives_a_message_and_a_sound_lake(processes, job, undisturbed, tmp_path):
    file = write_job(tmp_path / "job.toml", job)
    driver = processes.driver("run", file)
    resource.prlimit(driver.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert "File too large" in ended(driver, status=1)
    assert is_sound(tmp_path / "lake")
    assert [run.status for run in tastemill.Lake(tmp_path / "lake").runs()] == ["failed"]
    ended(processes.driver("run", file))
    assert_as_undisturbed(tastemill.Lake(tmp_path / "lake"), undisturbed)


def test_a_read_only_lake_serves_what_it_has_and_says_why_it_takes_no_more(processes, job, undisturbed, tmp_path):
    lake = shutil.copytree(undisturbed.url, tmp_path / "lake")
    for path in [lake, *lake.rglob("*")]:
        path.chmod(0o555)
    bound = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []  # root ignores modes
    command = [*bound, sys.executable, "-m", "tastemill", "run", write_job(tmp_path / "job.toml", job)]
    pipes = {"stdout": -1, "stderr": -1}
    assert "nothing new" in ended(processes.start(*command, **pipes))
    assert "Permission denied" in ended(processes.start(*command, "--set", "seed=1", **pipes), status=1)
    assert is_sound(lake)


def test_an_input_that_changes_while_it_is_read_stores_nothing(job, tmp_path, lake, client, monkeypatch):
    from tastemill.ingest.kinds import comments

    dump, write = shutil.copy(next(job["inputs"]["comments"].iterdir()), tmp_path), comments.write_months
    monkeypatch.setattr(comments, "write_months", lambda *parts: os.utime(dump) or write(*parts))
    with pytest.raises(tastemill.InputError, match="changed while it was read"):
        lake.ingest("comments", dump, client=client, quiet=True)
    assert (lake.status(), is_sound(lake)) == ([], True)


def test_a_store_that_fails_now_and_then_is_outlasted(job, undisturbed, bucket, client, monkeypatch):
    import s3fs
    from botocore.exceptions import EndpointConnectionError

    call, faults = s3fs.S3FileSystem._call_s3, iter([True, False, False, True, False, False, False, False, True])

    async def failing(self, method, *arguments, **named):
        if method == "copy_object" and next(faults, False):
            raise EndpointConnectionError(endpoint_url="the store")
        return await call(self, method, *arguments, **named)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", failing)
    assert_as_undisturbed(tastemill.run(job, set={"lake": f"{bucket}/lake"}, client=client).lake, undisturbed)
    assert next(faults, None) is None


def test_a_store_that_is_down_gives_a_message(processes, job, tmp_path):
    access = {"endpoint_url": f"http://127.0.0.1:{processes.port}", "key": "k", "secret": "s"}
    access["config_kwargs"] = {"retries": {"max_attempts": 0}}
    file = write_job(tmp_path / "job.toml", {**job, "lake": {"path": "s3://bucket/lake", "storage_options": access}})
    assert "Could not connect to the endpoint" in ended(processes.driver("run", file), status=1)


def test_clean_during_a_run_takes_nothing_from_it(job, undisturbed, lake, client):
    ran, notes = threading.Event(), []

    def cleaning():
        until(lambda: os.path.exists(f"{lake.url}/_steps"))
        while not ran.wait(0.02):
            notes.extend(lake.clean(steps=True, runs_older_than="0s").notes)

    cleaner = threading.Thread(target=cleaning)
    cleaner.start()
    try:
        tastemill.run(job, set={"lake": lake.url}, client=client, quiet=True)
    finally:
        ran.set()
        cleaner.join()
    assert any("spared" in note for note in notes)
    assert tastemill.dry_run(job, set={"lake": lake.url}) == []
    assert_as_undisturbed(lake, undisturbed)


@pytest.mark.parametrize("flags", [["--no-nanny"], ["--nanny"]])
def test_workers_with_too_little_memory_give_a_message_and_no_hang(flags, processes, job, tmp_path):
    processes.scheduler(), processes.worker("--memory-limit=170MB", *flags)
    file = write_job(tmp_path / "job.toml", {**job, "cluster": {"scheduler": processes.address, "wait": "8s"}})
    assert "memory" in ended(processes.driver("run", file), status=1)
    assert not (tmp_path / "lake").exists() or is_sound(tmp_path / "lake")


def test_local_workers_do_not_outlive_a_killed_command(processes, job, tmp_path):
    driver = processes.driver("run", write_job(tmp_path / "job.toml", job), "--workers", 2)
    next(line for line in driver.stderr if line.startswith("done"))
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    assert len(family) >= 2
    until(lambda: not [one for one in family if one.is_running() and one.status() != psutil.STATUS_ZOMBIE], 30)


DIES_WITH_ITS_RESULT = """
import os

def dask_setup(worker):
    send = worker.handlers["get_data"]

    async def send_or_die(comm, keys, **named):
        if any(key[0] == "ingest" for key in keys):
            os._exit(1)
        return await send(comm, keys=keys, **named)

    worker.handlers["get_data"] = send_or_die
"""


def test_a_worker_that_dies_between_a_step_and_its_answer_is_outlasted(processes, job, undisturbed, tmp_path):
    (preload := tmp_path / "dies.py").write_text(DIES_WITH_ITS_RESULT)
    file = write_job(tmp_path / "job.toml", {**job, "cluster": {"scheduler": processes.address}})
    processes.scheduler()
    driver = processes.driver("run", file)
    assert processes.worker(f"--preload={preload}").wait(120) == 1
    processes.worker()
    ended(driver)
    assert_as_undisturbed(tastemill.Lake(tmp_path / "lake"), undisturbed)

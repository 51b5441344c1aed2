import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from functools import partial

import pandas as pd
import psutil
import pytest


@pytest.fixture
def job(tmp_path, dumps):
    options = "[options]\nrbm.hidden = 10\nagglomeration.n = [2, 15]"
    (tmp_path / "job.toml").write_text(
        f'study = "fans"\nreport = false\ninputs.comments = "{dumps[0].parent}"\n{options}'
    )
    return tmp_path / "job.toml"


@pytest.mark.xdist_group("demo")
def test_the_demo_runs_says_that_it_is_generated_and_has_nothing_new_the_second_time(cli, demo):
    folder, first = demo
    assert first.stdout.count("report.html") == 5
    assert "generated" in first.stdout
    assert re.search(r"logistic +0\.\d+ \[0\.\d+, 0\.\d+\]", first.stdout)
    assert "Dashboard: http://127.0.0.1:" in first.stderr
    assert "\x1b" not in first.stderr
    again = cli("run", folder / "jobs/fans.toml", "--json")
    assert (json.loads(again.stdout)["status"], again.stderr) == ("unchanged", "")
    plan = cli("run", folder / "jobs/fans.toml", "--dry-run", "--set", "options.logistic.C=2").stdout
    assert "fit logistic, fold 3" in plan
    assert "agglomeration" not in plan


def test_one_small_worker_and_two_large_give_the_same_metrics(cli, job, tmp_path):
    for workers in (1, 2):
        cli(
            "run",
            job,
            "--lake",
            f"lake{workers}",
            "--workers",
            workers,
            "--threads",
            1,
            "--memory-limit",
            ["256MiB", "2GB"][workers - 1],
        )
    one, two = (pd.read_parquet(tmp_path / f"lake{workers}/metrics") for workers in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_a_running_scheduler_can_be_named(cli, client, dumps):
    result = cli(
        "ingest", "comments", dumps[0], "--scheduler", client.scheduler.address, "--columns", "score", "--json"
    )
    assert client.dashboard_link in result.stderr
    assert [(source["table"], source["rows"]) for source in json.loads(result.stdout)["sources"]] == [
        ("comments_score", 100_000)
    ]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("run nowhere.toml", 2, "Cannot read the job file"),
        ("run job.toml --set seed", 2, "KEY=VALUE"),
        ("run job.toml --memory-limit lots", 2, "such as 4GB"),
        ("run job.toml --lake job.toml", 1, "job.toml"),
        ("ingest coments x", 2, "Did you mean 'comments'"),
        ("ingest comments nowhere", 1, "No file matches"),
        ("ingest comments job.toml", 1, "job.toml"),
        ("sample comments x --rows 5 --format zstd", 2, "Did you mean 'zst'"),
    ],
)
def test_a_failure_has_its_status_and_cause(arguments, status, cause, cli, job):
    result = cli(*arguments.split(), "--json", status=status)
    assert cause in result.stderr
    assert cause in json.loads(result.stdout)["error"]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_cluster_listens_on_loopback_alone_and_is_gone_after_ctrl_c(workers, job):
    slow = ["--set", "incremental.epochs=1000", "--set", "folds=100", "--set", "models=['incremental']"]
    command = [sys.executable, "-m", "tastemill", "run", job, "--workers", str(workers), *slow]
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=heeding) as driver:
        try:
            link = driver.stderr.readline().split()[-1]
            assert b"Bokeh" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link).read()
            assert any("draw_folds" in line for line in driver.stderr)
            family = [driver, *driver.children(recursive=True)]
            assert {c.laddr.ip for process in family for c in process.net_connections()} == {"127.0.0.1"}
        finally:
            os.killpg(driver.pid, signal.SIGINT)
        _, errors = driver.communicate(timeout=20)
    assert (driver.returncode, "Traceback" in errors, "Stopped" in errors) == (130, False, True)
    time.sleep(0.2)
    assert not [process for process in family if process.is_running() and process.status() != psutil.STATUS_ZOMBIE]


def test_a_terminal_shows_bars_with_rate_and_time_left(job):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "tastemill", "run", job]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    ):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 65536):
                shown += chunk
    os.close(screen)
    assert all(text in shown.decode() for text in ("\x1b[", "MB/s", " left"))

"""The `tastemill` command, run in a process of its own as a user runs it.

The fixture `cli` runs it in `tmp_path` and checks its exit status. `demo` is the folder and the completed process of
one `tastemill demo`, and `dumps` are three generated months of 100,000 comments each.
"""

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

import pandas as pd
import psutil
import pytest

from tests.cluster.processes import is_alive

TASTEMILL = [sys.executable, "-m", "tastemill"]
ANSI_ESCAPE = "\x1b"
SMALL_JOB = """
study = "fans"
report = false
inputs.comments = "{dumps}"

[options]
rbm.hidden = 10
agglomeration.n = [2, 15]
"""


@pytest.fixture
def job(tmp_path, dumps):
    """The file `job.toml`, with a small job of the fan study, in the folder where `cli` runs."""
    path = tmp_path / "job.toml"
    path.write_text(SMALL_JOB.format(dumps=dumps[0].parent))
    return path


@pytest.mark.xdist_group("demo")
def test_the_demo_prints_scores_and_a_report_for_each_study_and_says_that_its_data_is_generated(demo):
    _, result = demo

    assert re.search(r"logistic +0\.\d+ \[0\.\d+, 0\.\d+\]", result.stdout)
    assert result.stdout.count("report.html") == 5
    assert "generated" in result.stdout


@pytest.mark.xdist_group("demo")
def test_progress_into_a_pipe_is_plain_text_and_names_the_dashboard(demo):
    _, result = demo

    assert "Dashboard: http://127.0.0.1:" in result.stderr
    assert ANSI_ESCAPE not in result.stderr


@pytest.mark.xdist_group("demo")
def test_a_job_that_has_run_is_unchanged_and_shows_no_progress(cli, demo):
    folder, _ = demo

    result = cli("run", folder / "jobs/fans.toml", "--json")

    assert json.loads(result.stdout)["status"] == "unchanged"
    assert result.stderr == ""


@pytest.mark.xdist_group("demo")
def test_a_dry_run_lists_only_the_steps_that_a_changed_option_affects(cli, demo):
    folder, _ = demo

    result = cli("run", folder / "jobs/fans.toml", "--dry-run", "--set", "options.logistic.C=2")

    assert "fit logistic, fold 3" in result.stdout
    assert "agglomeration" not in result.stdout


def test_one_small_worker_and_two_large_ones_give_the_same_metrics(cli, job, tmp_path):
    cli("run", job, "--lake", "small", "--workers", 1, "--threads", 1, "--memory-limit", "256MiB")
    cli("run", job, "--lake", "large", "--workers", 2, "--threads", 1, "--memory-limit", "2GB")

    small = pd.read_parquet(tmp_path / "small/metrics")
    large = pd.read_parquet(tmp_path / "large/metrics")
    pd.testing.assert_frame_equal(small, large, check_exact=True)


def test_a_command_uses_the_running_scheduler_that_it_is_given(cli, client, dumps):
    address = client.scheduler.address

    result = cli("ingest", "comments", dumps[0], "--scheduler", address, "--columns", "score", "--json")

    assert client.dashboard_link in result.stderr
    (source,) = json.loads(result.stdout)["sources"]
    assert source["table"] == "comments_score"
    assert source["rows"] == 100_000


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
def test_a_failure_sets_the_exit_status_and_gives_its_cause_as_text_and_json(arguments, status, cause, cli, job):
    result = cli(*arguments.split(), "--json", status=status)

    assert cause in result.stderr
    assert cause in json.loads(result.stdout)["error"]


def restore_ctrl_c():
    """Undo the ignoring of SIGINT that a process inherits when the tests run as a shell's background job."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def fetch_without_proxy(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(url).read()


def local_addresses(processes):
    """Return the IP addresses to which the processes' sockets are bound."""
    return {connection.laddr.ip for process in processes for connection in process.net_connections()}


@pytest.mark.parametrize("workers", [1, 2])
def test_the_cluster_listens_only_on_loopback_and_is_gone_after_ctrl_c(workers, job):
    slow_settings = ["--set", "incremental.epochs=1000", "--set", "folds=100", "--set", "models=['incremental']"]
    command = [*TASTEMILL, "run", job, "--workers", str(workers), *slow_settings]

    with psutil.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=restore_ctrl_c
    ) as driver:
        try:
            dashboard_link = driver.stderr.readline().split()[-1]
            assert b"Bokeh" in fetch_without_proxy(dashboard_link)
            assert any("draw_folds" in line for line in driver.stderr)  # waits until the fits are about to start
            processes = [driver, *driver.children(recursive=True)]
            assert local_addresses(processes) == {"127.0.0.1"}
        finally:
            os.killpg(driver.pid, signal.SIGINT)  # Ctrl-C goes to the whole process group
        _, stderr = driver.communicate(timeout=20)

    assert driver.returncode == 130
    assert "Stopped" in stderr
    assert "Traceback" not in stderr
    time.sleep(0.2)  # for the workers to end after the driver
    assert not [process for process in processes if is_alive(process)]


def stderr_on_a_terminal(command):
    """Run a command with a pseudo-terminal as its stderr, and return what it wrote there."""
    reading_end, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    written = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment):
        os.close(terminal)
        with suppress(OSError):  # Linux signals the end of a pseudo-terminal's output by an error
            while chunk := os.read(reading_end, 65536):
                written += chunk
    os.close(reading_end)
    return written.decode()


def test_a_terminal_shows_progress_bars_with_rate_and_time_left(job):
    progress = stderr_on_a_terminal([*TASTEMILL, "run", job])

    assert f"{ANSI_ESCAPE}[" in progress
    assert "MB/s" in progress
    assert " left" in progress

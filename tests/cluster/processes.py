"""Helpers for running Dask schedulers, workers and drivers as real processes on loopback, and checking their lakes.

A driver is a `tastemill` command. Off a terminal it prints `Dashboard: URL` to stderr once it has a cluster, and then
`done STEP (counts)` for each step, so a test can wait for a point in the run.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import pandas as pd
import psutil

import tastemill

# The size of the `job` fixture's input.
JOB_COMMENTS = 60_000
JOB_FILES = 3

LOOPBACK = "127.0.0.1"
PATH_WITH_DASK = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
MAX_PROCESS_SECONDS = 300
MAX_EXIT_SECONDS = 240


class Processes(ExitStack):
    """Starts processes in `folder`, each in a process group of its own, and kills them all on exit."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.log_path = folder / "processes.log"
        self.scheduler_port = _free_port()
        self.dashboard_port = _free_port()
        self.scheduler_address = f"tcp://{LOOPBACK}:{self.scheduler_port}"
        self.dashboard_address = f"{LOOPBACK}:{self.dashboard_port}"

    def start(self, *command, env=(), capture_output=False):
        """Start a command, with `env` added to its environment. Its output goes to pipes, or else to the log."""
        output = subprocess.PIPE if capture_output else self.enter_context(self.log_path.open("a"))
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | {"PATH": PATH_WITH_DASK} | dict(env),
            cwd=self.folder,
            start_new_session=True,
            text=True,
            stdout=output,
            stderr=output,
        )
        self.enter_context(process)
        self.callback(kill, process)

        watchdog = threading.Timer(MAX_PROCESS_SECONDS, kill, [process])  # so that no read of its output waits for ever
        watchdog.start()
        self.callback(watchdog.cancel)
        return process

    def start_scheduler(self):
        """Start a scheduler at `scheduler_address`, and wait until it listens."""
        flags = [
            f"--host={LOOPBACK}",
            f"--port={self.scheduler_port}",
            f"--dashboard-address={self.dashboard_address}",
            "--no-dashboard",
        ]
        process = self.start("dask", "scheduler", *flags)
        self.wait_for_scheduler()
        return process

    def wait_for_scheduler(self):
        """Wait until something listens on the scheduler's port."""
        wait_until(lambda: _is_listening(self.scheduler_port))

    def start_worker(self, *flags, env=()):
        """Start a worker with one thread. Unless `flags` has `--nanny`, nothing restarts it."""
        default_flags = [
            "--nthreads=1",
            "--no-nanny",
            f"--host={LOOPBACK}",
            "--no-dashboard",
            f"--dashboard-address={LOOPBACK}:0",
        ]
        return self.start("dask", "worker", self.scheduler_address, *default_flags, *flags, env=env)

    def start_driver(self, *arguments, env=()):
        """Start `tastemill` with these arguments, and with pipes for its output."""
        return self.start(sys.executable, "-m", "tastemill", *arguments, env=env, capture_output=True)

    def run_driver(self, *arguments, env=(), status=0):
        """Run `tastemill` to its end, and return its output as `wait_for_exit` does."""
        return wait_for_exit(self.start_driver(*arguments, env=env), status)

    def write_remote_job(self, job, **cluster_options):
        """Write a job file that runs `job` on this scheduler. Its default lake is `lake` in the same folder."""
        cluster = {"scheduler": self.scheduler_address, **cluster_options}
        return write_job(self.folder / "job.toml", {**job, "cluster": cluster})


def is_alive(process):
    """Tell whether a psutil process still runs. One that has ended but was not waited for does not."""
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def _free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, seconds=120):
    """Poll until `condition()` is true, and fail the test if that takes too long."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.05)


def wait_for_line(driver, prefix):
    """Read a driver's stderr up to the next line that starts with `prefix`, and return that line."""
    return next(line for line in driver.stderr if line.startswith(prefix))


def wait_for_exit(driver, status=0):
    """Return a driver's stdout and then its stderr, once it has exited with `status` (None: any) and no traceback."""
    stdout, stderr = driver.communicate(timeout=MAX_EXIT_SECONDS)
    assert "Traceback" not in stderr, stderr
    if status is not None:
        assert driver.returncode == status, stderr
    return stdout + stderr


def kill(process):
    """Kill a process and its children, with no chance to clean up."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def write_job(path, job):
    """Write a job, whose values may be `Path`s, as a TOML file, and return `path`."""
    with_plain_values = json.loads(json.dumps(job, default=str))
    path.write_bytes(msgspec.toml.encode(with_plain_values))
    return path


def read_table(lake, table):
    """Read a whole table of a lake with pandas, without a cluster."""
    return lake.read(table).compute(scheduler="sync")


def assert_same_metrics(lake, expected_lake):
    """Assert that two lakes hold exactly the same metrics."""
    pd.testing.assert_frame_equal(read_table(lake, "metrics"), read_table(expected_lake, "metrics"), check_exact=True)


def is_undamaged(lake):
    """Return whether `verify` finds no damage in a lake, given as a `Lake` or a path."""
    if not isinstance(lake, tastemill.Lake):
        lake = tastemill.Lake(lake)
    return not lake.verify().damage

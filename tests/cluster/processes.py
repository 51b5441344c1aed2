"""Schedulers, workers and drivers as real processes, on loopback."""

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

import pandas as pd

import tastemill

PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return found


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def write_job(path, job):
    import msgspec

    path.write_bytes(msgspec.toml.encode(json.loads(json.dumps(job, default=str))))
    return path


def contents(lake, *tables):
    return [lake.read(table).compute(scheduler="sync").to_csv() for table in tables]


def assert_same_metrics(one, other):
    frames = (lake.read("metrics").compute(scheduler="sync") for lake in (one, other))
    pd.testing.assert_frame_equal(*frames, check_exact=True)


def is_sound(lake):
    return not (lake if isinstance(lake, tastemill.Lake) else tastemill.Lake(lake)).verify().damage


class Processes(ExitStack):
    """Each gets a process group of its own, and ends with the test."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port, self.dashboard = folder, free_port(), free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"

    def start(self, *command, env=(), **streams):
        log = self.enter_context(open(self.folder / "processes.log", "a"))  # noqa: SIM115
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | {"PATH": PATH} | dict(env),
            cwd=self.folder,
            start_new_session=True,
            text=True,
            **{"stdout": log, "stderr": log, **streams},
        )
        self.enter_context(process)
        self.callback(kill, process)
        (overdue := threading.Timer(300, kill, [process])).start()  # so that no read of its output waits for ever
        self.callback(overdue.cancel)
        return process

    def scheduler(self, dashboard=False):
        flags = ["--host=127.0.0.1", f"--port={self.port}", f"--dashboard-address=127.0.0.1:{self.dashboard}"]
        process = self.start("dask", "scheduler", *flags, "--dashboard" if dashboard else "--no-dashboard")
        until(lambda: is_listening(self.port))
        return process

    def worker(self, *flags, env=()):
        loopback = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        return self.start("dask", "worker", self.address, "--nthreads=1", "--no-nanny", *loopback, *flags, env=env)

    def driver(self, *arguments, env=()):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.start(sys.executable, "-m", "tastemill", *arguments, env=env, **pipes)


def ended(driver, status=0):
    output, errors = driver.communicate(timeout=240)
    assert "Traceback" not in errors, errors
    assert status is None or driver.returncode == status, errors
    return output + errors

"""Two workers beside one, each pinned to a core. Needs the command `taskset`."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client
from harness import TASTEMILL, Row, agree, checksum, race, sample

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@contextmanager
def pinned_cluster(cores):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    worker = [*DASK, "worker", address, "--nthreads=1", "--no-nanny", "--memory-limit=0", *LOOPBACK]
    commands = [[*DASK, "scheduler", f"--port={port}", *LOOPBACK]]
    commands += [["taskset", "-c", str(core), *worker] for core in cores]
    with ExitStack() as stack:
        for command in commands:
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        with Client(address) as client:
            client.wait_for_workers(len(cores))
        yield address


def workers(folder, rounds):
    """The driver and the scheduler run where they can: beside one worker, they have a core to themselves."""
    files = sorted(sample("comments", folder, 26_000_000, "zst", 13).iterdir())[:12]
    cores, timings = sorted(os.sched_getaffinity(0)), []
    for lake, count in ((folder / "tastemill", 2), (folder / "peer", 1)):
        with pinned_cluster(cores[:count]) as address:
            command = [*TASTEMILL, "ingest", "comments", *files, "--lake", lake, "--scheduler", address]
            timings += race({lake: command}, rounds)
    agree(checksum(folder / "tastemill", "t") == checksum(folder / "peer", "t"))
    yield Row("twelve dumps of 2M comments, on two pinned workers", "one", *timings, 1.7, 2)

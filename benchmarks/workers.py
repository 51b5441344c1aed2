"""A benchmark of scaling: ingest on two workers beside one, each pinned to a core. Needs the command `taskset`.

It is timed `rounds` times in the working `folder`. In the result, `floor` is the least speedup that is accepted, and
`goal` the one to aim for.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dumps
from distributed import Client
from harness import TASTEMILL, Result, checksum, output_folders, require_agreement
from timing import Timing, time_commands

DASK = [sys.executable, "-m", "dask"]
LOOPBACK_ONLY = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


def two_workers_beside_one(folder: Path, rounds: int) -> Iterator[Result]:
    """Ingest twelve dumps on each cluster, one cluster after the other.

    The command itself and the scheduler are not pinned, so beside a single worker they have a core to themselves.
    """
    months = dumps.thirteen_small_months(folder)[:12]
    cores = sorted(os.sched_getaffinity(0))
    lake_of_two, lake_of_one = output_folders(folder)

    on_two = _time_ingest(months, lake_of_two, cores[:2], rounds)
    on_one = _time_ingest(months, lake_of_one, cores[:1], rounds)

    require_agreement(checksum(lake_of_two) == checksum(lake_of_one))
    yield Result("twelve dumps of 2M comments, on two pinned workers", "one", on_two, on_one, floor=1.7, goal=2)


def _time_ingest(files: list[Path], lake: Path, cores: list[int], rounds: int) -> Timing:
    with _pinned_cluster(cores) as address:
        command = [*TASTEMILL, "ingest", "comments", *files, "--lake", lake, "--scheduler", address]
        (timing,) = time_commands({lake: command}, rounds)
    return timing


@contextmanager
def _pinned_cluster(cores: list[int]) -> Iterator[str]:
    """Start a scheduler and a worker with one thread on each of the cores, and yield the scheduler's address."""
    port = _free_port()
    address = f"tcp://127.0.0.1:{port}"
    scheduler = [*DASK, "scheduler", f"--port={port}", *LOOPBACK_ONLY]
    worker = [*DASK, "worker", address, "--nthreads=1", "--no-nanny", "--memory-limit=0", *LOOPBACK_ONLY]
    pinned_workers = [["taskset", "-c", str(core), *worker] for core in cores]

    with ExitStack() as stack:
        for command in [scheduler, *pinned_workers]:
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        with Client(address) as client:
            client.wait_for_workers(len(cores))
        yield address


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, port = server.getsockname()
    return port

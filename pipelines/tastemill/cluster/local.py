"""A Dask cluster on this machine, which listens on loopback alone and ends with the command.

The scheduler runs inside this process. So does a single worker, which starts fastest. Several workers get a process
each.
"""

from __future__ import annotations

import logging
import math
import os
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tastemill.cluster.dask_internals import close_workers_without_waiting, serve_dashboard_on_demand
from tastemill.cluster.options import ClusterOptions
from tastemill.errors import TastemillError, UsageError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

LOOPBACK = "127.0.0.1"
DASHBOARD_PORT = 8787  # if it is taken, Dask picks another
THREADS_PER_WORKER = 8  # with more, a process spends its time waiting for the GIL
MEMORY_PER_WORKER = 4 * 2**30  # the least that can decompress a zstd dump
MIN_MEMORY_LIMIT = 256 * 2**20
WORKER_START_SECONDS = 60
WORKER_POLL_SECONDS = 0.02

WORKER_CONFIG = {
    "distributed.worker.profile.enabled": False,  # it takes the GIL from the parsers a hundred times a second
    "distributed.comm.require-encryption": False,  # settings for a remote cluster do not concern this one
    # Workers hold no results, so there is nothing to spill, and one that paused would never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}


@dataclass(frozen=True)
class _ClusterSize:
    workers: int
    threads_per_worker: int
    bytes_per_worker: int


@contextmanager
def local_cluster(options: ClusterOptions) -> Iterator[Client]:
    """Start a cluster, and yield its client once every worker is there."""
    import dask
    from distributed import Client

    size = _choose_size(options)
    needs_processes = size.workers > 1
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(WORKER_CONFIG))
        cluster = stack.enter_context(_start_in_process(size, workers=0 if needs_processes else 1))
        serve_dashboard_on_demand(cluster.scheduler)
        if needs_processes:
            stack.enter_context(_worker_processes(cluster.scheduler_address, size))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        if needs_processes:
            _wait_for_workers(client, size.workers)
        try:
            yield client
        except KeyboardInterrupt:
            # Otherwise, closing the cluster would wait half a minute for a running fit to end.
            close_workers_without_waiting(cluster)
            raise


def _choose_size(options: ClusterOptions) -> _ClusterSize:
    """Fill in what the options leave open from the machine's cores and memory."""
    # Dask's figures honour a container's limits.
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    memory_limit = _parse_memory_limit(options.memory_limit) if options.memory_limit else None
    workers_by_cores = math.ceil(CPU_COUNT / THREADS_PER_WORKER)
    workers_by_memory = MEMORY_LIMIT // (memory_limit or MEMORY_PER_WORKER)
    workers = options.workers or max(1, min(workers_by_cores, workers_by_memory))
    return _ClusterSize(
        workers=workers,
        threads_per_worker=options.threads or max(1, CPU_COUNT // workers),
        bytes_per_worker=memory_limit or MEMORY_LIMIT // workers,
    )


def _parse_memory_limit(text: str) -> int:
    from dask.utils import parse_bytes

    with suppress(ValueError):
        limit = parse_bytes(text)
        if limit >= MIN_MEMORY_LIMIT:
            return limit
    raise UsageError(f"The memory limit {text!r} is not a size of 256MiB or more, such as 4GB.")


def _start_in_process(size: _ClusterSize, workers: int) -> LocalCluster:
    """Start the scheduler and `workers` workers inside this process."""
    from distributed import LocalCluster

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f"Port {DASHBOARD_PORT} is already in use")
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=size.threads_per_worker,
            memory_limit=size.bytes_per_worker,
            processes=False,
            host=LOOPBACK,
            protocol="tcp://",
            dashboard_address=f"{LOOPBACK}:{DASHBOARD_PORT}",
            worker_dashboard_address=None,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        )


@contextmanager
def _worker_processes(scheduler_address: str, size: _ClusterSize) -> Iterator[None]:
    """Run the workers through Dask's own command, since `multiprocessing` would rerun the caller's script in each."""
    python = [sys.executable, "-P"]  # -P keeps the working directory off the import path
    flags = [
        "--no-dashboard",
        f"--nworkers={size.workers}",
        f"--nthreads={size.threads_per_worker}",
        f"--memory-limit={size.bytes_per_worker}",
        f"--host={LOOPBACK}",
        f"--dashboard-address={LOOPBACK}:0",
        f"--death-timeout={WORKER_START_SECONDS}",
    ]
    process = subprocess.Popen(
        [*python, "-m", "distributed.cli.dask_worker", scheduler_address, *flags],
        env=_worker_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # a process group of their own, so that one signal reaches them all
    )
    try:
        yield
    finally:
        # Killing them loses nothing: a worker's unfinished files are all in the lake's staging folder.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _worker_environment() -> dict[str, str]:
    """Return this process's environment, with its import path and `WORKER_CONFIG` added."""
    environment = dict(os.environ)
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    for key, value in WORKER_CONFIG.items():
        variable = key.replace(".", "__").replace("-", "_").upper()
        environment[f"DASK_{variable}"] = str(value)
    return environment


def _wait_for_workers(client: Client, expected: int) -> None:
    deadline = time.monotonic() + WORKER_START_SECONDS
    while True:
        started = len(client.nthreads())  # one entry for each worker
        if started >= expected:
            return
        if time.monotonic() > deadline:
            raise TastemillError(f"Only {started} of {expected} local workers started. Ask for fewer with --workers.")
        time.sleep(WORKER_POLL_SECONDS)

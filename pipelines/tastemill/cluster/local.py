"""A cluster on this machine, which listens on loopback alone."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tastemill.cluster.options import ClusterOptions
from tastemill.errors import TastemillError, UsageError

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
THREADS_PER_WORKER = 8  # with more, a process spends its time waiting for the GIL
MEMORY_PER_WORKER = 4 << 30  # the least that holds a zstd stream
WORKER_START_SECONDS = 60

WORKER_CONFIG = {
    "distributed.worker.profile.enabled": False,  # it takes the GIL from the parsers a hundred times a second
    "distributed.comm.require-encryption": False,  # settings for a remote cluster do not concern this one
    # Workers hold no results, so there is nothing to spill, and one that paused would never go on.
    **{f"distributed.worker.memory.{action}": False for action in ("target", "spill", "pause")},
}


@contextmanager
def local_cluster(options: ClusterOptions) -> Iterator[Client]:
    """One worker runs inside this process, which starts fastest. Several get a process each."""
    import dask
    from distributed import Client, LocalCluster

    workers, threads, memory = _size(options)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(WORKER_CONFIG))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port 8787 is already in use")
            cluster = LocalCluster(
                n_workers=1 if workers == 1 else 0,
                threads_per_worker=threads,
                memory_limit=memory,
                processes=False,
                host=LOOPBACK,
                protocol="tcp://",
                dashboard_address=f"{LOOPBACK}:8787",
                worker_dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
        stack.enter_context(cluster)
        _serve_dashboard_on_demand(cluster.scheduler)
        if workers > 1:
            stack.enter_context(_worker_processes(cluster.scheduler_address, workers, threads, memory))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        if workers > 1:
            _await_workers(client, workers)
        try:
            yield client
        except KeyboardInterrupt:
            for worker in cluster.workers.values():  # or closing would wait half a minute for a fit to end
                cluster.sync(worker.close, executor_wait=False)
            raise


def _size(options: ClusterOptions) -> tuple[int, int, int]:
    """Workers, and the threads and bytes of each. Dask's figures honour a container's limits."""
    from dask.system import CPU_COUNT
    from dask.utils import parse_bytes
    from distributed.system import MEMORY_LIMIT

    try:
        memory = parse_bytes(options.memory_limit) if options.memory_limit else None
    except ValueError:
        memory = 0
    if memory is not None and memory < 256 << 20:
        raise UsageError(f"The memory limit {options.memory_limit!r} is not a size of 256MiB or more, such as 4GB.")
    by_cores = -(-CPU_COUNT // THREADS_PER_WORKER)
    workers = options.workers or max(1, min(by_cores, MEMORY_LIMIT // (memory or MEMORY_PER_WORKER)))
    return workers, options.threads or max(1, CPU_COUNT // workers), memory or MEMORY_LIMIT // workers


@contextmanager
def _worker_processes(scheduler: str, workers: int, threads: int, memory: int) -> Iterator[None]:
    """Dask's own worker command: multiprocessing would run the caller's script again in each worker."""
    flags = {"nworkers": workers, "nthreads": threads, "memory-limit": memory, "host": LOOPBACK}
    flags |= {"dashboard-address": f"{LOOPBACK}:0", "death-timeout": WORKER_START_SECONDS}
    command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", scheduler, "--no-dashboard"]
    inherited = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    inherited |= {
        f"DASK_{key.replace('.', '__').replace('-', '_').upper()}": str(value) for key, value in WORKER_CONFIG.items()
    }
    process = subprocess.Popen(
        command + [f"--{name}={value}" for name, value in flags.items()],
        env=os.environ | inherited,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        # Nothing is lost by force: a worker's unfinished files are all under _staging/.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _await_workers(client: Client, workers: int) -> None:
    deadline = time.monotonic() + WORKER_START_SECONDS
    while (started := len(client.nthreads())) < workers:
        if time.monotonic() > deadline:
            raise TastemillError(f"Only {started} of {workers} local workers started. Ask for fewer with --workers.")
        time.sleep(0.02)


def _serve_dashboard_on_demand(scheduler: Any) -> None:
    """Load Bokeh at the first visit, which most runs never get. The task stream is recorded from the start."""
    from distributed.diagnostics.task_stream import TaskStreamPlugin

    class FirstVisit:
        loaded = False

        def find_handler(self, request: Any, **_: Any) -> None:
            if not self.loaded:
                from distributed.dashboard.scheduler import connect

                self.loaded = True
                connect(scheduler.http_application, scheduler.http_server, scheduler)

    scheduler.add_plugin(TaskStreamPlugin(scheduler))
    scheduler.http_application.add_application(FirstVisit())

"""Every use of a part of `distributed` that is not its public API, each with the reason.

These are why pyproject.toml bounds the version of `distributed`. Before raising the bound, compare them with its
source and run tests/cluster.
"""

from __future__ import annotations

import concurrent.futures
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dask.typing import Key
    from distributed import Client, Future, LocalCluster, Worker

SCHEDULER_TIMEOUT_SECONDS = 60
ALL_WORKERS = -1


def list_workers(client: Client) -> dict[str, Any]:
    """Return the scheduler's description of every worker, by address, or raise `ConnectionError`."""
    # Internal: the scheduler's `identity` RPC. The public `Client.scheduler_info` makes the same call, but it takes no
    # timeout, and after a failure it returns its previous answer, so a lost scheduler would go unnoticed.
    try:
        if client.status != "running" or not client.scheduler:
            raise ConnectionError
        identity = client.sync(
            client.scheduler.identity, n_workers=ALL_WORKERS, callback_timeout=SCHEDULER_TIMEOUT_SECONDS
        )
    except (OSError, AttributeError, RuntimeError, concurrent.futures.CancelledError) as error:
        # The client may close at any point of the call, and each point fails in another way.
        raise ConnectionError from error
    workers: dict[str, Any] = identity["workers"]
    return workers


def fetch_in_background(client: Client, future: Future[Any]) -> concurrent.futures.Future[Any]:
    """Start fetching the result of a Dask future, and return a standard future for it."""
    import asyncio

    # Internal: the client's event loop. The public ways to a result, `Future.result` and `as_completed`, block their
    # caller. They do so for ever, even for a finished task, if the one worker that may run it has died since.
    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(client.gather(future, asynchronous=True), loop.asyncio_loop)


def is_task_cancelled(worker: Worker, key: Key) -> bool:
    """Return whether nobody waits any longer for a task that is running on this worker."""
    # Internal: the worker's state machine. Dask lets a cancelled task run on, and has no public way to tell it so.
    task_state = worker.state.tasks.get(key)
    return worker.status.name in ("closing", "closed") or task_state is None or task_state.state == "cancelled"


def count_threads(worker: Worker) -> int:
    """Return how many tasks a worker can run at once."""
    # Internal: the public `Client.nthreads` would take a client on the worker and a round trip to the scheduler.
    return int(worker.state.nthreads)


def count_busy_threads(worker: Worker) -> int:
    """Return how many tasks a worker is running."""
    # Internal: the public figure, in `Client.scheduler_info`, is only as fresh as the worker's last heartbeat.
    return int(worker.state.executing_count)


def close_workers_without_waiting(cluster: LocalCluster) -> None:
    """Close the workers that run inside this process, without waiting for their running tasks."""
    # Internal: the cluster's event loop. The public `LocalCluster.close` cannot pass `executor_wait` to its workers.
    for worker in cluster.workers.values():
        cluster.sync(worker.close, executor_wait=False)


def serve_dashboard_on_demand(scheduler: Any) -> None:
    """Make a scheduler in this process load its dashboard at the first visit, which most runs never get."""
    from distributed.diagnostics.task_stream import TaskStreamPlugin

    # Internal: the scheduler's HTTP application, which offers each request that it has no route for to the
    # applications that were added to it, in turn. The public `dashboard=True` imports Bokeh at once, which is slow.
    class DashboardLoader:
        is_loaded = False

        def find_handler(self, request: Any, **_: Any) -> None:
            """Handle nothing, but add the dashboard, which is then offered this same request."""
            if not self.is_loaded:
                from distributed.dashboard.scheduler import connect

                self.is_loaded = True
                connect(scheduler.http_application, scheduler.http_server, scheduler)

    scheduler.add_plugin(TaskStreamPlugin(scheduler))  # so that a late visitor also sees the earlier tasks
    scheduler.http_application.add_application(DashboardLoader())

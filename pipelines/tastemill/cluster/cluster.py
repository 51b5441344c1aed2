"""The Dask client: the caller's, one to a scheduler, or one to a cluster that lives as long as the work."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from tastemill.cluster.local import local_cluster
from tastemill.cluster.options import ClusterOptions
from tastemill.cluster.remote import check_code, connected, on_each_worker, started
from tastemill.errors import InputError, TastemillError, format_list, with_retries

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
LOCAL_THREADS = 4
POLL_SECONDS = 1.0
SLOW_SECONDS = 0.1
LOST = "The connection to the scheduler was lost. Rerun once it is back: finished steps are kept."
DROPPED = "The scheduler dropped the work. Rerun: finished steps are kept."


class Cluster(ExitStack):
    """Opens its client at the first use, so that a run with nothing to do starts nothing."""

    def __init__(self, options: ClusterOptions, say: Callable[[str], None], client: Client | None = None) -> None:
        super().__init__()
        self._options, self._say, self._given = options, say, client
        self._idle_since: float | None = None

    @cached_property
    def address(self) -> str | None:
        """Of a scheduler that outlives the command. Asking for a size of cluster overrules Dask's setting."""
        options = self._options
        if options.scheduler or options.cluster_class or options.workers or options.threads or options.memory_limit:
            return options.scheduler
        import dask.config

        address: str | None = dask.config.get("scheduler-address", None)
        return address

    @property
    def is_local(self) -> bool:
        """Whether the workers are this command's own, on this machine."""
        return not (self._given or self._options.cluster_class or self.address)

    @property
    def is_queued_for(self) -> bool:
        """Whether even a look at the inputs would have to wait for workers to be started elsewhere."""
        return self.ends_with_the_work and not self.is_local

    @property
    def ends_with_the_work(self) -> bool:
        return not (self._given or self.address)

    @cached_property
    def client(self) -> Client:
        if self.is_local:
            return self.enter_context(local_cluster(self._options))
        client = self._given or self.enter_context(connected(self.address) if self.address else started(self._options))
        if not self._survey(client):
            self._say("Waiting for a worker.")
            while not self._survey(client):
                time.sleep(POLL_SECONDS / 4)
        check_code(client)
        return client

    def workers(self) -> dict[str, Any]:
        """Those that can take work. It fails once there has been none for too long."""
        return self._survey(self.client)

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """For work on files that is no step. It runs where the workers are, so that no data passes the driver."""
        if self.is_local:
            with ThreadPoolExecutor(LOCAL_THREADS) as pool:
                try:
                    pending = [pool.submit(_caught, item, function) for item in items]
                    if wait(pending[-1:], SLOW_SECONDS).not_done:  # new files, then, which will need the cluster
                        importlib.import_module("distributed")
                    return [_raised(future.result()) for future in pending]
                finally:
                    pool.shutdown(cancel_futures=True)
        name = getattr(function, "func", function).__name__
        futures = self.client.map(_caught, list(items), function=function, key=name, pure=False)
        return [_raised(self._result(future)) for future in futures]

    def check_reach(self, what: str, can_reach: Callable[[], bool]) -> None:
        if not self.is_local:
            answers = on_each_worker(self.client, _off_the_loop, can_reach)
            if failed := {address: answer for address, answer in answers.items() if answer is not True}:
                cause = next((f": {answer}" for answer in failed.values() if answer), ".")
                who = "No worker can" if len(failed) == len(answers) else f"The workers {format_list(failed)} cannot"
                raise InputError(
                    f"{who} "
                    f"reach {what}{cause}\nWorkers read and write by themselves. Check the path, and use a disk that "
                    "they all share or an object store."
                )

    def _result(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        while True:
            try:
                return future.result(timeout=POLL_SECONDS)
            except TimeoutError:
                self.workers()
            except KilledWorker:
                raise out_of_memory_error("Reading the files") from None
            except CancelledError:
                raise TastemillError(DROPPED) from None

    def _survey(self, client: Client) -> dict[str, Any]:
        try:
            if client.status != "running" or not client.scheduler:
                raise ConnectionError
            known = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=60)["workers"]
        except (OSError, AttributeError, RuntimeError, CancelledError):  # it may close at any point in between
            raise TastemillError(LOST) from None
        workers = {address: worker for address, worker in known.items() if worker["status"] == "running"}
        self._idle_since = None if workers else self._idle_since or time.monotonic()
        if self._idle_since and time.monotonic() - self._idle_since > self._options.patience:
            problem, advice = ("has had no worker", "Start one, or raise `wait` in [cluster]")
            if any(worker["status"] == "paused" for worker in known.values()):
                problem, advice = "has had only workers that are paused for lack of memory", "Give each more"
            raise TastemillError(
                f"The cluster {problem} for {self._options.patience:g} seconds. {advice}.\n"
                "If workers keep dying, their memory limit may be too small. Finished steps are kept."
            )
        return workers


def out_of_memory_error(work: object) -> TastemillError:
    return TastemillError(f"{work} ran out of memory, or its workers died. Give each worker more, and rerun.")


def _caught(item: Any, function: Callable[[Any], T]) -> T | TastemillError:
    return with_retries(partial(function, item))


def _raised(outcome: T | TastemillError) -> T:
    if isinstance(outcome, TastemillError):
        raise outcome
    return outcome


async def _off_the_loop(can_reach: Callable[[], bool]) -> bool | TastemillError:
    import asyncio

    return await asyncio.to_thread(_caught, None, lambda _: can_reach())

"""The driver's side: find the steps that the lake lacks, and run them on the cluster in a workable order."""

from __future__ import annotations

import concurrent.futures
import queue
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tastemill.cluster.cluster import DROPPED, POLL_SECONDS, Cluster, out_of_memory_error
from tastemill.cluster.remote import code_digest
from tastemill.engine.progress import Progress
from tastemill.engine.step import Step, with_dependencies
from tastemill.engine.task import Task
from tastemill.errors import TastemillError
from tastemill.lake import publish
from tastemill.lake.storage_path import StoragePath

if TYPE_CHECKING:
    from distributed import Future

Answer = concurrent.futures.Future[TastemillError | None]
USABLE_MEMORY = 0.8  # of a worker's limit: a remote one pauses above it
MAX_LOSSES = 3  # of workers under one step, before the step is blamed


@dataclass(frozen=True)
class BuildResult:
    done: list[Step[Any]]
    failed: list[tuple[Step[Any], TastemillError]]

    def raise_if_failed(self) -> list[Step[Any]]:
        if self.failed:
            messages = dict.fromkeys(str(error) for _, error in self.failed)
            raise type(self.failed[0][1])("\n\n".join(messages))
        return self.done


def missing_steps(goals: Iterable[Step[Any]], lake: StoragePath) -> list[Step[Any]]:
    return with_dependencies(goals, is_done=lambda step: (lake / step.path).is_published())


@dataclass(frozen=True)
class _Flight:
    step: Step[Any]
    future: Future[Any]
    worker: str | None


class Scheduler:
    def __init__(
        self, steps: list[Step[Any]], lake: StoragePath, cluster: Cluster, progress: Progress, owner: str
    ) -> None:
        self.lake, self.cluster, self.client, self.progress, self.owner = lake, cluster, cluster.client, progress, owner
        self.topic = f"tastemill-{uuid.uuid4().hex}"
        paths = {step.path for step in steps}
        self.waits_for = {step.path: {need.path for need in step.dependencies} & paths for step in steps}
        self.needed_by: dict[str, list[Step[Any]]] = defaultdict(list)
        for step in steps:
            for path in self.waits_for[step.path]:
                self.needed_by[path].append(step)
        # The largest first, so that no worker is left alone with it at the end.
        self.ready = deque(sorted((s for s in steps if not self.waits_for[s.path]), key=lambda step: -step.size))
        self.flights: dict[Answer, _Flight] = {}
        self.landed: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self.outcome = BuildResult([], [])
        self.losses: Counter[str] = Counter()
        self.workers: dict[str, Any] = {}

    def run(self) -> BuildResult:
        self.client.subscribe_topic(self.topic, lambda event: self.progress.advance(event[1]["path"], event[1]["size"]))
        try:
            self._survey()
            while self.ready or self.flights:
                self._launch()
                with suppress(queue.Empty):
                    self._land(self.landed.get(timeout=POLL_SECONDS))
                if time.monotonic() - self.surveyed >= POLL_SECONDS:
                    self._survey()
        except Exception:
            self.cluster.workers()  # whatever Dask raised, a lost scheduler is the cause to name
            raise
        finally:
            with suppress(Exception):  # the scheduler may be what failed
                for flight in self.flights.values():
                    flight.future.release()
                self.client.unsubscribe_topic(self.topic)
        return self.outcome

    def _survey(self) -> None:
        """Learn which workers there are, and take back the steps that were tied to one that has left."""
        self.workers, self.surveyed = self.cluster.workers(), time.monotonic()
        for answer, flight in list(self.flights.items()):
            if flight.worker and flight.worker not in self.workers and not answer.done():
                self.flights.pop(answer).future.release()
                self.losses[flight.step.path] += 1
                if self.losses[flight.step.path] < MAX_LOSSES:
                    self.ready.appendleft(flight.step)
                else:
                    self.outcome.failed.append((flight.step, out_of_memory_error(flight.step)))
        self.progress.tick(len(self.workers))

    def _launch(self) -> None:
        # A short queue keeps the workers busy; a long one would only make each turn of the loop slower.
        most = 4 * sum(worker["nthreads"] for worker in self.workers.values()) or 1
        while self.ready and len(self.flights) < most:
            step = self.ready[0]
            worker = self._worker_with_room(step.memory) if step.memory else None
            if step.memory and not worker:
                return
            future = self._submit(self.ready.popleft(), worker)
            answer = self._fetch(future)
            self.flights[answer] = _Flight(step, future, worker)
            self.progress.start(step)
            answer.add_done_callback(self.landed.put)

    def _fetch(self, future: Future[Any]) -> Answer:
        """Aside: even `result` of a finished future waits for ever, if the worker that it is tied to has died."""
        import asyncio

        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(self.client.gather(future, asynchronous=True), loop.asyncio_loop)

    def _worker_with_room(self, memory: int) -> str | None:
        """Dask's `resources` would wait for ever on workers that declare none, so the driver keeps the count."""
        choices = []
        for address, worker in self.workers.items():
            held = [flight.step.memory for flight in self.flights.values() if flight.worker == address]
            room = (worker["memory_limit"] or float("inf")) * USABLE_MEMORY - sum(held)
            if not held or (len(held) < worker["nthreads"] and memory <= room):
                choices.append((memory > room, len(held) / worker["nthreads"], address))
        return min(choices)[2] if choices else None

    def _submit(self, step: Step[Any], worker: str | None) -> Future[Any]:
        from distributed import span

        assert step.storage
        call = step.bind(self.lake)
        where = self.lake, step.path, step.side_outputs
        task = Task(step.name, str(step), call, step.storage, *where, self.topic, self.owner, code_digest())
        # A scheduler remembers a key for a while, and a result that it remembers may be another lake's.
        key = (step.name, step.key, uuid.uuid4().hex)
        shared = publish.Draft.begin(self.lake, self.owner).folder if step.pieces else None
        with span(step.name):
            pieces = [self.client.submit(task.run_piece, p, shared, key=(*key, n)) for n, p in enumerate(step.pieces)]
            future: Future[Any] = self.client.submit(task.run, shared, pieces, key=key, workers=worker)
        return future

    def _land(self, answer: Answer) -> None:
        if not (flight := self.flights.pop(answer, None)):
            return
        step = flight.step
        if error := _error_of(step, answer):
            self.outcome.failed.append((step, error))
        else:
            self.outcome.done.append(step)
            for follower in self.needed_by[step.path]:
                self.waits_for[follower.path].remove(step.path)
                if not self.waits_for[follower.path]:
                    self.ready.append(follower)
        self.progress.finish(step, failed=bool(error))


def _error_of(step: Step[Any], answer: Answer) -> TastemillError | None:
    from distributed import KilledWorker

    try:
        return answer.result()
    except (KilledWorker, MemoryError):
        return out_of_memory_error(step)
    except concurrent.futures.CancelledError:
        raise TastemillError(DROPPED) from None

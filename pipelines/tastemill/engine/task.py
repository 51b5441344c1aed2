"""The worker's side of a step: run it, publish it, and tell the driver how far it is."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from tastemill.cluster.remote import SAME_CODE_ADVICE, code_digest
from tastemill.engine.arguments import Call
from tastemill.engine.storage import Storage
from tastemill.errors import TastemillError, with_retries
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import StoragePath, StoredFile

T = TypeVar("T")
REPORT_SECONDS = 0.2
PieceOutcome = tuple[Any, dict[str, StoredFile]] | TastemillError


@dataclass(frozen=True)
class Task:
    name: str
    title: str
    call: Call[Any]
    storage: Storage[Any]
    lake: StoragePath
    path: str
    side_outputs: tuple[str, ...]
    topic: str
    owner: str  # the attempt that it is part of
    code: str  # the digest of the driver's code

    def run(self, shared: StoragePath | None, pieces: Sequence[PieceOutcome]) -> TastemillError | None:
        draft = Draft(shared) if shared else Draft.begin(self.lake, self.owner)
        try:
            return self._persist(lambda: self._publish(Draft(draft.folder), pieces))
        finally:
            draft.discard()

    def run_piece(self, piece: Callable[[Draft], Any], shared: StoragePath) -> PieceOutcome:
        draft = Draft(shared)
        return self._persist(lambda: (piece(draft), draft.files))

    def _persist(self, work: Callable[[], T]) -> T | TastemillError:
        reporter = _Reporter(self)
        if code_digest() != self.code:  # it joined after the workers were checked
            return TastemillError(
                f"Tastemill's code differs on the worker {reporter.worker.address}.\n{SAME_CODE_ADVICE}"
            )
        token = _reporter.set(reporter)
        try:
            return with_retries(work, f"{self.title} failed: ")
        finally:
            _reporter.reset(token)

    def _publish(self, draft: Draft, pieces: Sequence[PieceOutcome]) -> None:
        started = time.monotonic()
        if (target := self.lake / self.path).is_published():
            return
        summary = self._fill(draft, pieces)
        seconds = time.monotonic() - started
        for table in self.side_outputs:
            if (annex := draft.split_off(table)).files:
                annex.publish(self.lake / table / target.name, self.name, seconds, None)
        draft.publish(target, self.name, seconds, summary)

    def _fill(self, draft: Draft, pieces: Sequence[PieceOutcome]) -> Any:
        if self.storage.save:
            return self.storage.save(self.call(), draft)
        results = []
        for outcome in pieces:
            if isinstance(outcome, TastemillError):
                raise outcome
            results.append(outcome[0])
            draft.files |= outcome[1]
        return self.call(draft, pieces=results) if pieces else self.call(draft)


class _Reporter:
    def __init__(self, task: Task) -> None:
        from distributed import get_worker

        self.task, self.worker = task, get_worker()
        self.key = self.worker.get_current_task()
        self.unsent, self.sent_at = 0, time.monotonic()

    def advance(self, size: int) -> None:
        state = self.worker.state.tasks.get(self.key)
        if self.worker.status.name in ("closing", "closed") or state is None or state.state == "cancelled":
            raise TastemillError(f"{self.task.name} was stopped.")
        self.unsent += size
        if self.unsent and time.monotonic() - self.sent_at > REPORT_SECONDS:
            self.worker.log_event(self.task.topic, {"path": self.task.path, "size": self.unsent})
            self.unsent, self.sent_at = 0, time.monotonic()


_reporter: ContextVar[_Reporter | None] = ContextVar("reporter", default=None)


def report_progress(size: int = 0) -> None:
    """Report bytes read. A long step calls this often, for it is also where a cancelled step ends."""
    if reporter := _reporter.get():
        reporter.advance(size)


def worker_is_full() -> bool:
    """Whether every thread of this worker has a step to run."""
    reporter = _reporter.get()
    return bool(reporter and reporter.worker.state.executing_count >= reporter.worker.state.nthreads)


def worker_threads() -> int:
    """The threads of the worker that runs this step."""
    reporter = _reporter.get()
    return int(reporter.worker.state.nthreads) if reporter else 1

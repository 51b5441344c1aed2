"""What one command works with: its lake, its cluster, and its word to the lake that it is at work."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from tastemill.cluster import Cluster, ClusterOptions
from tastemill.engine.progress import Progress, progress_on_stderr
from tastemill.engine.scheduler import BuildResult, Scheduler, missing_steps
from tastemill.engine.step import Step
from tastemill.errors import UsageError, translate_io_errors
from tastemill.lake import publish
from tastemill.lake.leases import CLEAN_SIGNATURE, Attempt, hold_lease, live_attempts, record_early_failure
from tastemill.lake.storage_path import StoragePath

if TYPE_CHECKING:
    from distributed import Client

WAIT_SECONDS = 0.5


class Builder(ExitStack):
    """It writes nothing, and starts nothing, until a step is missing."""

    def __init__(self, lake: StoragePath, cluster: Cluster, progress: Progress, attempt: Attempt) -> None:
        super().__init__()
        self.lake, self.cluster, self.progress, self.attempt = lake, cluster, progress, attempt
        self._begun = self._connected = False

    def build(self, goals: Iterable[Step[Any]]) -> BuildResult:
        """Run what is missing. A step that fails holds up those that need it, and no others."""
        steps = missing_steps(goals := list(goals), self.lake)
        if steps and not self._begun:
            self.begin()
            steps = missing_steps(goals, self.lake)
        if not steps:
            return BuildResult([], [])
        if not self._connected:
            self._connected = True
            self.progress.say(f"Dashboard: {self.cluster.client.dashboard_link}")
            self.cluster.check_reach(f"the lake {self.lake.url}", (self.lake / publish.MARKER).exists)
        with self.progress.showing(steps):
            return Scheduler(steps, self.lake, self.cluster, self.progress, self.attempt.id).run()

    def begin(self) -> None:
        """Announce the attempt, and wait for its turn.

        Of two that would do the same work, at least one sees the other. The later one then yields, and the earlier
        one waits until it has, or until it has ended because it saw nobody.
        """
        self._begun, own = True, self.attempt
        publish.create(self.lake)
        self.enter_context(hold_lease(own, self.lake))
        awaited = None
        while (rivals := self._rivals()) or own.yielding:
            earlier = [rival for rival in rivals if (rival.started, rival.id) < (own.started, own.id)]
            if own.yielding != bool(earlier):
                own.yielding = bool(earlier)
                own.save(self.lake)
                continue
            if not (ahead := earlier or [rival for rival in rivals if not rival.yielding]):
                return
            if awaited != (awaited := ahead[0].id):
                what = "`clean`" if ahead[0].signature == CLEAN_SIGNATURE else f"the run {awaited} of the same job"
                self.progress.say(f"Waiting for {what}, which is still at work.")
            time.sleep(WAIT_SECONDS)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool | None:
        if self.attempt.job and not self._begun and isinstance(error, Exception) and not isinstance(error, UsageError):
            record_early_failure(self.attempt, self.lake, error)
        return super().__exit__(kind, error, traceback)

    def _rivals(self) -> list[Attempt]:
        signatures = {CLEAN_SIGNATURE, self.attempt.signature} - {""}
        return [other for other in live_attempts(self.lake, besides=self.attempt) if other.signature in signatures]


@contextmanager
def open_builder(
    lake: StoragePath, options: ClusterOptions, client: Client | None, quiet: bool, attempt: Attempt | None = None
) -> Iterator[Builder]:
    progress = Progress() if quiet else progress_on_stderr()
    with (
        translate_io_errors(),
        Cluster(options, progress.say, client) as cluster,
        Builder(lake, cluster, progress, attempt or Attempt()) as builder,
    ):
        yield builder

"""The progress of a build, on stderr: live bars on a terminal, and plain lines anywhere else.

A step is one cached function call. Steps of the same name, such as one `ingest` for each file, are counted together.
Their work is measured in bytes if they report what they read, and otherwise in steps.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from tastemill.engine.step import Step

if TYPE_CHECKING:
    import rich.progress

MAX_SILENCE_SECONDS = 15  # after this long, a log gets a line even if no step has finished
MIN_ELAPSED_SECONDS = 1e-3  # keeps a rate finite
BYTES_PER_MB = 1e6
BAR_WIDTH = 20


@dataclass
class _Tally:
    """The progress of all the steps of one name."""

    total_steps: int = 0
    finished_steps: int = 0
    total_work: int = 0
    finished_work: int = 0
    work_is_bytes: bool = False
    started_at: float = 0  # by `time.monotonic`; 0 until the first step starts

    def __str__(self) -> str:
        """Format the counts, with the current rate: `1/3, 120 of 300 MB, 60.0 MB/s, 0:00:03 left`."""
        elapsed = max(time.monotonic() - self.started_at, MIN_ELAPSED_SECONDS)
        parts = [f"{self.finished_steps}/{self.total_steps}"]
        if self.work_is_bytes:
            finished_mb = self.finished_work / BYTES_PER_MB
            parts.append(f"{finished_mb:,.0f} of {self.total_work / BYTES_PER_MB:,.0f} MB")
            parts.append(f"{finished_mb / elapsed:,.1f} MB/s")
        if 0 < self.finished_work < self.total_work:
            if not self.work_is_bytes:
                parts.append(f"{self.finished_work / elapsed:.2f} steps/s")
            seconds_left = (self.total_work - self.finished_work) * elapsed / self.finished_work
            parts.append(f"{timedelta(seconds=round(seconds_left))} left")
        return ", ".join(parts)


class Progress:
    """Counts the progress of a build and shows nothing, as `--quiet` asks. Its subclasses show the counts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # workers' reports arrive on the Dask client's thread
        self._tallies: dict[str, _Tally] = {}  # by step name
        self._steps: dict[str, Step[Any]] = {}  # by step path
        self._work_left: dict[str, int] = {}  # by step path

    def say(self, line: str) -> None:
        """Show a line of text to the user."""

    @contextmanager
    def track(self, steps: list[Step[Any]]) -> Iterator[None]:
        """Count these steps, from zero, while the context is open."""
        with self._lock:
            self._steps = {step.path: step for step in steps}
            self._work_left = {step.path: _work_of(step) for step in steps}
            self._tallies = {}
            for step in steps:
                tally = self._tallies.setdefault(step.name, _Tally())
                tally.total_steps += 1
                tally.total_work += _work_of(step)
                tally.work_is_bytes |= step.size > 0
        yield

    def start(self, step: Step[Any]) -> None:
        """Note that a step was submitted. The first of its name starts the clock for their rate."""
        tally = self._tallies[step.name]
        if not tally.started_at:
            tally.started_at = time.monotonic()

    def advance(self, step_path: str, work: int) -> None:
        """Count work that a step has done, up to its size: a step that is retried reports its bytes again."""
        with self._lock:
            work = min(work, self._work_left.get(step_path, 0))
            if not work:
                return
            self._work_left[step_path] -= work
            name = self._steps[step_path].name
            self._tallies[name].finished_work += work
            self._on_advance(name)

    def finish(self, step: Step[Any], failed: bool) -> None:
        """Count a step as ended, with all of its work."""
        self.advance(step.path, _work_of(step))
        self._tallies[step.name].finished_steps += 1

    def tick(self, worker_count: int) -> None:
        """Show that the build is alive, if need be. The scheduler calls this about once a second."""

    def _on_advance(self, name: str) -> None:
        """React to more finished work in the tally of this name."""


def _work_of(step: Step[Any]) -> int:
    """Return the bytes that a step will report, or 1 if it reports none."""
    return step.size or 1


class _LogProgress(Progress):
    """Prints a line for each step that ends, and one after each long silence."""

    def __init__(self) -> None:
        super().__init__()
        self._last_line_at = 0.0

    def say(self, line: str) -> None:
        self._last_line_at = time.monotonic()
        print(line, file=sys.stderr, flush=True)

    def finish(self, step: Step[Any], failed: bool) -> None:
        super().finish(step, failed)
        outcome = "failed" if failed else "done"
        self.say(f"{outcome} {step} ({self._tallies[step.name]})")

    def tick(self, worker_count: int) -> None:
        if time.monotonic() - self._last_line_at <= MAX_SILENCE_SECONDS:
            return
        for name, tally in self._tallies.items():
            if tally.finished_steps < tally.total_steps:
                self.say(f"running {name} ({tally})" if worker_count else "waiting for a worker")
                return


class _BarProgress(Progress):
    """Shows one of rich's bars for each step name, and removes them when the build ends."""

    def __init__(self) -> None:
        from rich.console import Console  # slow to import, so only on a terminal

        super().__init__()
        # Lines hold users' text, such as paths, in which `[red]` or `:smile:` must stay as it is.
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._bars = self._new_bars()
        self._bar_ids: dict[str, rich.progress.TaskID] = {}  # by step name

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    @contextmanager
    def track(self, steps: list[Step[Any]]) -> Iterator[None]:
        with super().track(steps):
            self._bars = self._new_bars()
            for name, tally in self._tallies.items():
                self._bar_ids[name] = self._bars.add_task(name, total=tally.total_work, tally=tally)
            with self._bars:
                yield

    def _on_advance(self, name: str) -> None:
        self._bars.update(self._bar_ids[name], completed=self._tallies[name].finished_work)

    def _new_bars(self) -> rich.progress.Progress:
        import rich.progress

        return rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=BAR_WIDTH),
            # The tally is formatted at each refresh, so the rate and the time left move between reports too.
            rich.progress.TextColumn("{task.fields[tally]}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_interactive,  # on a dumb terminal, rich would leave blank lines
        )


def progress_on_stderr() -> Progress:
    """Return bars if stderr is a terminal, and plain lines if it is not."""
    return _BarProgress() if sys.stderr.isatty() else _LogProgress()

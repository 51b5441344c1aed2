"""Progress on stderr: live bars on a terminal, plain lines in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tastemill.engine.step import Step

LOG_SECONDS = 15


@dataclass
class _Tally:
    """The steps of one name. Their work is counted in bytes if they report them, and else in steps."""

    steps: int = 0
    finished: int = 0
    total: int = 0
    done: int = 0
    in_bytes: bool = False

    started: float = 0

    def describe(self) -> str:
        seconds = max(time.monotonic() - self.started, 1e-3)
        text = f"{self.finished}/{self.steps}"
        if self.in_bytes:
            text += f", {self.done / 1e6:,.0f} of {self.total / 1e6:,.0f} MB, {self.done / 1e6 / seconds:,.1f} MB/s"
        if 0 < self.done < self.total:
            rate = "" if self.in_bytes else f", {self.done / seconds:.2f} steps/s"
            text += f"{rate}, {timedelta(seconds=round((self.total - self.done) * seconds / self.done))} left"
        return text


class Progress:
    """Says nothing. The base of those that do, and what they count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # reports arrive on the client's thread
        self._tallies: dict[str, _Tally] = {}
        self._left: dict[str, tuple[str, int]] = {}

    def say(self, line: str) -> None:
        pass

    @contextmanager
    def showing(self, steps: list[Step[Any]]) -> Iterator[None]:
        self._tallies = {}
        self._left = {step.path: (step.name, step.size or 1) for step in steps}
        for step in steps:
            tally = self._tallies.setdefault(step.name, _Tally())
            tally.steps += 1
            tally.total += step.size or 1
            tally.in_bytes |= step.size > 0
        yield

    def start(self, step: Step[Any]) -> None:
        tally = self._tallies[step.name]
        tally.started = tally.started or time.monotonic()

    def advance(self, path: str, size: int) -> None:
        with self._lock:
            name, left = self._left.get(path, ("", 0))
            if size := min(size, left):
                self._left[path] = name, left - size
                self._tallies[name].done += size

    def finish(self, step: Step[Any], failed: bool) -> None:
        self.advance(step.path, step.size or 1)
        self._tallies[step.name].finished += 1

    def tick(self, workers: int) -> None:
        pass


class _Log(Progress):
    _last_line = 0.0

    def say(self, line: str) -> None:
        self._last_line = time.monotonic()
        print(line, file=sys.stderr, flush=True)

    def finish(self, step: Step[Any], failed: bool) -> None:
        super().finish(step, failed)
        self.say(f"{'failed' if failed else 'done'} {step} ({self._tallies[step.name].describe()})")

    def tick(self, workers: int) -> None:
        if time.monotonic() - self._last_line > LOG_SECONDS:
            busy = [f"running {name} ({t.describe()})" for name, t in self._tallies.items() if t.finished < t.steps]
            for line in busy[:1]:
                self.say(line if workers else "waiting for a worker")


class _Bars(Progress):
    def __init__(self) -> None:
        from rich.console import Console

        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False)

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    @contextmanager
    def showing(self, steps: list[Step[Any]]) -> Iterator[None]:
        from rich.live import Live

        with super().showing(steps), Live(get_renderable=self._render, console=self._console, transient=True):
            yield

    def _render(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        grid = Table.grid(padding=(0, 2))
        for name, tally in self._tallies.items():
            grid.add_row(name, ProgressBar(tally.total, tally.done, width=20), tally.describe())
        return grid


def progress_on_stderr() -> Progress:
    return _Bars() if sys.stderr.isatty() else _Log()

"""Samples bear the names of real files, so they must never replace one, nor be seen half written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tastemill.errors import UsageError


def vacant(paths: list[Path]) -> list[Path]:
    for path in paths:
        if path.exists():
            raise UsageError(f"{path} exists, and may be real data. Remove it, or choose another folder.")
    return paths


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{path.name}")
    unfinished.unlink(missing_ok=True)
    yield unfinished
    unfinished.rename(path)

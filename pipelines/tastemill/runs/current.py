"""The run that a job last came to. It need not be its newest: inputs and options can go back to what they were."""

from __future__ import annotations

import re
from contextlib import suppress

import msgspec

from tastemill.engine.keys import fingerprint
from tastemill.errors import TastemillError
from tastemill.lake import publish
from tastemill.lake.storage_path import StoragePath


class Current(msgspec.Struct, frozen=True):
    run: str = ""
    reported: str = ""  # the run that the job's latest page shows


def file_stem(job: str) -> str:
    """A name that cannot be a file's gets a hash."""
    safe = re.sub(r"[^\w-]", "_", job, flags=re.ASCII)[:80]
    return safe if safe == job else f"{safe}-{fingerprint(job)[:6]}"


def current(lake: StoragePath, job: str) -> Current:
    with suppress(TastemillError):
        return lake.read_json(f"_jobs/{file_stem(job)}.json", Current)
    return Current()


def set_current(lake: StoragePath, job: str, now: Current) -> None:
    publish.replace(lake, f"_jobs/{file_stem(job)}.json", msgspec.json.encode(now))

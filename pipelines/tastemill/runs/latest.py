"""Tracking a job's latest run: the result of the last time that the job was executed.

That need not be its newest run. Runs are cached, so if inputs or options go back to what they were, an older run
becomes the latest again.
"""

from __future__ import annotations

import re

import msgspec

from tastemill.engine.keys import fingerprint
from tastemill.errors import TastemillError
from tastemill.lake import layout, publish
from tastemill.lake.storage_path import StoragePath

MAX_STEM_LENGTH = 80


class Latest(msgspec.Struct, frozen=True):
    """The ids of a job's latest runs. They are empty if it has none."""

    run: str = ""
    reported: str = ""  # the latest that wrote a report, which the job's page shows


def read_latest(lake: StoragePath, job_name: str) -> Latest:
    """Return a job's latest runs. A missing or damaged file counts as none, and the next run writes it again."""
    try:
        return lake.read_json(layout.job_path(_file_stem(job_name)), Latest)
    except TastemillError:
        return Latest()


def write_latest(lake: StoragePath, job_name: str, latest: Latest) -> None:
    """Store a job's latest runs."""
    publish.replace_file(lake, layout.job_path(_file_stem(job_name)), msgspec.json.encode(latest))


def latest_report(lake: StoragePath, job_name: str) -> StoragePath:
    """Return the job's page: the path that always shows the report of its latest run."""
    return lake / latest_report_path(job_name)


def latest_report_path(job_name: str) -> str:
    """Return the path of the job's page, relative to the lake."""
    return layout.latest_report_path(_file_stem(job_name))


def _file_stem(job_name: str) -> str:
    """Make a job's name safe for a file. One that had to be changed gets a hash, so that two stay apart."""
    safe_name = re.sub(r"[^\w-]", "_", job_name, flags=re.ASCII)[:MAX_STEM_LENGTH]
    if safe_name == job_name:
        return safe_name
    return f"{safe_name}-{fingerprint(job_name)[:6]}"

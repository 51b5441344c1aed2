"""Handing a job to a cluster, where a worker becomes its driver."""

from __future__ import annotations

import copy
import time
from contextlib import suppress

from tastemill.engine.builder import Builder, open_builder
from tastemill.errors import UsageError
from tastemill.lake import publish
from tastemill.lake.leases import Attempt, list_attempts
from tastemill.runs.execute import execute
from tastemill.runs.job import Job

HANDOVER_SECONDS = 10


def hand_over(job: Job, attempt: Attempt, builder: Builder) -> None:
    from distributed import fire_and_forget

    cluster, lake = builder.cluster, job.lake
    if cluster.ends_with_the_work:
        raise UsageError("--detach needs a cluster that outlives this command. Name its scheduler with --scheduler.")
    publish.check_format(lake)
    client = cluster.client
    publish.create(lake)
    cluster.check_reach(f"the lake {lake.url}", (lake / publish.MARKER).exists)
    attempt.detached = True
    attempt.save(lake)
    portable = copy.copy(job)
    vars(portable)["own"] = {}  # its models hold the user's estimators in a form that needs none of their modules
    # Should its worker die, Dask starts it again on another, where it goes on from the finished steps.
    fire_and_forget(client.submit(_drive, portable, attempt, key=f"run-{attempt.id}", priority=1000))
    deadline = time.monotonic() + HANDOVER_SECONDS
    while time.monotonic() < deadline and not any(a.id == attempt.id and a.process for a in list_attempts(lake)):
        cluster.workers()
        time.sleep(0.1)


def _drive(job: Job, attempt: Attempt) -> None:
    """`worker_client` gives the thread back, so that a worker with only one can run the steps too."""
    from distributed import worker_client

    with (
        suppress(Exception),  # the attempt's file has the cause, and Dask's log would show the job's credentials
        worker_client() as client,
        open_builder(job.lake, job.cluster, client, True, attempt) as builder,
    ):
        builder.begin()
        execute(job, builder)

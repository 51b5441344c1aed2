"""The `[cluster]` table of a job file, and durations such as `15m`, which other options use too."""

from __future__ import annotations

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tastemill.errors import UsageError

Count = Annotated[int, Meta(ge=1, le=4096)]

DEFAULT_WAIT = "1m"
DEFAULT_WAIT_WITH_CLASS = "30m"  # such a cluster's workers may sit in a batch queue
DURATION = re.compile(r"(?P<number>\d{1,6}(?:\.\d+)?) *(?P<unit>[a-z]+)")
SECONDS_PER_UNIT = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


class ClusterOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"cluster_class": "class"}):
    """Where the work runs. No result depends on it."""

    scheduler: Annotated[
        str | None,
        Meta(description="A running scheduler. Default: Dask's, or a local cluster."),
    ] = None
    workers: Annotated[
        Count | None,
        Meta(description="The workers to start. Default: locally, one for every 8 cores."),
    ] = None
    threads: Annotated[
        Count | None,
        Meta(description="Threads of a local worker. Default: its share of cores."),
    ] = None
    memory_limit: Annotated[
        str | None,
        Meta(description="Memory of a local worker, such as '4GB'. Default: its share of the machine's."),
    ] = None
    cluster_class: Annotated[
        str | None,
        Meta(description="A cluster to start, such as dask_jobqueue.SLURMCluster."),
    ] = None
    arguments: Annotated[
        dict[str, Any],
        Meta(description="Keyword arguments for the `class`."),
    ] = {}
    wait: Annotated[
        str | None,
        Meta(description="How long to wait for a worker. Default: 1m, or 30m with `class`."),
    ] = None

    def __post_init__(self) -> None:
        if self.arguments and not self.cluster_class:
            raise UsageError("`arguments` in [cluster] go with a `class`.")
        if self.wait:
            parse_duration(self.wait)  # refuse a bad duration before any work

    @property
    def wait_seconds(self) -> float:
        """How long the cluster may be without a worker before the command fails."""
        default = DEFAULT_WAIT_WITH_CLASS if self.cluster_class else DEFAULT_WAIT
        return parse_duration(self.wait or default)


def parse_duration(duration: str) -> float:
    """Return the seconds in a duration such as `30s`, `15 min` or `1.5 days`. Any prefix of a unit stands for it."""
    match = DURATION.fullmatch(duration.strip().lower())
    if match:
        for unit, seconds in SECONDS_PER_UNIT.items():
            if unit.startswith(match["unit"]):
                return float(match["number"]) * seconds
    raise UsageError(f"{duration!r} is not a duration such as 30s, 15m, 1h or 7d.")


# Local even where Dask's settings name a scheduler, since giving a number of workers overrules them.
ONE_LOCAL_WORKER = ClusterOptions(workers=1)

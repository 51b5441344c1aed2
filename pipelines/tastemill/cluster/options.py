"""Where the work runs. No result depends on it."""

from __future__ import annotations

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from tastemill.errors import UsageError

Count = Annotated[int, Meta(ge=1, le=4096)]
Text = str | None
UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


class ClusterOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename={"cluster_class": "class"}):
    """Where the work runs. No result depends on it."""

    scheduler: Annotated[Text, Meta(description="A running scheduler. Default: Dask's, or a local cluster.")] = None
    workers: Annotated[Count | None, Meta(description="To start. Default: locally, one for every 8 cores.")] = None
    threads: Annotated[Count | None, Meta(description="Threads of a local worker. Default: its share of cores.")] = None
    memory_limit: Annotated[
        Text, Meta(description="Memory of a local worker, such as '4GB'. Default: its share of the machine's.")
    ] = None
    cluster_class: Annotated[Text, Meta(description="A cluster to start, such as dask_jobqueue.SLURMCluster.")] = None
    arguments: Annotated[dict[str, Any], Meta(description="For that class.")] = {}
    wait: Annotated[Text, Meta(description="How long to wait for a worker. Default: 1m, or 30m with `class`.")] = None

    def __post_init__(self) -> None:
        if self.arguments and not self.cluster_class:
            raise UsageError("`arguments` in [cluster] go with a `class`.")
        parse_duration(self.wait or "1m")

    @property
    def patience(self) -> float:
        return parse_duration(self.wait or ("30m" if self.cluster_class else "1m"))


def parse_duration(duration: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([a-z]+)", duration.strip().lower())
    if not match or not (units := [seconds for unit, seconds in UNITS.items() if unit.startswith(match[2])]):
        raise UsageError(f"{duration!r} is not a duration such as 30s, 15m, 1h or 7d.")
    return float(match[1]) * units[0]


ONE_LOCAL_WORKER = ClusterOptions(workers=1)  # whatever Dask's settings say

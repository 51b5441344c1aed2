"""Tastemill from Python."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tastemill.cluster import Cluster, ClusterOptions
from tastemill.ingest.plan import plan_ingest
from tastemill.ingest.request import Input
from tastemill.lake.folder import locate
from tastemill.lake.publish import check_format
from tastemill.lake.reading import read_frame, table_files
from tastemill.learn.examples import Block
from tastemill.runner import execute
from tastemill.runner.execute import StudyPlan, Work
from tastemill.runner.job import convert, load_job, plain
from tastemill.runs.record import METRICS_FILE, Record
from tastemill.steps.progress import Progress, progress_on_stderr
from tastemill.steps.step import result_of

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

PathLike = str | os.PathLike[str]
JobLike = PathLike | Mapping[str, Any]


@dataclass(frozen=True)
class Ingested:
    """One source of an ingest."""

    file: str
    table: str
    source: str
    rows: int
    repeats: int
    rejects: int
    new: bool


class Lake:
    """A lake on a disk or at any fsspec URL. It is created by the first write."""

    def __init__(self, url: PathLike = "lake") -> None:
        self._folder = locate(url)
        check_format(self._folder)

    @property
    def url(self) -> str:
        return self._folder.url

    def __repr__(self) -> str:
        return f"Lake({self.url!r})"

    def ingest(
        self,
        kind: str,
        path: PathLike | Sequence[PathLike],
        *,
        client: Client | None = None,
        cluster: Mapping[str, Any] | None = None,
        quiet: bool = False,
        **options: Any,
    ) -> list[Ingested]:
        """Store the files that the lake lacks. `options` and `cluster` are those of a job's input and [cluster].

        If a file is refused, the others are stored before the error is raised.
        """
        request = convert(plain({"path": path, **options}), Input)
        progress = Progress() if quiet else progress_on_stderr()
        with Cluster(convert(cluster or {}, ClusterOptions), progress.say, client) as workers:
            plan = plan_ingest(kind, request, self._folder, Path.cwd())
            outcome = execute.ingest([plan], workers, progress)
        outcome.check()
        sources = {source.key: source.contents for source in plan.sources(whole_table=False)}
        return [
            Ingested(step.label, plan.table, step.key, held.rows, held.repeats, held.rejects, step in outcome.done)
            for step in plan.steps
            for held in [sources[step.key]]
        ]

    def read(self, table: str, columns: Sequence[str] | None = None) -> dd.DataFrame:
        """A table as a Dask DataFrame, with each comment once."""
        return read_frame(self._folder, table, None if columns is None else list(columns))

    def files(self, table: str) -> list[str]:
        """The Parquet files of a table. Sources that overlap repeat comments here."""
        return table_files(self._folder, table)


@dataclass(frozen=True)
class Run:
    """A finished run. `work` lists the steps that this call ran: none, if nothing was new."""

    id: str
    lake: Lake
    record: Record = field(repr=False)
    work: list[Work] = field(repr=False)
    _plan: StudyPlan = field(repr=False)

    @property
    def metrics(self) -> pd.DataFrame:
        frame: pd.DataFrame = (self.lake._folder / self._plan.record.path).read_table(METRICS_FILE).to_pandas()
        return frame

    def examples(self) -> Iterator[Block]:
        """The blocks of the matrix, with their folds."""
        return iter(result_of(self._plan.folded, self.lake._folder)())

    @property
    def classes(self) -> list[str]:
        return result_of(self._plan.folded, self.lake._folder)().examples.about.classes

    @property
    def feature_names(self) -> list[str]:
        return result_of(self._plan.folded, self.lake._folder)().examples.about.feature_names


def run(
    job: JobLike, *, set: Mapping[str, Any] | None = None, client: Client | None = None, quiet: bool = False
) -> Run:
    """Run a job file, or a dict of the same shape. `set` replaces values by dotted key, as `--set` does."""
    loaded = load_job(job, set or {})
    progress = Progress() if quiet else progress_on_stderr()
    with Cluster(loaded.cluster, progress.say, client) as cluster:
        plan, work = execute.execute(loaded, cluster, progress)
    return Run(plan.record.key, Lake(loaded.lake.url), result_of(plan.record, loaded.lake)(), work, plan)


def dry_run(job: JobLike, *, set: Mapping[str, Any] | None = None) -> list[Work]:
    """What `run` would do, and why."""
    return execute.rehearse(load_job(job, set or {}))

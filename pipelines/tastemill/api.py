"""Tastemill from Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tastemill.cluster import ClusterOptions
from tastemill.cluster.options import seconds_of
from tastemill.errors import InputError, UsageError, as_messages, listing
from tastemill.ingest.files import find_files
from tastemill.ingest.plan import plan_ingest
from tastemill.ingest.request import Hints, Input
from tastemill.lake.folder import Folder, locate
from tastemill.lake.pseudonyms import Pseudonyms
from tastemill.lake.publish import check_format, existing
from tastemill.lake.reading import read_frame, table_files
from tastemill.lake.saving import check_target, save, suffix_of
from tastemill.learn.examples import Block, Count
from tastemill.report import page_of
from tastemill.report.history import latest_path
from tastemill.runner import execute
from tastemill.runner import predict as predicting
from tastemill.runner.detach import hand_over
from tastemill.runner.execute import Executed, Work
from tastemill.runner.export import Exported, export
from tastemill.runner.job import Job, convert, load_job, plain
from tastemill.runner.plan import StudyPlan
from tastemill.runner.reports import find_report
from tastemill.runner.status import TableStatus, status
from tastemill.runs.comparison import Difference, compare
from tastemill.runs.listing import Listed, finished_id, list_runs
from tastemill.runs.record import METRICS_FILE, RECORD, Record
from tastemill.steps.build import missing
from tastemill.steps.builder import Builder, building
from tastemill.steps.step import Step, result_of
from tastemill.steps.storage import Lazy
from tastemill.upkeep.clean import Cleaned, Unwanted, clean
from tastemill.upkeep.verify import Verified, verify

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
JobLike = PathLike | Mapping[str, Any]
Settings = Mapping[str, Any] | None
Models = Mapping[str, Any] | None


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


@dataclass(frozen=True)
class Saved:
    """Predictions that were written to a file."""

    file: str
    rows: int
    run: str
    model: str
    generated: bool  # whether the model was trained on generated data
    counts: list[Count]


@dataclass(frozen=True)
class Matrix(Lazy[Block]):
    """The blocks of a run's examples, each loaded when it is asked for."""

    feature_names: list[str]
    classes: list[str]


class Lake:
    """A lake on a disk or at any fsspec URL. It is created by the first write."""

    def __init__(self, url: PathLike | Folder = "lake", storage_options: Settings = None) -> None:
        self._folder = url if isinstance(url, Folder) else locate(url, storage_options=storage_options or {})
        with as_messages():
            check_format(self._folder)

    @property
    def url(self) -> str:
        return self._folder.url

    def __repr__(self) -> str:
        return f"Lake({self.url!r})"

    def ingest(
        self,
        kind: str,
        path: Paths,
        *,
        client: Client | None = None,
        cluster: Settings = None,
        quiet: bool = False,
        **options: Any,
    ) -> list[Ingested]:
        """Store the files that the lake lacks. `options` and `cluster` are those of a job's input and [cluster].

        If a file is refused, the others are stored before the error is raised.
        """
        request = convert(plain({"path": path, **options}), Input)
        if request.last:
            raise UsageError("`last` chooses among months that are ingested already. Use `since` here.")
        with self._building(cluster, client, quiet) as builder:
            plan = plan_ingest(kind, request, self._folder, Path.cwd(), builder.cluster)
            done = set(execute.ingest([plan], builder).checked())
        return [
            Ingested(step.label, plan.table, step.key, held.rows, held.repeats, held.rejects, step in done)
            for step, held in zip(plan.steps, (source.contents for source in plan.named()), strict=True)
        ]

    def read(self, table: str, columns: str | Sequence[str] | None = None) -> dd.DataFrame:
        """A table as a Dask DataFrame, with each comment once."""
        return read_frame(self._folder, table, [columns] if isinstance(columns, str) else plain(columns))

    def files(self, table: str) -> list[str]:
        """The Parquet files of a table. Sources that overlap repeat comments here."""
        return table_files(self._folder, table)

    def export(self, table: str, output: PathLike, *, pseudonymise: bool = False, **filters: Any) -> Exported:
        """Stream a table to a .csv, .ndjson or .parquet file, or to a folder of Parquet files."""
        request = convert(plain({"table": table, **filters}), Input)
        return export(self._folder, request, locate(output), pseudonymise)

    def status(self) -> list[TableStatus]:
        return status(self._folder)

    def runs(self) -> list[Listed]:
        """The newest first, with those that are running, failed or lost."""
        return list_runs(existing(self._folder))

    def compare(self, *ids: str) -> list[Difference]:
        """What differs between these runs in options, inputs and scores."""
        lake = existing(self._folder)
        return compare(lake, [RECORD.load(lake / "metrics" / f"run={finished_id(id, lake)}") for id in ids])

    def report(self, id: str | None = None, *, client: Client | None = None, quiet: bool = False) -> str:
        """The path of a run's HTML page, by default the newest run's. It is written if the run has none."""
        existing(self._folder)
        with self._building(None, client, quiet) as builder:
            return find_report(id, builder).url

    def verify(self, *, client: Client | None = None, cluster: Settings = None) -> Verified:
        """Check every file against its recorded size, rows and checksum."""
        with self._building(cluster, client, quiet=True) as builder:
            return verify(self._folder, builder.cluster)

    def clean(
        self,
        *,
        runs_older_than: str | None = None,
        steps: bool = False,
        sources: str | Iterable[str] = (),
        damaged: bool = False,
        dry_run: bool = False,
    ) -> Cleaned:
        """Remove what stopped commands left behind, and what the options name."""
        if re.fullmatch(r"[\d. ]*m", (runs_older_than or "").lower().strip()):
            raise UsageError(f"{runs_older_than!r} may be months or minutes. Write days, such as 180d, or 6min.")
        age = None if runs_older_than is None else seconds_of(runs_older_than)
        keys = (sources,) if isinstance(sources, str) else tuple(sources)
        with as_messages():
            return clean(self._folder, Unwanted(age, steps, keys, damaged), dry_run)

    def _building(self, cluster: Settings, client: Client | None, quiet: bool) -> AbstractContextManager[Builder]:
        return building(self._folder, convert(plain(cluster or {}), ClusterOptions), client, quiet)


@dataclass(frozen=True)
class Run:
    """A finished run. `work` lists the steps that this call ran: none, if nothing was new."""

    id: str
    lake: Lake
    record: Record = field(repr=False)
    work: list[Work] = field(repr=False)
    notices: list[str] = field(repr=False)  # files that were left for later, or are gone
    _plan: StudyPlan = field(repr=False)

    @property
    def metrics(self) -> pd.DataFrame:
        return _frame([(self._job.lake / "metrics" / f"run={self.id}").read_table(METRICS_FILE)])

    @property
    def predictions(self) -> pd.DataFrame:
        """Each model's predictions for the examples that it did not see."""
        self._ensure([one.scored for one in self._plan.learnings.values()])
        return _frame(predicting.out_of_fold(self._plan))

    @property
    def report(self) -> str | None:
        """The path of its HTML page, if it has one."""
        page = page_of(self._job.lake, self.id)
        return page.url if page.exists() else None

    @property
    def latest_report(self) -> str | None:
        """The path that always holds the page of the job's newest run, with its scores across runs."""
        path = latest_path(self.record.subject.job)
        return (self._job.lake / path).url if self._job.lake.has(path) else None

    def examples(self) -> Matrix:
        """The blocks of the matrix, with their folds, and the names of its features and classes."""
        self._ensure([self._plan.experiment.folded])
        folded = result_of(self._plan.experiment.folded, self._job.lake)()
        return Matrix(folded.blocks.loaders, folded.examples.about.feature_names, folded.examples.about.classes)

    @property
    def classes(self) -> list[str]:
        return self.examples().classes

    @property
    def feature_names(self) -> list[str]:
        return self.examples().feature_names

    def predict(self, path: Paths, **details: Any) -> pd.DataFrame:
        """Predictions for new files, in memory. It takes what `save_predictions` does."""
        return _frame(self._predict(path, **details).tables)

    def save_predictions(self, path: Paths, output: PathLike, *, submission: bool = False, **details: Any) -> Saved:
        """Stream predictions to a file. `details`: `model`, `pseudonymise`, an input's hints, `client`, `quiet`."""
        if submission and not (columns := self._job.study.submission):
            raise UsageError("Only the cities study takes `submission`. For skips, name an output that ends in .txt.")
        target, formats, path = locate(output), self._job.study.formats, plain(path)
        check_target(target, self._job.lake, formats)
        inputs = Input(path, storage_options=details.get("storage_options", {}))
        if target.exists() and target in _found_here(inputs, self._job.lake):
            raise UsageError(f"{target.url} is one of the inputs. Write the predictions somewhere else.")
        predicted = self._predict(path, **details)
        gaps = [count for count in predicted.counts if count.value and count.metric in self._job.study.gaps]
        if gaps and suffix_of(target) in formats:
            raise InputError(
                f"{target.url} was not written. It has no ids, and its lines would shift: the inputs have "
                f"{listing(f'{gap.value:,} {gap.metric}'.replace('_', ' ') for gap in gaps)}.\n"
                "Mend the inputs, or write a .csv or .parquet file."
            )
        tables = predicted.tables
        if submission:
            tables = (table.select(list(columns)).rename_columns(columns) for table in tables)
        rows = save(tables, target, formats)
        return Saved(target.url, rows, self.id, predicted.model, predicted.generated, predicted.counts)

    def _predict(
        self,
        path: Paths,
        model: str | None = None,
        pseudonymise: bool = False,
        client: Client | None = None,
        quiet: bool = False,
        max_bad_share: float = Input().max_bad_share,
        storage_options: Settings = None,
        **hints: Any,
    ) -> predicting.Predicted:
        convert(plain(hints), Hints)
        request = convert(
            plain({"path": path, "max_bad_share": max_bad_share, "storage_options": storage_options or {}, **hints}),
            Input,
        )
        with building(self._job.lake, self._job.cluster, client, quiet) as builder:
            predicted = predicting.predict(self._plan, request, model, builder)
        if pseudonymise:
            return replace(predicted, tables=map(Pseudonyms.of(self._job.lake).replace, predicted.tables))
        return predicted

    @property
    def _job(self) -> Job:
        return self._plan.job

    def _ensure(self, steps: list[Step[Any]]) -> None:
        if missing(steps, self._job.lake):
            with building(self._job.lake, self._job.cluster, None, quiet=False) as builder:
                builder.progress.say(
                    "The lake lacks this for the present version of the code, so it is computed again."
                )
                builder.build(steps).checked()


def run(
    job: JobLike, *, set: Settings = None, models: Models = None, client: Client | None = None, quiet: bool = False
) -> Run:
    """Run a job file, or a dict of the same shape.

    `set` replaces values by dotted key, as `--set` does. `models` adds scikit-learn classifiers of your own, by name.
    """
    loaded = load_job(job, set or {}, models)
    with building(loaded.lake, loaded.cluster, client, quiet, loaded.attempt()) as builder:
        executed = execute.execute(loaded, builder)
        return _finished(executed.plan.record.key, executed)


def detach(job: JobLike, *, set: Settings = None, models: Models = None, client: Client | None = None) -> str:
    """Hand the job to a running cluster, and return the id under which `Lake.runs` lists it."""
    loaded = load_job(job, set or {}, models)
    with building(loaded.lake, loaded.cluster, client, quiet=False) as builder:
        hand_over(loaded, attempt := loaded.attempt(), builder)
    return attempt.id


def load_run(job: JobLike, id: str | None = None, *, set: Settings = None, models: Models = None) -> Run:
    """A finished run, without running anything: by default that of the job's inputs and options."""
    loaded = load_job(job, set or {}, models)
    with building(loaded.lake, loaded.cluster, None, quiet=True) as builder:
        id, plan = predicting.find_run(loaded, id, builder.cluster)
        return _finished(id, Executed(plan, [], []))


def dry_run(job: JobLike, *, set: Settings = None, models: Models = None) -> list[Work]:
    """What `run` would do, and why."""
    loaded = load_job(job, set or {}, models)
    with building(loaded.lake, loaded.cluster, None, quiet=True) as builder:
        return execute.rehearse(loaded, builder.cluster)


def _finished(id: str, executed: Executed) -> Run:
    lake = executed.plan.job.lake
    return Run(
        id, Lake(lake), RECORD.load(lake / "metrics" / f"run={id}"), executed.work, executed.notices, executed.plan
    )


def _found_here(request: Input, lake: Folder) -> list[Folder]:
    """None of the files that only the workers can see."""
    try:
        return find_files(request, Path.cwd(), lake)
    except InputError:
        return []


def _frame(tables: Iterable[pa.Table]) -> pd.DataFrame:
    frame: pd.DataFrame = pa.concat_tables(tables, promote_options="default").to_pandas()
    return frame

"""Running a job, and a finished run, from Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tastemill.api.lake import Lake, PathLike, Paths, Settings
from tastemill.engine.builder import open_builder
from tastemill.engine.scheduler import missing_steps
from tastemill.engine.step import Step
from tastemill.engine.storage import LazySequence
from tastemill.errors import InputError, UsageError, format_list
from tastemill.ingest.discovery import find_files
from tastemill.ingest.request import Hints, Input
from tastemill.lake.pseudonyms import Pseudonyms
from tastemill.lake.saving import check_target, save, suffix_of
from tastemill.lake.storage_path import StoragePath, locate
from tastemill.learn.examples import Block, Count
from tastemill.report import page_of
from tastemill.report.history import latest_path
from tastemill.runs import execute
from tastemill.runs import predict as predicting
from tastemill.runs.detach import hand_over
from tastemill.runs.execute import Execution, Work
from tastemill.runs.job import Job, convert, load_job, plain
from tastemill.runs.plan import StudyPlan
from tastemill.runs.record import METRICS_FILE, RECORD, Record, run_folder

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

JobLike = PathLike | Mapping[str, Any]
Models = Mapping[str, Any] | None


@dataclass(frozen=True)
class SavedPredictions:
    """Predictions that were written to a file."""

    file: str
    rows: int
    run: str
    model: str
    generated: bool  # whether the model was trained on generated data
    counts: list[Count]


@dataclass(frozen=True)
class Matrix(LazySequence[Block]):
    """The blocks of a run's examples, each loaded when it is asked for."""

    feature_names: list[str]
    classes: list[str]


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
        return _frame([run_folder(self._job.lake, self.id).read_table(METRICS_FILE)])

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
        """The path that always holds the page of the run that the job last came to, with its scores across runs."""
        path = latest_path(self.record.spec.job)
        return (self._job.lake / path).url if self._job.lake.has(path) else None

    def examples(self) -> Matrix:
        """The blocks of the matrix, with their folds, and the names of its features and classes."""
        self._ensure([self._plan.experiment.folded])
        folded = self._plan.experiment.folded.load(self._job.lake)
        return Matrix(folded.blocks.loaders, folded.examples.metadata.feature_names, folded.examples.metadata.classes)

    @property
    def classes(self) -> list[str]:
        return self.examples().classes

    @property
    def feature_names(self) -> list[str]:
        return self.examples().feature_names

    def predict(self, path: Paths, **details: Any) -> pd.DataFrame:
        """Predictions for new files, in memory. It takes what `save_predictions` does."""
        return _frame(self._predict(path, **details).tables)

    def save_predictions(
        self, path: Paths, output: PathLike, *, submission: bool = False, **details: Any
    ) -> SavedPredictions:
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
                f"{format_list(f'{gap.value:,} {gap.metric}'.replace('_', ' ') for gap in gaps)}.\n"
                "Mend the inputs, or write a .csv or .parquet file."
            )
        tables = predicted.tables
        if submission:
            tables = (table.select(list(columns)).rename_columns(columns) for table in tables)
        rows = save(tables, target, formats)
        return SavedPredictions(target.url, rows, self.id, predicted.model, predicted.generated, predicted.counts)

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
        with open_builder(self._job.lake, self._job.cluster, client, quiet) as builder:
            predicted = predicting.predict(self._plan, request, model, builder)
        if pseudonymise:
            return replace(predicted, tables=map(Pseudonyms.of(self._job.lake).replace, predicted.tables))
        return predicted

    @property
    def _job(self) -> Job:
        return self._plan.job

    def _ensure(self, steps: list[Step[Any]]) -> None:
        if missing_steps(steps, self._job.lake):
            with open_builder(self._job.lake, self._job.cluster, None, quiet=False) as builder:
                builder.progress.say(
                    "The lake lacks this for the present version of the code, so it is computed again."
                )
                builder.build(steps).raise_if_failed()


def run(
    job: JobLike, *, set: Settings = None, models: Models = None, client: Client | None = None, quiet: bool = False
) -> Run:
    """Run a job file, or a dict of the same shape.

    `set` replaces values by dotted key, as `--set` does. `models` adds scikit-learn classifiers of your own, by name.
    """
    loaded = load_job(job, set or {}, models)
    with open_builder(loaded.lake, loaded.cluster, client, quiet, loaded.attempt()) as builder:
        executed = execute.execute(loaded, builder)
        return _finished(executed.plan.record.key, executed)


def detach(job: JobLike, *, set: Settings = None, models: Models = None, client: Client | None = None) -> str:
    """Hand the job to a running cluster, and return the id under which `Lake.runs` lists it."""
    loaded = load_job(job, set or {}, models)
    with open_builder(loaded.lake, loaded.cluster, client, quiet=False) as builder:
        hand_over(loaded, attempt := loaded.attempt(), builder)
    return attempt.id


def load_run(job: JobLike, id: str | None = None, *, set: Settings = None, models: Models = None) -> Run:
    """A finished run, without running anything: by default that of the job's inputs and options."""
    loaded = load_job(job, set or {}, models)
    with open_builder(loaded.lake, loaded.cluster, None, quiet=True) as builder:
        id, plan = predicting.find_run(loaded, id, builder.cluster)
        return _finished(id, Execution(plan, [], []))


def dry_run(job: JobLike, *, set: Settings = None, models: Models = None) -> list[Work]:
    """What `run` would do, and why."""
    loaded = load_job(job, set or {}, models)
    with open_builder(loaded.lake, loaded.cluster, None, quiet=True) as builder:
        return execute.rehearse(loaded, builder.cluster)


def _finished(id: str, executed: Execution) -> Run:
    lake = executed.plan.job.lake
    return Run(id, Lake(lake), RECORD.load(run_folder(lake, id)), executed.work, executed.notices, executed.plan)


def _found_here(request: Input, lake: StoragePath) -> list[StoragePath]:
    """None of the files that only the workers can see."""
    try:
        return find_files(request, Path.cwd(), lake)
    except InputError:
        return []


def _frame(tables: Iterable[pa.Table]) -> pd.DataFrame:
    frame: pd.DataFrame = pa.concat_tables(tables, promote_options="default").to_pandas()
    return frame

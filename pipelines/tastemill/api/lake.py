"""A lake, from Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tastemill.admin.clean import CleanOptions, CleanResult, clean
from tastemill.admin.export import ExportResult, export
from tastemill.admin.reading import read_frame, table_files
from tastemill.admin.status import TableStatus, status
from tastemill.admin.verify import VerifyResult, verify
from tastemill.cluster import ClusterOptions
from tastemill.cluster.options import parse_duration
from tastemill.engine.builder import Builder, open_builder
from tastemill.errors import UsageError, translate_io_errors
from tastemill.ingest.plan import plan_ingest
from tastemill.ingest.request import Input
from tastemill.lake.publish import check_format, require_lake
from tastemill.lake.storage_path import StoragePath, locate
from tastemill.runs import execute
from tastemill.runs.comparison import Difference, compare
from tastemill.runs.job import convert, plain
from tastemill.runs.listing import ListedRun, finished_id, list_runs
from tastemill.runs.record import RECORD, run_folder
from tastemill.runs.reports import find_report

if TYPE_CHECKING:
    import dask.dataframe as dd
    from distributed import Client

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Settings = Mapping[str, Any] | None


@dataclass(frozen=True)
class IngestResult:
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

    def __init__(self, url: PathLike | StoragePath = "lake", storage_options: Settings = None) -> None:
        self._folder = url if isinstance(url, StoragePath) else locate(url, storage_options=storage_options or {})
        with translate_io_errors():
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
    ) -> list[IngestResult]:
        """Store the files that the lake lacks. `options` and `cluster` are those of a job's input and [cluster].

        If a file is refused, the others are stored before the error is raised.
        """
        request = convert(plain({"path": path, **options}), Input)
        if request.last:
            raise UsageError("`last` chooses among months that are ingested already. Use `since` here.")
        with self._building(cluster, client, quiet) as builder:
            plan = plan_ingest(kind, request, self._folder, Path.cwd(), builder.cluster)
            done = set(execute.ingest([plan], builder).raise_if_failed())
        return [
            IngestResult(step.label, plan.table, step.key, held.rows, held.repeats, held.rejects, step in done)
            for step, held in zip(plan.steps, (source.metadata for source in plan.named()), strict=True)
        ]

    def read(self, table: str, columns: str | Sequence[str] | None = None) -> dd.DataFrame:
        """A table as a Dask DataFrame, with each comment once."""
        return read_frame(self._folder, table, [columns] if isinstance(columns, str) else plain(columns))

    def files(self, table: str) -> list[str]:
        """The Parquet files of a table. Sources that overlap repeat comments here."""
        return table_files(self._folder, table)

    def export(self, table: str, output: PathLike, *, pseudonymise: bool = False, **filters: Any) -> ExportResult:
        """Stream a table to a .csv, .ndjson or .parquet file, or to a folder of Parquet files."""
        request = convert(plain({"table": table, **filters}), Input)
        return export(self._folder, request, locate(output), pseudonymise)

    def status(self) -> list[TableStatus]:
        return status(self._folder)

    def runs(self) -> list[ListedRun]:
        """The newest first, with those that are running, failed or lost."""
        return list_runs(require_lake(self._folder))

    def compare(self, *ids: str) -> list[Difference]:
        """What differs between these runs in options, inputs and scores."""
        lake = require_lake(self._folder)
        return compare(lake, [RECORD.load(run_folder(lake, finished_id(id, lake))) for id in ids])

    def report(self, id: str | None = None, *, client: Client | None = None, quiet: bool = False) -> str:
        """The path of a run's HTML page, by default the newest run's. It is written if the run has none."""
        require_lake(self._folder)
        with self._building(None, client, quiet) as builder:
            return find_report(id, builder).url

    def verify(self, *, client: Client | None = None, cluster: Settings = None) -> VerifyResult:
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
    ) -> CleanResult:
        """Remove what stopped commands left behind, and what the options name."""
        if re.fullmatch(r"[\d. ]*m", (runs_older_than or "").lower().strip()):
            raise UsageError(f"{runs_older_than!r} may be months or minutes. Write days, such as 180d, or 6min.")
        age = None if runs_older_than is None else parse_duration(runs_older_than)
        keys = (sources,) if isinstance(sources, str) else tuple(sources)
        with translate_io_errors():
            return clean(self._folder, CleanOptions(age, steps, keys, damaged), dry_run)

    def _building(self, cluster: Settings, client: Client | None, quiet: bool) -> AbstractContextManager[Builder]:
        return open_builder(self._folder, convert(plain(cluster or {}), ClusterOptions), client, quiet)

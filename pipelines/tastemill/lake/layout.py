"""The name of every path in a lake. All are relative to its root.

_lake.json                 the format version
TABLE/source=KEY/          one ingested file; comments are further split into month=YYYY-MM/
rejects/source=KEY/        that file's bad rows
metrics/run=ID/            a run's metrics and record
sweeps/run=ID/             the metrics of each point of its sweeps
_reports/run=ID/           its HTML page
_reports/jobs/JOB.html     the page of a job's latest run
_jobs/JOB.json             which run that is
_steps/NAME/KEY/           the cached result of a step
_attempts/ID.json          the lease of a command that is writing, or what became of one
_hashes/, _pseudonyms/     remembered hashes of input files; the key for pseudonyms
_staging/                  folders that are being written
"""

from __future__ import annotations

# Folders that are no table start with this, and Parquet readers skip them.
INTERNAL_PREFIX = "_"

MARKER = "_lake.json"
ATTEMPTS = "_attempts"
HASHES = "_hashes"
JOBS = "_jobs"
PSEUDONYMS = "_pseudonyms"
REPORTS = "_reports"
STAGING = "_staging"
STEPS = "_steps"
# The sources of files that were only predicted on. They join no table.
PREDICTION_INPUTS = f"{STEPS}/ingest"

# The tables that Tastemill fills itself, and that hold no sources.
METRICS = "metrics"
REJECTS = "rejects"
SWEEPS = "sweeps"
OWN_TABLES = (METRICS, SWEEPS, REJECTS)

# The columns that folder names hold, as `column=value`.
SOURCE_COLUMN = "source"
MONTH_COLUMN = "month"
RUN_COLUMN = "run"
PARTITION_COLUMNS = (SOURCE_COLUMN, MONTH_COLUMN, RUN_COLUMN)

# Files inside a published folder.
RECEIPT = "_receipt.json"  # written last: the size and checksum of the others, and a summary
METRICS_FILE = "metrics.parquet"
SWEEPS_FILE = "sweeps.parquet"
RUN_STEPS_FILE = "_steps.json"  # the paths of the steps that a run needs, which `clean` keeps
RUN_MODELS_FILE = "_models.json"  # where the fitted models of a run are
REPORT_FILE = "report.html"

STEP_PATH = STEPS + "/{name}/{key}"  # a template for `str.format`


def partition(column: str, value: str) -> str:
    """Return the name of the folder whose rows have this value in a column."""
    return f"{column}={value}"


def parse_partition(folder_name: str) -> tuple[str, str]:
    """Return the column and the value that a folder's name holds."""
    column, _, value = folder_name.partition("=")
    return column, value


def source_path(table: str, key: str) -> str:
    """Return the folder of a source, or with the table `REJECTS` that of its bad rows."""
    return f"{table}/{partition(SOURCE_COLUMN, key)}"


def run_path(run_id: str, table: str = METRICS) -> str:
    """Return the folder of a run in `METRICS`, `SWEEPS` or `REPORTS`."""
    return f"{table}/{partition(RUN_COLUMN, run_id)}"


def report_path(run_id: str) -> str:
    """Return the HTML page of a run."""
    return f"{run_path(run_id, REPORTS)}/{REPORT_FILE}"


def latest_report_path(job_stem: str) -> str:
    """Return the page that always shows a job's latest run."""
    return f"{REPORTS}/jobs/{job_stem}.html"


def job_path(job_stem: str) -> str:
    """Return the file that names a job's latest run."""
    return f"{JOBS}/{job_stem}.json"


def attempt_path(attempt_id: str) -> str:
    """Return the lease file of a command."""
    return f"{ATTEMPTS}/{attempt_id}.json"

"""The commands and their flags. Each imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import tastemill
from tastemill.cli import output

app = Typer(
    help="Reddit dumps and Spotify logs to Parquet, matrices, models and metrics, on Dask.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

LakeUrl = Annotated[str | None, Option("--lake", metavar="URL", help="A folder or fsspec URL. Default: lake.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A running scheduler. Default: a local cluster.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Local workers.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads of each local worker.")]
MemoryLimit = Annotated[str | None, Option(metavar="SIZE", help="Memory of each local worker, such as 4GB.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@app.command()
def run(
    job: Annotated[Path, Argument(help="A job file.")],
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replace a value of the job: options.seed=1.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be done, and why.")] = False,
    lake: LakeUrl = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Ingest a job's new inputs, run its study and print the scores."""
    from tastemill.runner.job import parse_setting

    changes = dict(map(parse_setting, settings or []))
    cluster = _given(scheduler=scheduler, workers=workers, threads=threads, memory_limit=memory_limit)
    changes |= {f"cluster.{name}": value for name, value in cluster.items()}
    if lake:
        changes["lake"] = tastemill.Lake(lake).url
    if dry_run:
        output.show_plan(tastemill.dry_run(job, set=changes), as_json)
    else:
        output.show_run(tastemill.run(job, set=changes), as_json)


@app.command()
def ingest(
    kind: Annotated[str, Argument(help="comments")],
    paths: Annotated[list[str], Argument(help="Files, folders, globs or URLs.")],
    table: Annotated[str | None, Option(metavar="NAME", help="Default: named after the kind and options.")] = None,
    columns: Annotated[
        str | None, Option(metavar="A,B", help="Fields to store besides id, author, subreddit and created_utc.")
    ] = None,
    max_bad_share: Annotated[
        float | None, Option(metavar="SHARE", help="The share of bad rows that fails a file. Default: 0.001.")
    ] = None,
    lake: LakeUrl = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Store files in a table of the lake, as Parquet."""
    cluster = _given(scheduler=scheduler, workers=workers, threads=threads, memory_limit=memory_limit)
    options = _given(table=table, columns=columns and columns.replace(",", " ").split(), max_bad_share=max_bad_share)
    output.show_ingest(tastemill.Lake(lake or "lake").ingest(kind, paths, cluster=cluster, **options), as_json)


@app.command()
def sample(
    kind: Annotated[str, Argument(help="comments")],
    folder: Annotated[Path, Argument(metavar="DIR")],
    rows: Annotated[int, Option(min=1, metavar="N", help="Rows in all.")],
    seed: Annotated[int, Option(min=0, metavar="S")] = 0,
    format: Annotated[str | None, Option(help="zst (the default), bz2, xz, gz, ndjson or sqlite.")] = None,
    files: Annotated[int, Option(min=1, metavar="N", help="Files to divide the rows among: one a month.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Write generated inputs, with realistic proportions and a planted signal."""
    from tastemill.sample import write_sample

    output.show_files(write_sample(kind, folder, rows, seed, format, files), as_json)


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("tastemill-demo"),
    scheduler: Scheduler = None,
    workers: Workers = None,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Write generated inputs and a job for each study, and run them."""
    from tastemill.sample.demo import write_demo

    cluster = _given(scheduler=scheduler, workers=workers, threads=threads, memory_limit=memory_limit)
    output.show_demo({job: tastemill.run(job, set={"cluster": cluster}) for job in write_demo(folder)}, as_json)


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}

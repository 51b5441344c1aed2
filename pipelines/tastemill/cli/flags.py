"""The flags that several commands share."""

from typing import Annotated, Any

from typer import Option

from tastemill.errors import UsageError

Text = str | None

LakeUrl = Annotated[Text, Option("--lake", metavar="URL", help="A folder or fsspec URL. Default: lake.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Output = Annotated[str, Option("--output", "-o", metavar="OUT", help="Where to write. Its suffix names the format.")]
Pseudonymise = Annotated[bool, Option("--pseudonymise", "--pseudonymize", help="Replace user names by a keyed hash.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Replace a value of the job: options.seed=1.")
]

Scheduler = Annotated[Text, Option(metavar="ADDRESS", help="A running scheduler. Default: a local cluster.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Local workers.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads of each local worker.")]
MemoryLimit = Annotated[Text, Option(metavar="SIZE", help="Memory of each local worker, such as 4GB.")]

Names = Annotated[list[str] | None, Option(metavar="A,B", help="Keep only these, in any case. @FILE names a list.")]
Since = Annotated[Text, Option(metavar="DATE", help="From the start of this year, month, day or time, in UTC.")]
Until = Annotated[Text, Option(metavar="DATE", help="Up to the end of this year, month, day or time, in UTC.")]

Encoding = Annotated[Text, Option(metavar="NAME", help="Of text files, such as cp1252. Default: detected.")]
Rename = Annotated[list[str] | None, Option(metavar="OLD=NEW", help="A column's name, and the field that it is.")]
Header = Annotated[Text, Option(metavar="A,B", help="The names of the columns, for a file with none.")]
DateFormat = Annotated[Text, Option(metavar="FORMAT", help="For ambiguous dates, such as %d/%m/%Y.")]
MaxBadShare = Annotated[
    float | None, Option(metavar="SHARE", help="The share of bad rows that fails a file. Default: 0.001.")
]


def given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def cluster(scheduler: Text, workers: int | None, threads: int | None, memory_limit: Text) -> dict[str, Any]:
    return given(scheduler=scheduler, workers=workers, threads=threads, memory_limit=memory_limit)


def filters(subreddits: list[str] | None, authors: list[str] | None, since: Text, until: Text) -> dict[str, Any]:
    subreddit_list, author_list = (names and ",".join(names) for names in (subreddits, authors))
    return given(subreddits=subreddit_list, authors=author_list, since=since, until=until)


def hints(
    encoding: Text, rename: list[str] | None, header: Text, date_format: Text, max_bad_share: float | None
) -> dict[str, Any]:
    # A comma parts two pairs only where a pair ends: a column's name may hold one.
    pairs = [pair for text in rename or [] for pair in (text.split(",") if text.count("=") > 1 else [text])]
    if not all("=" in pair for pair in pairs):
        raise UsageError("--rename takes OLD=NEW, such as Benutzer=author.")
    renamed = {old.strip(): new.strip() for old, _, new in (pair.rpartition("=") for pair in pairs)}
    return given(
        encoding=encoding,
        rename=renamed or None,
        header=names(header),
        date_format=date_format,
        max_bad_share=max_bad_share,
    )


def names(text: Text) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if text]

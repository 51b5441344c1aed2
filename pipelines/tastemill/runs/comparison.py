"""What differs between runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tastemill.lake.sources import load_source
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.scores import ALL
from tastemill.runs.record import Record


@dataclass(frozen=True)
class Difference:
    kind: str  # job, option, input, count or score
    name: str
    values: list[Any]  # by run. None where a run has none


def compare(lake: StoragePath, runs: list[Record]) -> list[Difference]:
    """Of a single run, all its facts."""
    facts = [dict(_facts(lake, record)) for record in runs]
    kinds = list(dict.fromkeys(kind for some in facts for kind, _ in some))
    keys = sorted(dict.fromkeys(key for some in facts for key in some), key=lambda key: kinds.index(key[0]))
    rows = [Difference(*key, [some.get(key) for some in facts]) for key in keys]
    return [row for row in rows if len(runs) == 1 or any(value != row.values[0] for value in row.values)]


def _facts(lake: StoragePath, record: Record) -> Iterator[tuple[tuple[str, str], Any]]:
    subject = record.spec
    for name, value in {"name": subject.job, "study": subject.study, **record.versions}.items():
        yield ("job", name), value
    for name, value in _dotted(subject.options):
        yield ("option", name), value
    for model, params in subject.params.items():
        if "code" in params:
            yield ("option", f"the code of {model}"), params["code"][:8]
    for name, used in subject.inputs.items():
        for key in used.sources:
            folder = lake / used.table / f"source={key}"
            file = load_source(folder).metadata.file.rpartition("/")[2] if folder.is_published() else "(deleted)"
            yield ("input", f"{name} {key}"), file
        for field in used.selection.__struct_fields__:
            if (value := getattr(used.selection, field)) is not None:
                yield ("input", f"{name}.{field}"), value
    for count in record.counts:
        yield ("count", _within(count.metric, count.subset)), count.value
    for score in record.scores:
        yield ("score", _within(f"{score.model} {score.metric}", score.subset)), score.value


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        yield from _dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _within(name: str, subset: str) -> str:
    return name if subset == ALL else f"{name} ({subset})"

"""A run's metrics, and with them its record: the job, its sources and its scores."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from tastemill.ingest.request import Input
from tastemill.lake.folder import Folder
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import METRICS
from tastemill.lake.selection import Selection
from tastemill.lake.sources import published
from tastemill.learn.evaluation import Learning, Scored, Subset
from tastemill.learn.examples import Count
from tastemill.learn.folds import Folded
from tastemill.learn.scores import Score
from tastemill.steps.step import Step, step
from tastemill.steps.storage import Storage

METRICS_FILE = "metrics.parquet"
GENERATED = "The data is generated: what a model learns from it says nothing about real people."


class Used(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run read for one input."""

    table: str
    sources: list[str]
    selection: Selection = Selection()


@dataclass(frozen=True)
class Subject:
    """What a run is a run of. Options that come to the same steps make the same run."""

    job: str
    study: str
    options: dict[str, Any] = field(compare=False)
    requests: dict[str, Input] = field(compare=False)  # the job's inputs as it wrote them
    params: dict[str, dict[str, Any]]  # by model
    inputs: dict[str, Used]
    rejects: int
    generated: bool


class Record(msgspec.Struct, frozen=True):
    subject: Subject
    finished: datetime
    counts: list[Count]
    scores: list[Score]
    notes: list[str]


def record_step(subject: Subject, folded: Step[Folded], learnings: list[Learning]) -> Step[Record]:
    """Its key is the run's id, so a run with nothing new finds itself finished."""
    subsets = {learning.model.name: learning.subsets for learning in learnings if learning.model.subsets}
    scored = [learning.scored for learning in learnings]
    storage = Storage(partial(Folder.summary, shape=Record))
    return step(write_metrics, subject, folded, scored, subsets, stored_as=storage, home="metrics/run={key}")


def records(lake: Folder) -> dict[str, Record]:
    """The finished runs by id, the newest first."""
    found = [(folder.name.removeprefix("run="), folder.summary(Record)) for folder in published(lake, "metrics")]
    return dict(sorted(found, key=lambda item: item[1].finished, reverse=True))


def write_metrics(
    draft: Draft, subject: Subject, folded: Folded, by_model: Sequence[Scored], subsets: dict[str, list[Subset]]
) -> Record:
    about = folded.examples.about
    counts = [*about.counts, Count("rejects", subject.rejects), Count("scored", int(folded.folds.sizes[:, :-1].sum()))]
    for metric, fold in (("trained_on", 0), ("refitted_on", None)):
        counts += [
            Count(metric, sum(folded.training_size(fold, *subset) for subset in chosen), model)
            for model, chosen in subsets.items()
        ]
    scores = [score for scored in by_model for score in scored.scores]
    rows: list[tuple[Any, ...]] = [("data", "{}", count.subset, None, count.metric, count.value) for count in counts]
    rows += [
        (score.model, json.dumps(subject.params[score.model], sort_keys=True), "all", fold, score.metric, value)
        for score in scores
        for fold, value in enumerate(score.folds)
    ]
    columns = zip(*((subject.job, subject.study, *row) for row in rows), strict=True)
    draft.write_table(METRICS_FILE, pa.table(list(map(list, columns)), schema=METRICS))
    return Record(subject, datetime.now(UTC), counts, scores, about.notes + [GENERATED] * subject.generated)

"""A run's metrics, and with them its record: the job, its sources and its scores."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from tastemill.lake.folder import Folder
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import METRICS
from tastemill.learn.examples import Count, Examples
from tastemill.learn.scores import Score
from tastemill.steps.step import Step, step
from tastemill.steps.storage import Storage

METRICS_FILE = "metrics.parquet"


@dataclass(frozen=True)
class Subject:
    """What a run is a run of."""

    job: str
    study: str
    options: dict[str, Any]
    params: dict[str, dict[str, Any]]  # by model
    sources: dict[str, list[str]]  # the keys, by input
    rejects: int


class Record(msgspec.Struct, frozen=True):
    subject: Subject
    finished: datetime
    counts: list[Count]
    scores: list[Score]
    notes: list[str]


def record_step(subject: Subject, examples: Step[Examples], scores: list[Step[list[Score]]]) -> Step[Record]:
    """Its key is the run's id, so a run with nothing new finds itself finished."""
    storage = Storage(partial(Folder.summary, shape=Record))
    return step(write_metrics, subject, examples, scores, stored_as=storage, home="metrics/run={key}")


def write_metrics(draft: Draft, subject: Subject, examples: Examples, by_model: Sequence[list[Score]]) -> Record:
    counts = [*examples.about.counts, Count("rejects", subject.rejects)]
    scores = [score for scores in by_model for score in scores]
    rows: list[tuple[Any, ...]] = [("data", "{}", count.subset, None, count.metric, count.value) for count in counts]
    rows += [
        (score.model, json.dumps(subject.params[score.model], sort_keys=True), "all", fold, score.metric, value)
        for score in scores
        for fold, value in enumerate(score.folds)
    ]
    columns = zip(*((subject.job, subject.study, *row) for row in rows), strict=True)
    draft.write_table(METRICS_FILE, pa.table(list(map(list, columns)), schema=METRICS))
    return Record(subject, datetime.now(UTC), counts, scores, examples.about.notes)

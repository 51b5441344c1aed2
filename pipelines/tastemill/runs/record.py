"""A run's metrics, and with them its record: the job, its sources and its scores."""

from __future__ import annotations

import json
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

import msgspec
import pyarrow as pa

from tastemill.engine.step import Step, step, with_dependencies
from tastemill.engine.storage import Storage
from tastemill.ingest.request import Input
from tastemill.lake.publish import Draft
from tastemill.lake.schemas import METRICS
from tastemill.lake.selection import Selection
from tastemill.lake.sources import published_folders
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Count
from tastemill.learn.experiment import Experiment, ModelSteps
from tastemill.learn.fitting import Subset
from tastemill.learn.model import Model
from tastemill.learn.scores import ALL, Evaluation, Score
from tastemill.learn.splits import CVDataset
from tastemill.version import __version__

METRICS_FILE = "metrics.parquet"
STEPS_FILE = "_steps.json"  # the paths of the steps that the run needs, which `clean` keeps
GENERATED = "The data is generated: what a model learns from it says nothing about real people."
LIBRARIES = ("dask", "numpy", "scipy", "pyarrow", "scikit-learn", "lightgbm")


class InputSources(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run read for one input."""

    table: str
    sources: list[str]
    selection: Selection = Selection()


@dataclass(frozen=True)
class RunSpec:
    """What a run is a run of. Options that come to the same steps make the same run."""

    job: str
    study: str
    options: dict[str, Any] = field(compare=False)
    requests: dict[str, Input] = field(compare=False)  # the job's inputs as it wrote them
    params: dict[str, dict[str, Any]]  # by model
    inputs: dict[str, InputSources]
    rejects: int
    generated: bool
    parts: list[str] = field(default_factory=list)  # the subsets on which the whole study was repeated


@dataclass(frozen=True)
class Needs:
    paths: list[str] = field(compare=False)


class Curve(msgspec.Struct, frozen=True):
    model: str
    param: str
    axis: str
    points: list[tuple[Any, list[Score]]]
    chosen: list[Any]  # by fold


class Record(msgspec.Struct, frozen=True, rename={"spec": "subject"}):
    spec: RunSpec
    finished: datetime
    counts: list[Count]
    scores: list[Score]
    notes: list[str]
    curves: list[Curve] = []
    versions: dict[str, str] = {}

    @property
    def headline(self) -> Score:
        """The first score of `best`, or else of the last model."""
        models = [score.model for score in self.scores if score.subset not in self.spec.parts]
        return self.scores[models.index("best" if "best" in models else models[-1])]


RECORD = Storage(partial(StoragePath.summary, shape=Record))


def record_step(
    subject: RunSpec, experiment: Experiment, learnings: list[ModelSteps], parts: dict[str, list[ModelSteps]]
) -> Step[Record]:
    """Its key is the run's id, so a run with nothing new finds itself finished."""
    subsets = {learning.model.name: learning.subsets for learning in learnings if learning.model.subsets}
    curves: list[Step[Curve]] = [
        step(
            "curve_of",
            curve_of,
            one.model,
            one.model.sweep.axis,
            list(one.curve),
            [*one.curve.values()],
            one.scored,
            stored_as=None,
        )
        for one in learnings
        if one.model.sweep
    ]
    scores: list[Step[Any]] = [
        step(
            "scores_of",
            scores_of,
            name,
            experiment.parts.get(name, experiment).folded,
            [one.scored for one in some],
            stored_as=None,
        )
        for name, some in {ALL: learnings, **parts}.items()
    ]
    refits = [refit for learning in learnings for refit in learning.refits]
    needs = Needs([step.path for step in with_dependencies([*scores, *curves, *refits])])
    arguments = subject, experiment.folded, scores[0], scores[1:], curves, subsets, needs
    return step(
        "write_metrics",
        write_metrics,
        *arguments,
        stored_as=RECORD,
        path_template="metrics/run={key}",
        side_outputs=("sweeps",),
    )


def run_folder(lake: StoragePath, id: str) -> StoragePath:
    return lake / "metrics" / f"run={id}"


def records(lake: StoragePath) -> dict[str, Record]:
    """The finished runs by id, the newest first."""
    found = [(folder.name.removeprefix("run="), RECORD.load(folder)) for folder in published_folders(lake, "metrics")]
    return dict(sorted(found, key=lambda item: item[1].finished, reverse=True))


def curve_of(model: Model, axis: str, values: list[Any], points: Sequence[Evaluation], scored: Evaluation) -> Curve:
    assert model.sweep
    by_value = [(value, point.scores) for value, point in zip(values, points, strict=True)]
    return Curve(model.name, model.sweep.param, axis, by_value, scored.chosen)


def scores_of(part: str, folded: CVDataset, by_model: Sequence[Evaluation]) -> tuple[list[Count], list[Score]]:
    counts = [*folded.examples.metadata.counts, Count("scored", int(folded.folds.sizes[:, :-1].sum()))]
    scores = [score for scored in by_model for score in scored.scores]

    def within(item: Any) -> Any:
        subset = item.subset if part == ALL else part if item.subset == ALL else f"{part} {item.subset}"
        return msgspec.structs.replace(item, subset=subset)

    return list(map(within, counts)), [within(score) for score in scores if ALL in (part, score.subset)]


def write_metrics(
    draft: Draft,
    subject: RunSpec,
    folded: CVDataset,
    whole: tuple[list[Count], list[Score]],
    parts: Sequence[tuple[list[Count], list[Score]]],
    curves: Sequence[Curve],
    subsets: dict[str, list[Subset]],
    needs: Needs,
) -> Record:
    draft.write(STEPS_FILE, msgspec.json.encode(needs.paths))
    counts, scores = whole
    counts.insert(-1, Count("rejects", subject.rejects))
    for metric, fold in (("trained_on", 0), ("refitted_on", None)):
        counts += [
            Count(metric, sum(folded.training_size(fold, *subset) for subset in chosen), model)
            for model, chosen in subsets.items()
        ]
    for more_counts, more_scores in parts:
        counts += more_counts
        scores += more_scores
    rows = [("data", "{}", count.subset, None, count.metric, count.value) for count in counts]
    _write(draft, METRICS_FILE, subject, [*rows, *(row for s in scores for row in _rows(s, subject.params[s.model]))])
    if curves := list(curves):
        points = (
            row
            for curve in curves
            for value, some in curve.points
            for score in some
            for row in _rows(score, {**subject.params[curve.model], curve.param: value})
        )
        _write(draft, "sweeps/sweeps.parquet", subject, points)
    notes = folded.examples.metadata.notes + [GENERATED] * subject.generated
    versions = {"python": platform.python_version(), "tastemill": __version__}
    versions |= {name: version(name) for name in LIBRARIES}
    return Record(subject, datetime.now(UTC), counts, scores, notes, list(curves), versions)


def score_tables(scores: list[Score]) -> dict[str, list[list[str]]]:
    """For each subset: a row of names, and then a row for each model."""
    tables = {}
    for subset in dict.fromkeys(score.subset for score in scores):
        cells = {(score.model, score.metric): _spelled(score) for score in scores if score.subset == subset}
        models, metrics = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        tables[subset] = [["model", *metrics], *([m, *(cells.get((m, name), "") for name in metrics)] for m in models)]
    return tables


def _spelled(score: Score) -> str:
    return f"{score.value:.4f}" + f" [{score.low:.3f}, {score.high:.3f}]" * bool(score.folds)


def _rows(score: Score, params: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    by_fold: list[tuple[int | None, float | None]] = list(enumerate(score.folds)) or [(None, score.value)]
    text = json.dumps(params, sort_keys=True)
    return (
        (score.model, text, score.subset, fold, score.metric, value) for fold, value in by_fold if value is not None
    )


def _write(draft: Draft, name: str, subject: RunSpec, rows: Iterable[tuple[Any, ...]]) -> None:
    columns = zip(*((subject.job, subject.study, *row) for row in rows), strict=True)
    draft.write_table(name, pa.table(list(map(list, columns)), schema=METRICS))

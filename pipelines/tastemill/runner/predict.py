"""Applying a run's stored models to new files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from tastemill.cluster import Cluster
from tastemill.errors import InputError, TastemillError, UsageError, suggest
from tastemill.ingest.plan import plan_aside
from tastemill.ingest.request import Input
from tastemill.lake.folder import Folder
from tastemill.lake.publish import check_format
from tastemill.lake.sources import load_source
from tastemill.learn.evaluation import Encoder, Learning, Scored, apply_model, calibrated
from tastemill.learn.examples import Count, Examples
from tastemill.learn.model import Decoder, Estimator
from tastemill.runner.execute import StudyPlan, plan_as_ingested, plan_study
from tastemill.runner.job import Job, convert
from tastemill.runs.record import Record, records
from tastemill.steps.build import build, missing
from tastemill.steps.progress import Progress
from tastemill.steps.step import Step, result_of, step
from tastemill.steps.storage import TABLE

BLOCKS_PER_STEP = 4


@dataclass(frozen=True)
class Predicted:
    model: str
    generated: bool
    counts: list[Count]
    tables: Iterator[pa.Table]


def find_run(job: Job, run: str | None) -> tuple[str, StudyPlan]:
    """The run with this id, or that of the job as it stands, or else the newest with its inputs and options."""
    check_format(job.lake)
    finished = {id: record for id, record in records(job.lake).items() if record.subject.study == job.study_name}
    if run is not None:
        if run not in finished:
            raise UsageError(
                f"The lake {job.lake.url} has no run {run!r} of {job.study_name}. {suggest(run, finished)}"
            )
        return run, _replan(job, finished[run], convert(finished[run].subject.options, job.study.options))
    if finished and (plan := plan_as_ingested(job)) and plan.record.key in finished:
        return plan.record.key, plan
    for id, record in finished.items():
        if (record.subject.job, record.subject.requests) == (job.name, job.inputs):
            same_options = convert(record.subject.options, job.study.options) == job.options
            if (plan := _replan(job, record, job.options)).record.key == id or same_options:
                return id, plan
    others = [id for id, record in finished.items() if record.subject.job == job.name]
    raise TastemillError(
        f"The lake {job.lake.url} has no finished run of {job.name} with the job's present inputs and options.\n"
        "Run the job first" + (f", or name a run with --run: the newest is {others[0]}." if others else ".")
    )


def predict(
    job: Job, plan: StudyPlan, request: Input, model: str | None, cluster: Cluster, progress: Progress
) -> Predicted:
    lake, study = job.lake, job.study
    learning = _choose(plan, model)
    generated = any(source.contents.generated for sources in plan.inputs.values() for source in sources)
    if generated:
        progress.say(f"The model {learning.model.name} was trained on generated data: it knows nothing of real people.")
    if missing(learning.refits, lake):
        progress.say("The lake has no such model from these versions of the libraries, so it is fitted again.")

    own = next(name for name in study.main_inputs if name in plan.inputs)
    kinds = [study.inputs[name] for name in study.main_inputs]
    inputs = plan_aside(kinds, request, lake, Path.cwd(), like=plan.inputs[own][0])
    build(inputs.steps, lake, cluster, progress).checked()
    sources = inputs.named()
    shares = study.new_examples(sources, plan.inputs, plan.options)
    build(shares, lake, cluster, progress).checked()

    examples = [result_of(share, lake)() for share in shares]
    how = learning.refits, learning.encoder, learning.model.decode, learning.scored, study.rows
    steps: list[Step[pa.Table]] = [
        step(predict_blocks, share, start, *how, stored_as=TABLE, memory=learning.model.memory)
        for share, loaded in zip(shares, examples, strict=True)
        for start in range(0, len(loaded.blocks), BLOCKS_PER_STEP)
    ]
    if not steps:
        raise InputError("The inputs hold nothing to predict: no example in them has a feature that the model knows.")
    build(steps, lake, cluster, progress).checked()
    totals = {"rejects": sum(source.contents.rejects for source in sources)}
    for count in (count for loaded in examples for count in loaded.about.counts):
        totals[count.metric] = totals.get(count.metric, 0) + count.value
    tables = (table for predicted in steps if (table := result_of(predicted, lake)()).num_columns)
    return Predicted(learning.model.name, generated, [Count(*total) for total in totals.items()], tables)


def predict_blocks(
    examples: Examples,
    start: int,
    estimators: Sequence[Estimator],
    encoder: Encoder | None,
    decode: Decoder,
    scored: Scored,
    rows: Callable[..., pa.Table],
) -> pa.Table:
    estimators = list(estimators)
    tables = [
        rows(apply_model(block, estimators, encoder, decode, scored), examples.about.classes).drop_columns("truth")
        for block in examples.blocks[start : start + BLOCKS_PER_STEP]
        if len(block)
    ]
    return pa.concat_tables(tables) if tables else pa.table({})


def out_of_fold(plan: StudyPlan, lake: Folder) -> Iterator[pa.Table]:
    """Each model's predictions for the examples that it did not see."""
    classes = result_of(plan.folded, lake)().examples.about.classes
    for name, learning in plan.learnings.items():
        scored = result_of(learning.scored, lake)()
        for fold, predictions in enumerate(learning.folds):
            rows = plan.study.rows(calibrated(result_of(predictions, lake)(), scored), classes)
            yield rows.add_column(0, "fold", pa.repeat(fold, len(rows))).add_column(
                0, "model", pa.repeat(name, len(rows))
            )


def _replan(job: Job, record: Record, options: Any) -> StudyPlan:
    inputs = {
        name: [load_source(job.lake / used.table / f"source={key}", used.selection) for key in used.sources]
        for name, used in record.subject.inputs.items()
    }
    return plan_study(job, inputs, options)


def _choose(plan: StudyPlan, model: str | None) -> Learning:
    name = model or ("best" if len(plan.learnings) > 1 else next(iter(plan.learnings)))
    if name not in plan.learnings:
        raise UsageError(f"The run has no model {name!r}, so name one with --model. {suggest(name, plan.learnings)}")
    return plan.learnings[name]

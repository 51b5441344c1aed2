"""Applying a run's stored models to new files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.cluster import Cluster
from tastemill.engine.builder import Builder
from tastemill.engine.scheduler import missing_steps
from tastemill.engine.step import Step, step
from tastemill.engine.storage import TABLE, TABLE_FILE
from tastemill.errors import InputError, TastemillError, UsageError, format_list, suggest
from tastemill.ingest.plan import plan_prediction_inputs
from tastemill.ingest.request import Input
from tastemill.lake.publish import check_format
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Count, Examples
from tastemill.learn.experiment import ModelSteps
from tastemill.learn.fitting import Encoder, apply_model, calibrated
from tastemill.learn.frame_blocks import narrowed
from tastemill.learn.model import Decoder, Estimator
from tastemill.learn.predictions import NOTE
from tastemill.learn.scores import Evaluation
from tastemill.runs.execute import plan_as_ingested
from tastemill.runs.job import Job, convert
from tastemill.runs.listing import finished_id
from tastemill.runs.plan import StudyPlan, replan
from tastemill.runs.record import records

BLOCKS_PER_STEP = 4


@dataclass(frozen=True)
class Predicted:
    model: str
    generated: bool
    counts: list[Count]
    tables: Iterator[pa.Table]


def find_run(job: Job, run: str | None, cluster: Cluster) -> tuple[str, StudyPlan]:
    """The run with this id, or that of the job as it stands, or else the newest with its inputs and options."""
    check_format(job.lake)
    finished = {id: record for id, record in records(job.lake).items() if record.spec.study == job.study_name}
    if run is not None:
        if (id := finished_id(run, job.lake)) not in finished:
            raise UsageError(f"The run {id} is not one of the study {job.study_name}.")
        return id, replan(job, finished[id])
    # Where the workers are elsewhere, so are the files, and the records must do.
    if finished and cluster.is_local and (plan := plan_as_ingested(job, cluster)) and plan.record.key in finished:
        return plan.record.key, plan
    for id, record in finished.items():
        if (record.spec.job, record.spec.requests) == (job.name, job.requests):
            same_options = convert(record.spec.options, job.study.options) == job.options
            if (plan := replan(job, record, job.options)).record.key == id or same_options:
                return id, plan
    others = [id for id, record in finished.items() if record.spec.job == job.name]
    raise TastemillError(
        f"The lake {job.lake.url} has no finished run of {job.name} with the job's present inputs and options.\n"
        "Run the job first" + (f", or name a run with --run: the newest is {others[0]}." if others else ".")
    )


def predict(plan: StudyPlan, request: Input, model: str | None, builder: Builder) -> Predicted:
    lake, study, progress = plan.job.lake, plan.job.study, builder.progress
    learning = _choose(plan, model)
    generated = any(source.metadata.generated for sources in plan.inputs.values() for source in sources)
    if generated:
        progress.say(f"The model {learning.model.name} was trained on generated data: it knows nothing of real people.")
    if missing_steps(learning.refits, lake):
        progress.say("The lake has no such model from these versions of its code and libraries, so it is fitted again.")

    own = next(name for name in study.main_inputs if name in plan.inputs)
    kinds = [study.predicts_on] if study.predicts_on else [study.inputs[name] for name in study.main_inputs]
    inputs = plan_prediction_inputs(
        kinds,
        request,
        lake,
        Path.cwd(),
        builder.cluster,
        (plan.inputs[own][0].table, plan.inputs[own][0].metadata.kind),
        [],
    )
    builder.build(inputs.steps).raise_if_failed()
    sources = inputs.named()
    shares = study.new_examples(sources, plan.inputs, plan.job.options)
    builder.build([*shares, plan.experiment.examples]).raise_if_failed()

    examples = [share.load(lake) for share in shares]
    steps: list[Step[pa.Table]] = []
    for share, loaded in zip(shares, examples, strict=True):
        fitted, note = _for_features(plan, learning, loaded.metadata.feature_names)
        how = fitted.refits, fitted.encoder, fitted.model.decode, fitted.scored, study.rows, note
        steps += [
            step("predict_blocks", predict_blocks, share, start, *how, stored_as=TABLE, memory=fitted.model.memory)
            for start in range(0, len(loaded.blocks), BLOCKS_PER_STEP)
        ]
    if not steps:
        raise InputError("The inputs hold nothing to predict: no example in them has a feature that the model knows.")
    builder.build(steps).raise_if_failed()
    totals: dict[str, float] = {"rejects": sum(source.metadata.rejects for source in sources)}
    for count in (count for loaded in examples for count in loaded.metadata.counts):
        totals[count.metric] = totals.get(count.metric, 0) + count.value
    for note, rows in _notes(steps, lake).items():
        progress.say(f"For {rows:,} of the rows: {note}.")
    tables = (table for predicted in steps if (table := predicted.load(lake)).num_columns)
    return Predicted(learning.model.name, generated, [Count(*total) for total in totals.items()], tables)


def predict_blocks(
    examples: Examples,
    start: int,
    estimators: Sequence[Estimator],
    encoder: Encoder | None,
    decode: Decoder,
    scored: Evaluation,
    rows: Callable[..., pa.Table],
    note: str,
) -> pa.Table:
    estimators = list(estimators)
    tables = [
        rows(apply_model(block, estimators, encoder, decode, scored), examples.metadata.classes).drop_columns("truth")
        for block in examples.blocks[start : start + BLOCKS_PER_STEP]
        if len(block)
    ]
    table = pa.concat_tables(tables) if tables else pa.table({})
    if not note or NOTE not in table.column_names:
        return table
    both = pc.coalesce(pc.binary_join_element_wise(table[NOTE], note, "; "), note)
    return table.set_column(
        table.column_names.index(NOTE), NOTE, pc.if_else(table["prediction"].is_valid(), both, table[NOTE])
    )


def out_of_fold(plan: StudyPlan) -> Iterator[pa.Table]:
    """Each model's predictions for the examples that it did not see."""
    lake = plan.job.lake
    classes = plan.experiment.examples.load(lake).metadata.classes
    for name, learning in plan.learnings.items():
        scored = learning.scored.load(lake)
        for fold, predictions in enumerate(learning.folds):
            rows = plan.job.study.rows(calibrated(predictions.load(lake), scored), classes)
            yield rows.add_column(0, "fold", pa.repeat(fold, len(rows))).add_column(
                0, "model", pa.repeat(name, len(rows))
            )


def _for_features(plan: StudyPlan, learning: ModelSteps, given: list[str]) -> tuple[ModelSteps, str]:
    """The same model, fitted without the features that new examples lack, and a note that says so."""
    examples = plan.experiment.examples
    trained = examples.load(plan.job.lake).metadata.feature_names if given else []
    if not (lacking := [name for name in trained if name not in given]):
        return learning, ""
    experiment = replace(plan.experiment, examples=step("narrowed", narrowed, examples, lacking, stored_as=None))
    note = f"its file has no {format_list(lacking, limit=20)}, so the model is fitted on what there is"
    return experiment.learn(learning.model, plan.job.study.scoring), note


def _notes(steps: list[Step[pa.Table]], lake: StoragePath) -> Counter[str]:
    notes: Counter[str] = Counter()
    for predicted in steps:
        found = (lake / predicted.path).read_table(TABLE_FILE, [NOTE])
        for pair in found[NOTE].drop_null().value_counts().to_pylist() if found.num_columns else []:
            notes[pair["values"]] += pair["counts"]
    return notes


def _choose(plan: StudyPlan, model: str | None) -> ModelSteps:
    if not plan.learnings:
        raise UsageError("The run has only models of your own, and the job does not name them.")
    name = model or ("best" if len(plan.learnings) > 1 else next(iter(plan.learnings)))
    if name not in plan.learnings:
        raise UsageError(f"The run has no model {name!r}, so name one with --model. {suggest(name, plan.learnings)}")
    return plan.learnings[name]

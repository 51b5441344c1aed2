"""Fans: can a person's taste be told from the other subreddits that they comment in?"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from tastemill.engine.step import Step, step
from tastemill.engine.storage import FOLDER, TABLE, Storage
from tastemill.errors import UsageError
from tastemill.lake.scans import ScanTask, plan_scans
from tastemill.lake.sources import Source
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.inference import Inference, TrainedOn
from tastemill.learn.metrics import accuracy, auc, log_loss
from tastemill.learn.predictions import Predictions, class_rows
from tastemill.learn.sampling import balanced_rows
from tastemill.learn.scores import Scoring
from tastemill.learn.sparse_blocks import SPARSE_EXAMPLES
from tastemill.learn.splits import StratifiedKFold
from tastemill.learn.study import Inputs, Study
from tastemill.studies.fans.activity_index import ACTIVITY, MAX_ROWS, Activity, index_activity
from tastemill.studies.fans.counting import STRETCH_ROWS, count_activity
from tastemill.studies.fans.features import fan_activity, fan_matrix, matrix_like
from tastemill.studies.fans.figures import figures
from tastemill.studies.fans.membership import FANS, Fans, find_fans, find_others, find_people, tracked_activity
from tastemill.studies.fans.models import models
from tastemill.studies.fans.options import WHOLE_DUMPS, FanOptions

FEW_MONTHS = 24
ROWS_PER_SHARD = 60_000_000
STRAY_SHARE = 0.01  # a month with less of the largest one's comments is a dump's spill over its edge


def experiment(inputs: Inputs, options: FanOptions) -> Experiment:
    held = _stretches(inputs.get("comments") or inputs["activity"])
    whole = _experiment(held, options)
    if not options.per_month:
        return whole
    if "activity" in inputs:
        raise UsageError("`per_month` needs the input 'comments': a table of activity has no dates.")
    sizes: Counter[str] = Counter()
    for stretch in held:
        sizes[stretch.month] += stretch.rows
    months = sorted(month for month, size in sizes.items() if size >= STRAY_SHARE * max(sizes.values()))
    return replace(whole, parts={m: _experiment([s for s in held if s.month == m], options) for m in months})


def active_fans(fold: Predictions, seed: int) -> dict[str, Ints]:
    """As many of each group, if each has any."""
    rows = np.flatnonzero(fold.tag("active"))
    y = fold.outcome.y[rows]
    if len(np.unique(y)) < fold.outcome.p.shape[1]:
        return {}
    return {"active": rows[balanced_rows(fold.table["id"].take(rows), y, seed, purpose="active")]}


SCORING = Scoring({"accuracy": accuracy, "auc": auc, "log_loss": log_loss}, active_fans)


def _experiment(held: list[ScanTask], options: FanOptions) -> Experiment:
    rules, activity = options.rules(), _activity(held)
    tracked = [
        step("tracked_activity", tracked_activity, counts, rules.tracked, stored_as=_kept(activity), version=2)
        for counts in activity
    ]
    fans = step("find_fans", find_fans, tracked, activity, rules, stored_as=FANS, version=2)
    features = rules.tracked, options.excluded(), options.subreddits
    matrix = step("fan_matrix", fan_matrix, _of(fans, activity), fans, *features, stored_as=SPARSE_EXAMPLES, version=2)
    experiment = Experiment(
        matrix, StratifiedKFold(options.folds, balanced=True), SCORING, options.seed, options.repeats
    )
    metadata = experiment.metadata
    others = step("find_others", find_others, activity, fans, rules.exclude_authors, stored_as=FANS)
    background = step("matrix_like", matrix_like, metadata, _of(others, activity), others, stored_as=SPARSE_EXAMPLES)
    return replace(experiment, model_inputs={"best": {"others": background}})


def new_examples(sources: list[Source], trained: TrainedOn[FanOptions]) -> list[Step[Examples]]:
    """Everyone, in shards that each fit in memory."""
    activity = _activity(_stretches(sources))
    shards = -(-sum(source.metadata.rows for source in sources) // ROWS_PER_SHARD) or 1
    bots = trained.options.rules().exclude_authors
    people = [
        step("find_people", find_people, activity, bots, shard, shards, stored_as=FANS) for shard in range(shards)
    ]
    return [
        step("matrix_like", matrix_like, trained.metadata, _of(some, activity), some, stored_as=SPARSE_EXAMPLES)
        for some in people
    ]


def _stretches(sources: list[Source]) -> list[ScanTask]:
    if any("subreddits" in source.metadata.options for source in sources):
        raise UsageError(WHOLE_DUMPS)
    return plan_scans(sources, STRETCH_ROWS)


def _activity(held: list[ScanTask]) -> list[Step[Activity]]:
    """One for each month, or several for a very large one."""
    shares: list[list[ScanTask]] = []
    for stretch in sorted(held, key=lambda stretch: stretch.month):
        last = shares[-1] if shares else []
        if last and last[0].month == stretch.month and sum(one.rows for one in last) + stretch.rows <= MAX_ROWS:
            last.append(stretch)
        else:
            shares.append([stretch])
    return [
        step(
            "index_activity",
            index_activity,
            [
                step("count_activity", count_activity, one, stored_as=FOLDER, label=one.month, memory=100 * one.rows)
                for one in share
            ],
            stored_as=ACTIVITY,
            label=share[0].month,
            memory=20 * sum(one.rows for one in share),
        )
        for share in shares
    ]


def _kept(activity: list[Step[Activity]]) -> Storage[pa.Table] | None:
    """A look into a month takes less time than a step's own overhead. Many months are worth spreading over workers."""
    return TABLE if len(activity) > FEW_MONTHS else None


def _of(people: Step[Fans], activity: list[Step[Activity]]) -> list[Step[object]]:
    return [step("fan_activity", fan_activity, counts, people, stored_as=_kept(activity)) for counts in activity]


STUDY = Study(
    question="Can a person's taste be told from the other subreddits that they comment in?",
    options=FanOptions,
    inputs={"comments": "comments", "activity": "activity"},
    main_inputs=["comments", "activity"],
    experiment=experiment,
    models=models,
    figures=figures,
    inference=Inference(["comments", "activity"], new_examples, partial(class_rows, "author"), columns=[]),
)

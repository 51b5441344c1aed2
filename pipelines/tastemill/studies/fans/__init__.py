"""Fans: can a person's taste be told from the other subreddits that they comment in?"""

from __future__ import annotations

from functools import partial

from tastemill.errors import UsageError
from tastemill.lake.overlap import stretches
from tastemill.lake.sources import Source
from tastemill.learn.evaluation import Experiment
from tastemill.learn.examples import Examples
from tastemill.learn.folds import Stratified
from tastemill.learn.metrics import accuracy, auc, log_loss
from tastemill.learn.predictions import class_rows
from tastemill.learn.sparse_blocks import SPARSE_EXAMPLES
from tastemill.learn.study import Inputs, Study
from tastemill.steps.step import Step, step
from tastemill.steps.storage import TABLE
from tastemill.studies.fans.activity import ACTIVITY, STRETCH_ROWS, Activity, count_activity
from tastemill.studies.fans.matrix import fan_activity, fan_matrix, matrix_like
from tastemill.studies.fans.membership import FANS, Fans, find_fans, find_people, tracked_activity
from tastemill.studies.fans.models import models
from tastemill.studies.fans.options import FanOptions

ROWS_PER_SHARD = 60_000_000
WHOLE_DUMPS = (
    "The fan study cannot use a table that is filtered by subreddit: it learns from everywhere else that fans "
    "comment.\nUse whole dumps, with `columns = []` to keep them small, and name the subreddits in `groups`."
)


def experiment(inputs: Inputs, options: FanOptions) -> Experiment:
    rules = options.rules()
    activity = _activity(inputs.get("comments") or inputs["activity"])
    tracked = [step(tracked_activity, counts, rules.tracked, stored_as=TABLE) for counts in activity]
    fans = step(find_fans, tracked, activity, rules, stored_as=FANS)
    matrix = step(
        fan_matrix,
        _of(fans, activity),
        fans,
        rules.tracked,
        options.excluded(),
        options.subreddits,
        stored_as=SPARSE_EXAMPLES,
    )
    return Experiment(matrix, Stratified(options.folds, balanced=True), options.seed)


def new_examples(sources: list[Source], inputs: Inputs, options: FanOptions) -> list[Step[Examples]]:
    """Everyone, in shards that each fit in memory."""
    activity, trained = _activity(sources), experiment(inputs, options).examples
    shards = -(-sum(source.contents.rows for source in sources) // ROWS_PER_SHARD) or 1
    bots = options.rules().exclude_authors
    people = [step(find_people, activity, bots, shard, shards, stored_as=FANS) for shard in range(shards)]
    return [step(matrix_like, trained, _of(some, activity), some, stored_as=SPARSE_EXAMPLES) for some in people]


def _activity(sources: list[Source]) -> list[Step[Activity]]:
    if any("subreddits" in source.contents.options for source in sources):
        raise UsageError(WHOLE_DUMPS)
    return [
        step(count_activity, stretch, stored_as=ACTIVITY, label=stretch.month, memory=100 * stretch.rows)
        for stretch in stretches(sources, STRETCH_ROWS)
    ]


def _of(people: Step[Fans], activity: list[Step[Activity]]) -> list[Step[object]]:
    return [step(fan_activity, counts, people, stored_as=TABLE) for counts in activity]


STUDY = Study(
    FanOptions,
    inputs={"comments": "comments", "activity": "activity"},
    main_inputs=["comments", "activity"],
    experiment=experiment,
    models=models,
    metrics=[accuracy, auc, log_loss],
    new_examples=new_examples,
    refuses={"subreddits": WHOLE_DUMPS},
    rows=partial(class_rows, "author"),
)

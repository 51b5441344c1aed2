"""Fans: can a person's taste be told from the other subreddits that they comment in?"""

from __future__ import annotations

from tastemill.lake.overlap import stretches
from tastemill.learn.examples import Examples
from tastemill.learn.folds import Folding
from tastemill.learn.metrics import accuracy, auc, log_loss
from tastemill.learn.sparse_blocks import SPARSE_EXAMPLES
from tastemill.learn.study import Inputs, Study
from tastemill.steps.step import Step, step
from tastemill.steps.storage import TABLE
from tastemill.studies.fans.activity import ACTIVITY, STRETCH_ROWS, count_activity
from tastemill.studies.fans.matrix import fan_activity, fan_matrix
from tastemill.studies.fans.membership import FANS, find_fans, tracked_activity
from tastemill.studies.fans.models import models
from tastemill.studies.fans.options import FanOptions


def examples(inputs: Inputs, options: FanOptions) -> Step[Examples]:
    rules = options.rules()
    activity = [
        step(count_activity, stretch, stored_as=ACTIVITY, label=stretch.month, memory=100 * stretch.rows)
        for stretch in stretches(inputs["comments"], STRETCH_ROWS)
    ]
    tracked = [step(tracked_activity, counts, rules.tracked, stored_as=TABLE) for counts in activity]
    fans = step(find_fans, tracked, activity, rules, stored_as=FANS)
    of_fans = [step(fan_activity, counts, fans, stored_as=TABLE) for counts in activity]
    return step(fan_matrix, of_fans, fans, options.never_features(), options.subreddits, stored_as=SPARSE_EXAMPLES)


def folding(options: FanOptions) -> Folding:
    return Folding(options.folds, options.seed, balanced=True)


STUDY = Study(FanOptions, {"comments": "comments"}, examples, folding, models, metrics=[accuracy, auc, log_loss])

"""A whole study: was a comment written at the weekend, going by its hour, length and score?"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.step import step
from tastemill.lake.scans import plan_scans
from tastemill.learn.examples import Block, DatasetMetadata, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.metrics import accuracy, auc
from tastemill.learn.model import Model
from tastemill.learn.predictions import class_rows
from tastemill.learn.scores import Scoring
from tastemill.learn.splits import StratifiedKFold
from tastemill.learn.study import Options, Study


def comment_features(held):
    rows = pa.concat_tables(table for stretch in held for table in stretch.read())
    X = np.column_stack([pc.hour(rows["created_utc"]), pc.utf8_length(rows["body"]), rows["score"]])
    y = (pc.day_of_week(rows["created_utc"]).to_numpy() >= 5).astype(int)
    about = DatasetMetadata(["weekday", "weekend"], ["hour", "length", "score"], counts=[], notes=[])
    return Examples([Block(rows["id"].combine_chunks(), X, y)], about)


def examples(sources):
    return step("comment_features", comment_features, plan_scans(sources, 1_000_000), stored_as=None)


def bayes(training):
    from sklearn.naive_bayes import GaussianNB

    return GaussianNB()


STUDY = Study(
    "Was a comment written at the weekend?",
    Options,
    inputs={"comments": "comments"},
    main_inputs=["comments"],
    experiment=lambda inputs, options: Experiment(
        examples(inputs["comments"]), StratifiedKFold(3, balanced=True), options.seed, options.repeats
    ),
    models=lambda options: [Model("best", bayes)],
    scoring=Scoring([accuracy, auc]),
    new_examples=lambda sources, inputs, options: [examples(sources)],
    rows=partial(class_rows, "id"),
)

"""Cities: which community is a post from?"""

from __future__ import annotations

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.step import Step, step
from tastemill.lake.saving import save
from tastemill.lake.scans import plan_scans
from tastemill.lake.sources import Source
from tastemill.lake.storage_path import StoragePath
from tastemill.learn.examples import Count, Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.inference import Inference, Submission, TrainedOn
from tastemill.learn.metrics import ForEachClass, accuracy, f1, precision, recall
from tastemill.learn.predictions import Predictions, class_rows
from tastemill.learn.scores import Scoring
from tastemill.learn.study import Inputs, Study
from tastemill.studies.cities.dataset import plan_corpus
from tastemill.studies.cities.features import new_posts
from tastemill.studies.cities.figures import figures
from tastemill.studies.cities.models import models, user_model
from tastemill.studies.cities.options import CityOptions

ROWS_PER_SHARE = 100_000
SCORING = Scoring(
    {"accuracy": accuracy, "precision": ForEachClass(precision), "recall": ForEachClass(recall), "f1": ForEachClass(f1)}
)


def experiment(inputs: Inputs, options: CityOptions) -> Experiment:
    corpus = plan_corpus(inputs, options)
    return Experiment(corpus.examples, corpus.folding, SCORING, options.seed, options.repeats)


def new_examples(sources: list[Source], trained: TrainedOn[CityOptions]) -> list[Step[Examples]]:
    shares: list[Step[Examples]] = []
    first_row = 0
    for stretch in (stretch for source in sources for stretch in plan_scans([source], ROWS_PER_SHARE)):
        shares.append(
            step(
                "new_posts",
                new_posts,
                stretch,
                first_row,
                trained.metadata.classes,
                trained.options.text,
                stored_as=None,
            )
        )
        first_row += stretch.rows
    return shares


def rows(predictions: Predictions, classes: list[str]) -> pa.Table:
    table = class_rows("id", predictions, classes)
    answers = {name: pc.if_else(predictions.answered, table[name], None) for name in table.column_names[2:]}
    return pa.table({"id": table["id"], "truth": table["truth"], **answers})


def write_submission(tables: Iterable[pa.Table], _: list[Count], target: StoragePath) -> int:
    """Write the two columns that the Kaggle competitions expect."""
    return save((pa.table({"id": table["id"], "subreddit": table["prediction"]}) for table in tables), target)


STUDY = Study(
    question="Which community is a post from?",
    options=CityOptions,
    inputs={"posts": "posts", "comments": "comments"},
    main_inputs=["posts", "comments"],
    experiment=experiment,
    models=models,
    inference=Inference(["posts"], new_examples, rows, submission=Submission(write_submission)),
    figures=figures,
    user_model=user_model,
)

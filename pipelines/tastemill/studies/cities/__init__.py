"""Cities: which community is a post from?"""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from tastemill.engine.step import Step, step
from tastemill.lake.scans import plan_scans
from tastemill.lake.sources import Source
from tastemill.learn.examples import Examples
from tastemill.learn.experiment import Experiment
from tastemill.learn.metrics import ForEachClass, accuracy, f1, precision, recall
from tastemill.learn.predictions import Predictions, class_rows
from tastemill.learn.scores import Scoring
from tastemill.learn.study import Inputs, Study
from tastemill.studies.cities.dataset import plan_corpus
from tastemill.studies.cities.features import new_posts
from tastemill.studies.cities.figures import figures
from tastemill.studies.cities.models import models, own_model
from tastemill.studies.cities.options import CityOptions

ROWS_PER_SHARE = 100_000


def experiment(inputs: Inputs, options: CityOptions) -> Experiment:
    corpus = plan_corpus(inputs, options)
    return Experiment(corpus.examples, corpus.folding, options.seed, options.repeats)


def new_examples(sources: list[Source], inputs: Inputs, options: CityOptions) -> list[Step[Examples]]:
    shares: list[Step[Examples]] = []
    trained, first_row = plan_corpus(inputs, options).examples, 0
    for stretch in (stretch for source in sources for stretch in plan_scans([source], ROWS_PER_SHARE)):
        shares.append(step("new_posts", new_posts, stretch, first_row, trained, options.text, stored_as=None))
        first_row += stretch.rows
    return shares


def rows(predictions: Predictions, classes: list[str]) -> pa.Table:
    table = class_rows("id", predictions, classes)
    answers = {name: pc.if_else(predictions.answered, table[name], None) for name in table.column_names[2:]}
    return pa.table({"id": table["id"], "truth": table["truth"], **answers})


STUDY = Study(
    "Which community is a post from?",
    CityOptions,
    inputs={"posts": "posts", "comments": "comments"},
    main_inputs=["posts", "comments"],
    experiment=experiment,
    models=models,
    scoring=Scoring([accuracy, *map(ForEachClass, (precision, recall, f1))]),
    new_examples=new_examples,
    rows=rows,
    figures=figures,
    own_model=own_model,
    submission={"id": "id", "prediction": "subreddit"},
    predicts_on="posts",
)

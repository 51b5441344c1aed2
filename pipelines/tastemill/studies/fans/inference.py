"""Applying the fan study's models to the authors of new comments, or of a new table of activity.

*Activity* is the number of comments by each author in each subreddit. A *source* is one ingested file.
"""

from __future__ import annotations

import math
from functools import partial

from tastemill.engine.step import Step, step
from tastemill.lake.sources import Source
from tastemill.learn.examples import Examples
from tastemill.learn.inference import Inference, TrainedOn
from tastemill.learn.predictions import class_rows
from tastemill.studies.fans.dataset import plan_indexes, plan_unfiltered_scans, plan_unlabelled_examples
from tastemill.studies.fans.membership import PEOPLE, find_people
from tastemill.studies.fans.options import FanOptions

ROWS_PER_SHARD = 60_000_000  # the authors are divided into shards, which average at most this many rows of the input


def plan_new_examples(sources: list[Source], trained_on: TrainedOn[FanOptions]) -> list[Step[Examples]]:
    """Plan an example for each author who comments in a feature subreddit, in shards that each fit in memory."""
    indexes = plan_indexes(plan_unfiltered_scans(sources))
    exclude_authors = trained_on.options.rules().exclude_authors
    total_rows = sum(source.metadata.rows for source in sources)
    n_shards = max(math.ceil(total_rows / ROWS_PER_SHARD), 1)

    shards = []
    for shard in range(n_shards):
        people = step("find_people", find_people, indexes, exclude_authors, shard, n_shards, stored_as=PEOPLE)
        shards.append(plan_unlabelled_examples(people, indexes, trained_on.metadata))
    return shards


INFERENCE = Inference(
    kinds=["comments", "activity"],
    examples=plan_new_examples,
    rows=partial(class_rows, "author"),
    columns=[],  # authors and subreddits are always ingested, and nothing else is needed
)

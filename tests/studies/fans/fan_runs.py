"""Writing inputs for runs of the fan study, and reading their results.

A fan is an author who comments in exactly one group of subreddits, and the study predicts that group from the other
subreddits that they comment in. It trains and scores on a sample with equally many fans of each group.
"""

import numpy as np

from tastemill.learn.examples import concat_blocks
from tests.dumps import comment, write

ALL_MODELS = ["logistic", "agglomeration", "clustered", "rbm", "discriminative_rbm", "incremental", "best"]


def write_dump(path, pairs):
    """Write a dump with one comment for each pair of author and subreddit, and return its path."""
    records = [comment(number, author=author, subreddit=subreddit) for number, (author, subreddit) in enumerate(pairs)]
    return write(path, records)


def data_counts(run):
    """Return what a run counted in its data, by metric and subset."""
    rows = run.metrics.query("model == 'data'")
    return rows.set_index(["metric", "subset"])["value"].to_dict()


def mean_accuracies(run):
    """Return each model's accuracy on all held-out fans, averaged over the folds."""
    rows = run.metrics.query("metric == 'accuracy' and subset == 'all'")
    return rows.groupby("model")["value"].mean()


def fans_and_folds(run):
    """Return all of a run's fans, with `ids`, `X` and `y`, and the fold of each: -1 outside the balanced sample."""
    blocks = list(run.examples())
    return concat_blocks(blocks), np.concatenate([block.folds for block in blocks])

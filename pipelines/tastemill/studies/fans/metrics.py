"""How the fan study's models are scored: on all held-out fans, and on the *active* ones, who use many subreddits."""

from __future__ import annotations

import numpy as np

from tastemill.learn.arrays import Ints
from tastemill.learn.metrics import accuracy, auc, log_loss
from tastemill.learn.predictions import Predictions
from tastemill.learn.sampling import balanced_rows
from tastemill.learn.scores import Scoring
from tastemill.studies.fans.features import ACTIVE_TAG


def active_subset(predictions: Predictions, seed: int) -> dict[str, Ints]:
    """Return the rows of the subset `active`: equally many active fans of each group, so that chance is unchanged.

    A fold in which some group has no active fan has no such subset.
    """
    active_rows = np.flatnonzero(predictions.tag(ACTIVE_TAG))
    y = predictions.outcome.y[active_rows]
    n_classes = predictions.outcome.p.shape[1]
    if len(np.unique(y)) < n_classes:
        return {}
    authors = predictions.table["id"].take(active_rows)
    sample = balanced_rows(authors, y, seed, purpose="active")
    return {"active": active_rows[sample]}


SCORING = Scoring({"accuracy": accuracy, "auc": auc, "log_loss": log_loss}, active_subset)

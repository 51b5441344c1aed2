"""The metrics of the Spotify Sequential Skip Prediction Challenge. Each gives a value for every session.

An outcome's labels and predictions are (sessions, 10), with a column for each play of the second half. Past a session's
end the label is NO_LABEL, which no prediction equals.
"""

from __future__ import annotations

import numpy as np

from tastemill.learn.arrays import Floats
from tastemill.learn.examples import NO_LABEL
from tastemill.learn.metrics import Outcome, log_loss
from tastemill.learn.scores import Scoring
from tastemill.studies.skips.sessions import STEP_NUMBERS


def mean_average_accuracy(outcome: Outcome) -> Floats:
    """Score each session by its average accuracy, in which early plays weigh more than late ones.

    A correctly predicted play scores the accuracy up to and including that play, and a wrong one scores 0.
    """
    correct = outcome.prediction == outcome.y
    accuracy_so_far = correct.cumsum(axis=1) / STEP_NUMBERS
    n_plays = (outcome.y != NO_LABEL).sum(axis=1)
    return np.asarray((correct * accuracy_so_far).sum(axis=1) / n_plays)


def first_prediction_accuracy(outcome: Outcome) -> Floats:
    """Score each session by whether the first play of its second half is predicted correctly."""
    return np.asarray(outcome.prediction[:, 0] == outcome.y[:, 0], np.float64)


SCORING = Scoring(
    {
        "mean_average_accuracy": mean_average_accuracy,
        "first_prediction_accuracy": first_prediction_accuracy,
        "log_loss": log_loss,
    }
)

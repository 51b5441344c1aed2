"""A whole study: was a comment written at the weekend, going by its hour, length and score?"""

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.naive_bayes import GaussianNB

from tastemill.sdk import Dataset, table_study

SATURDAY = 5


def dataset(comments):
    """Turn rows of the table `comments` into features, labels and groups."""
    written = comments["created_utc"].dt
    X = pd.DataFrame({"hour": written.hour, "length": comments["body"].str.len(), "score": comments["score"]})
    y = (written.day_of_week >= SATURDAY).map({False: "weekday", True: "weekend"})
    # One author's comments stay within one fold, so that a model gains nothing by recognising people.
    return Dataset(X, y, groups=comments["author"])


STUDY = table_study(
    "Was a comment written at the weekend?",
    kind="comments",
    dataset=dataset,
    classes=["weekday", "weekend"],
    models={"naive_bayes": GaussianNB(), "best": HistGradientBoostingClassifier()},
)

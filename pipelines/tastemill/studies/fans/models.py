"""The models of the fan study. X holds comment counts; the published models see only whether there are any."""

from __future__ import annotations

from typing import Any

import numpy as np

from tastemill.learn.examples import join
from tastemill.learn.folds import inner_splits
from tastemill.learn.model import IMPORTING, Estimator, Model, Streamed, Training
from tastemill.studies.fans.options import FanOptions

MOST_ITERATIONS = 1000
INNER_FOLDS = 3


def models(options: FanOptions) -> list[Model]:
    streamed = options.incremental
    return [
        Model("logistic", logistic, {"C": options.logistic.C}),
        Model("agglomeration", agglomeration, {"n": options.agglomeration.n}),
        Model("incremental", incremental, {"C": streamed.C, "epochs": streamed.epochs}, Streamed(streamed.epochs)),
        Model("best", best, train=_tuned),
    ]


def logistic(_: Training, C: float) -> Estimator:
    from sklearn.linear_model import LogisticRegression

    return _on_booleans(LogisticRegression(C=C, max_iter=MOST_ITERATIONS))


def agglomeration(_: Training, n: int) -> Estimator:
    from sklearn.linear_model import LogisticRegression

    from tastemill.studies.fans.agglomeration import PhiAgglomeration

    return _on_booleans(PhiAgglomeration(n), LogisticRegression(max_iter=MOST_ITERATIONS))


def incremental(training: Training, C: float, epochs: int) -> Estimator:
    """The objective of `logistic`, by averaged SGD."""
    from sklearn.linear_model import SGDClassifier

    return _on_booleans(
        SGDClassifier(
            "log_loss",
            alpha=1 / (C * training.size),
            learning_rate="constant",
            eta0=0.05,
            average=epochs * training.size // 2 + 2,  # over the second half of the steps
            random_state=training.seed,
        )
    )


def best(_: Training) -> Estimator:
    """Logistic regression on tf-idf of the counts."""
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    return make_pipeline(TfidfTransformer(sublinear_tf=True), LogisticRegression(max_iter=MOST_ITERATIONS))


def _tuned(pipeline: Estimator, training: Training) -> Estimator:
    """Choose the penalty, and whether booleans serve better than tf-idf, on folds of the training fold."""
    with IMPORTING:
        from sklearn.model_selection import GridSearchCV
        from sklearn.preprocessing import Binarizer

    fans = join(training.blocks)
    if np.bincount(fans.y).min() < INNER_FOLDS:
        return pipeline.fit(fans.X, fans.y)
    splits = inner_splits(fans.y, INNER_FOLDS, training.seed)
    grid = [
        {"logisticregression__C": [0.3, 1, 3, 10]},
        {"tfidftransformer": [Binarizer()], "logisticregression__C": [0.03, 0.2, 1]},
    ]
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=splits)
    return search.fit(fans.X, fans.y).best_estimator_


def _on_booleans(*steps: Any) -> Estimator:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Binarizer

    return make_pipeline(Binarizer(), *steps)

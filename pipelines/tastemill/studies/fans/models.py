"""The models of the fan study. X holds comment counts; the published models see only whether there are any."""

from __future__ import annotations

from typing import Any

from tastemill.learn.examples import Examples, concat_blocks
from tastemill.learn.fitting import Estimator, averaged_sgd, fit_streamed
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import Model
from tastemill.learn.splits import inner_splits
from tastemill.studies.fans.instability import LinearModel
from tastemill.studies.fans.options import FanOptions
from tastemill.studies.fans.sweep import SweptModel

MAX_ITERATIONS = 1000


def models(options: FanOptions) -> list[Model]:
    streamed, machine, clusters = options.incremental, options.discriminative_rbm, options.clustered
    groups, hidden = options.agglomeration.values(options.subreddits), options.rbm.values()
    return [
        logistic_model(options),
        _swept(
            SweptModel(
                "agglomeration",
                agglomeration,
                param="n",
                values=groups,
                axis="groups of subreddits",
                shared_steps=2,
                linear=True,
            )
        ),
        LinearModel("clustered", clustered, {"clusters": clusters.clusters, "n": clusters.n}),
        _swept(
            SweptModel(
                "rbm",
                rbm,
                {"epochs": options.rbm.epochs},
                param="hidden",
                values=hidden,
                axis="hidden units",
                shared_steps=1,
                unsupervised=True,
            )
        ),
        Model("discriminative_rbm", discriminative_rbm, {"hidden": machine.hidden, "epochs": machine.epochs}),
        LinearModel(
            "incremental",
            incremental,
            {"C": streamed.C, "epochs": streamed.epochs},
            fit=fit_streamed,
            fit_params={"epochs": streamed.epochs},
        ),
        Model("best", best, fit=_with_others),
    ]


def logistic_model(options: FanOptions) -> Model:
    return LinearModel("logistic", logistic, {"C": options.logistic.C})


def _swept(model: SweptModel) -> Model:
    """A single value is no sweep."""
    if len(model.values) > 1:
        return model
    model_type = LinearModel if model.linear else Model
    return model_type(model.name, model.make, model.at(model.values[0]).params)


def logistic(_: TrainingData, C: float) -> Estimator:
    return _on_booleans(_regression(C))


def narrowed(_: TrainingData, C: float, kept: int) -> Estimator:
    """`logistic` on the most used subreddits, which are the first columns."""
    from sklearn.compose import make_column_transformer

    return _on_booleans(make_column_transformer(("passthrough", slice(kept)), sparse_threshold=1), _regression(C))


def agglomeration(_: TrainingData, n: int) -> Estimator:
    from tastemill.studies.fans.agglomeration import GroupSums, PhiRanking

    return _on_booleans(PhiRanking(), GroupSums(n), _regression())


def clustered(training: TrainingData, clusters: int, n: int) -> Estimator:
    from tastemill.studies.fans.agglomeration import CoPostingAgglomeration

    return _on_booleans(CoPostingAgglomeration(clusters, n, training.seed), _regression())


def rbm(training: TrainingData, hidden: int, epochs: int) -> Estimator:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    from tastemill.studies.fans.boltzmann import SparseRBM

    # Newton's method needs a few passes over these correlated features, where L-BFGS needs hundreds.
    regression = LogisticRegression(solver="newton-cholesky")
    return _on_booleans(SparseRBM(hidden, epochs, random_state=training.seed), StandardScaler(), regression)


def discriminative_rbm(training: TrainingData, hidden: int, epochs: int) -> Estimator:
    from tastemill.studies.fans.boltzmann import DiscriminativeRBM

    return _on_booleans(DiscriminativeRBM(hidden, epochs, random_state=training.seed))


def incremental(training: TrainingData, C: float, epochs: int) -> Estimator:
    """The objective of `logistic`, by averaged SGD."""
    return _on_booleans(averaged_sgd(training, epochs, alpha=1 / (C * training.size), rate=0.05))


def best(training: TrainingData) -> Estimator:
    from tastemill.studies.fans.blend import TasteBlend

    return TasteBlend(training.seed)


def _with_others(blend: Estimator, training: TrainingData, others: Examples) -> Estimator:
    fans = concat_blocks(training.unbalanced_blocks)
    return blend.fit(
        fans.X, fans.y, inner_splits(fans, training.seed), concat_blocks(others.blocks).X if others.blocks else None
    )


def _regression(C: float = 1) -> Estimator:
    from tastemill.learn.logistic import logistic_regression

    return logistic_regression(C=C, max_iter=MAX_ITERATIONS)


def _on_booleans(*steps: Any) -> Estimator:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Binarizer

    return make_pipeline(Binarizer(), *steps)

"""The models of the fan study. X holds comment counts; the published models see only whether there are any."""

from __future__ import annotations

from typing import Any

from tastemill.learn.examples import concat_blocks
from tastemill.learn.model import Estimator, Model, Streamed, Sweep, TrainingData, averaged_sgd
from tastemill.learn.splits import inner_splits
from tastemill.studies.fans.options import FanOptions

MAX_ITERATIONS = 1000


def models(options: FanOptions) -> list[Model]:
    streamed, machine, clusters = options.incremental, options.discriminative_rbm, options.clustered
    groups, hidden = options.agglomeration.values(options.subreddits), options.rbm.values()
    return [
        logistic_model(options),
        _swept("agglomeration", agglomeration, Sweep("n", groups, "groups of subreddits", shared=2), {}, linear=True),
        Model("clustered", clustered, {"clusters": clusters.clusters, "n": clusters.n}, linear=True),
        _swept("rbm", rbm, Sweep("hidden", hidden, "hidden units", 1, label_free=True), {"epochs": options.rbm.epochs}),
        Model("discriminative_rbm", discriminative_rbm, {"hidden": machine.hidden, "epochs": machine.epochs}),
        Model(
            "incremental",
            incremental,
            {"C": streamed.C, "epochs": streamed.epochs},
            Streamed(streamed.epochs),
            linear=True,
            version=2,
        ),
        Model("best", best, train=_with_others, draws_on_all=True, version=2),
    ]


def logistic_model(options: FanOptions) -> Model:
    return Model("logistic", logistic, {"C": options.logistic.C}, linear=True, version=2)


def _swept(name: str, make: Any, sweep: Sweep, params: dict[str, Any], linear: bool = False) -> Model:
    """A single value is no sweep."""
    if len(sweep.values) == 1:
        return Model(name, make, {**params, sweep.param: sweep.values[0]}, linear=linear, version=2)
    return Model(name, make, params, sweep=sweep, linear=linear, version=2)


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


def _with_others(blend: Estimator, training: TrainingData) -> Estimator:
    fans, others = concat_blocks(training.blocks), training.background.blocks
    return blend.fit(fans.X, fans.y, inner_splits(fans, training.seed), concat_blocks(others).X if others else None)


def _regression(C: float = 1) -> Estimator:
    from tastemill.learn.logistic import logistic_regression

    return logistic_regression(C=C, max_iter=MAX_ITERATIONS)


def _on_booleans(*steps: Any) -> Estimator:
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Binarizer

    return make_pipeline(Binarizer(), *steps)

"""The models of the fan study.

A *fan* is an author who comments in just one of the job's groups of subreddits, and the models predict that group.

X holds each fan's comment counts by subreddit, with the most popular subreddit first. Only `best` uses the counts:
the other models see whether a fan comments in a subreddit at all. scikit-learn is imported inside the functions,
so that planning a job does not load it.
"""

from __future__ import annotations

from tastemill.learn.examples import Examples, concat_blocks
from tastemill.learn.fitting import Estimator, averaged_sgd, fit_streamed
from tastemill.learn.fold import TrainingData
from tastemill.learn.model import BEST, Model
from tastemill.learn.splits import inner_splits
from tastemill.studies.fans.instability import LinearModel
from tastemill.studies.fans.options import FanOptions
from tastemill.studies.fans.sweep import SweptModel

MAX_ITERATIONS = 1000
SGD_LEARNING_RATE = 0.05


def list_models(options: FanOptions) -> list[Model]:
    """Return all the study's models, in the order in which they are reported."""
    agglomeration = SweptModel(
        "agglomeration",
        _make_agglomeration,
        param="n",
        values=options.agglomeration.sweep_values(options.subreddits),
        axis="groups of subreddits",
        shared_steps=2,  # the binarizer and the ranking
        linear=True,
    )
    clustered = LinearModel(
        "clustered", _make_clustered, {"clusters": options.clustered.clusters, "n": options.clustered.n}
    )
    rbm = SweptModel(
        "rbm",
        _make_rbm,
        {"epochs": options.rbm.epochs},
        param="hidden",
        values=options.rbm.sweep_values(),
        axis="hidden units",
        shared_steps=1,  # the binarizer
        unsupervised=True,
    )
    discriminative_rbm = Model(
        "discriminative_rbm",
        _make_discriminative_rbm,
        {"hidden": options.discriminative_rbm.hidden, "epochs": options.discriminative_rbm.epochs},
    )
    incremental = LinearModel(
        "incremental",
        _make_incremental,
        {"C": options.incremental.C, "epochs": options.incremental.epochs},
        fit=fit_streamed,
        fit_params={"epochs": options.incremental.epochs},
    )
    return [
        logistic_model(options),
        _plain_if_single_value(agglomeration),
        clustered,
        _plain_if_single_value(rbm),
        discriminative_rbm,
        incremental,
        Model(BEST, _make_best, fit=_fit_best),
    ]


def logistic_model(options: FanOptions) -> Model:
    """Return the model `logistic`."""
    return LinearModel("logistic", _make_logistic, {"C": options.logistic.C})


def truncated_logistic_model(options: FanOptions, kept: int) -> Model:
    """Return `logistic` restricted to the `kept` most popular subreddits. Only a figure uses it."""
    return Model("logistic", _make_truncated_logistic, {"C": options.logistic.C, "kept": kept})


def _plain_if_single_value(model: SweptModel) -> Model:
    """Turn a sweep over one value into an ordinary model, which needs no inner splits and has no curve."""
    if len(model.values) > 1:
        return model
    model_type = LinearModel if model.linear else Model
    return model_type(model.name, model.make, model.at(model.values[0]).params)


def _make_logistic(_: TrainingData, C: float) -> Estimator:
    return _binarized_pipeline(_logistic_regression(C))


def _make_truncated_logistic(_: TrainingData, C: float, kept: int) -> Estimator:
    from sklearn.compose import make_column_transformer

    first_columns = make_column_transformer(("passthrough", slice(kept)), sparse_threshold=1)
    return _binarized_pipeline(first_columns, _logistic_regression(C))


def _make_agglomeration(_: TrainingData, n: int) -> Estimator:
    from tastemill.studies.fans.agglomeration import GroupSums, PhiRanking

    return _binarized_pipeline(PhiRanking(), GroupSums(n), _logistic_regression())


def _make_clustered(training: TrainingData, clusters: int, n: int) -> Estimator:
    from tastemill.studies.fans.agglomeration import CoPostingAgglomeration

    agglomeration = CoPostingAgglomeration(clusters, n, random_state=training.seed)
    return _binarized_pipeline(agglomeration, _logistic_regression())


def _make_rbm(training: TrainingData, hidden: int, epochs: int) -> Estimator:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    from tastemill.studies.fans.boltzmann import SparseRBM

    # Newton's method needs a few passes over these correlated features, where L-BFGS needs hundreds.
    regression = LogisticRegression(solver="newton-cholesky")
    return _binarized_pipeline(SparseRBM(hidden, epochs, random_state=training.seed), StandardScaler(), regression)


def _make_discriminative_rbm(training: TrainingData, hidden: int, epochs: int) -> Estimator:
    from tastemill.studies.fans.boltzmann import DiscriminativeRBM

    return _binarized_pipeline(DiscriminativeRBM(hidden, epochs, random_state=training.seed))


def _make_incremental(training: TrainingData, C: float, epochs: int) -> Estimator:
    alpha = 1 / (C * training.size)  # gives SGD the same objective as `logistic`
    return _binarized_pipeline(averaged_sgd(training, epochs, alpha=alpha, rate=SGD_LEARNING_RATE))


def _make_best(training: TrainingData) -> Estimator:
    from tastemill.studies.fans.blend import TasteBlend

    return TasteBlend(random_state=training.seed)


def _fit_best(estimator: Estimator, training: TrainingData, non_fans: Examples) -> Estimator:
    """Fit on all fans that are not held out, including those that balancing the groups left out."""
    fans = concat_blocks(training.unbalanced_blocks)
    unlabelled = concat_blocks(non_fans.blocks).X if non_fans.blocks else None
    return estimator.fit(fans.X, fans.y, splits=inner_splits(fans, training.seed), unlabelled=unlabelled)


def _logistic_regression(C: float = 1) -> Estimator:
    from tastemill.learn.logistic import logistic_regression

    return logistic_regression(C=C, max_iter=MAX_ITERATIONS)


def _binarized_pipeline(*steps: Estimator) -> Estimator:
    """Make a pipeline that turns the counts into 0 and 1 before the given steps."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Binarizer

    return make_pipeline(Binarizer(), *steps)

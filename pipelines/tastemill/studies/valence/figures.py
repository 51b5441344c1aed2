"""The figures of the valence study: ROC curves, the effect of each audio feature, and the words of each class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tastemill.features.discriminative import discriminative_words
from tastemill.features.songs import CATEGORICAL_FEATURES
from tastemill.figures import Figure, Lines, to_columns
from tastemill.learn.arrays import Floats
from tastemill.learn.examples import Block, Examples, concat_blocks
from tastemill.learn.fitting import Estimator
from tastemill.learn.model import MAJORITY, headline_model
from tastemill.learn.predictions import Predictions, raw_output
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.learn.threads import IMPORT_LOCK
from tastemill.studies.valence.dataset import CLASSES, HAS_LYRICS, POSITIVE
from tastemill.studies.valence.features import WORDS
from tastemill.studies.valence.options import ValenceOptions

ROC_GRID = np.linspace(0, 1, 41) ** 1.5  # false positive rates, closer together where the curves are steep
MAX_EFFECT_SONGS = 400  # that a feature's effect is averaged over
EFFECT_QUANTILES = np.linspace(0.02, 0.98, 9)  # of a feature, at which its effect is measured
MS_PER_MINUTE = 60_000


def plan_figures(results: Results[ValenceOptions]) -> list[FigureStep]:
    """Plan the figures of a run."""
    examples = results.experiment.examples
    models = {name: steps for name, steps in results.models.items() if name != MAJORITY.name}
    predictions = [(name, steps.predictions) for name, steps in models.items()]
    figures = [figure_step("roc_curves", roc_curves, predictions)]

    audio_models = [name for name in models if not name.startswith("lyrics_")]
    if audio_models:
        name = headline_model(audio_models)  # `best` if it was run, and else the last one
        (refit,) = models[name].refits
        figures.append(figure_step("feature_effects", feature_effects, name, refit, examples))

    figures.append(figure_step("words_of_each_class", words_of_each_class, examples))
    return figures


def roc_curves(predictions_by_model: Sequence[tuple[str, Sequence[Predictions]]]) -> list[Figure]:
    """Draw each model's ROC curve, from its name and its predictions for each fold."""
    rows = []
    for model_name, folds in predictions_by_model:
        for subset, true_positive_rates in _roc_by_subset(list(folds)):
            rows += [(subset, model_name, *point) for point in zip(ROC_GRID, true_positive_rates, strict=True)]
    x_axis = "share of negative songs called positive"
    y_axis = "share of positive songs found"
    figure = Figure(
        name="roc",
        title="ROC curves",
        caption="Each curve pools the held-out songs of all folds.",
        table=to_columns(["songs", "model", x_axis, y_axis], rows),
        chart=Lines(x_axis, y_axis, by="model", panel="songs", diagonal=True),
    )
    return [figure]


def feature_effects(model_name: str, estimator: Estimator, examples: Examples) -> list[Figure]:
    """Draw a model's partial dependence on each numeric feature."""
    songs = concat_blocks(examples.blocks)
    stride = len(songs) // MAX_EFFECT_SONGS + 1
    sample = songs.take(np.arange(0, len(songs), stride))
    numeric_features = [name for name in examples.metadata.feature_names if name not in CATEGORICAL_FEATURES]

    rows = []
    for feature in numeric_features:
        values = np.unique(np.quantile(songs.X[feature], EFFECT_QUANTILES))
        probabilities = _partial_dependence(estimator, sample, feature, values)
        panel = feature
        if feature == "duration_ms":
            panel = "duration in minutes"
            values = values / MS_PER_MINUTE
        rows += [(panel, *point) for point in zip(values, probabilities, strict=True)]
    figure = Figure(
        name="feature_effects",
        title=f"The effect of each feature on the model {model_name}",
        caption="Partial dependence: the mean probability that a song is positive when one feature is set to a value "
        "and the others stay as they are. It describes the model, and does not show what causes valence.",
        table=to_columns(["feature", "value", "probability"], rows),
        chart=Lines("value", "probability", panel="feature", same_y=True),
    )
    return [figure]


def words_of_each_class(examples: Examples) -> list[Figure]:
    """Rank the stems that best tell positive from negative songs. Without lyrics there is no figure."""
    songs = concat_blocks(examples.blocks)
    with_lyrics = songs.take(np.flatnonzero(songs.tag(HAS_LYRICS)))
    if not len(with_lyrics):
        return []
    return [discriminative_words(with_lyrics.X[WORDS], with_lyrics.y, CLASSES, "song")]


def _roc_by_subset(folds: list[Predictions]) -> Iterator[tuple[str, Floats]]:
    """Yield the true positive rates at `ROC_GRID`, for each subset with both classes and no missing prediction."""
    with IMPORT_LOCK:
        from sklearn.metrics import roc_curve

    y = np.concatenate([fold.outcome.y for fold in folds])
    p_positive = np.concatenate([fold.outcome.p[:, POSITIVE] for fold in folds])
    subsets = {
        "all songs": np.ones(len(y), bool),
        "songs with lyrics": np.concatenate([fold.tag(HAS_LYRICS) for fold in folds]),
    }
    for subset, in_subset in subsets.items():
        if len(np.unique(y[in_subset])) < 2 or np.isnan(p_positive[in_subset]).any():
            continue
        false_positive_rates, true_positive_rates, _ = roc_curve(y[in_subset], p_positive[in_subset])
        yield subset, np.interp(ROC_GRID, false_positive_rates, true_positive_rates)


def _partial_dependence(estimator: Estimator, songs: Block, feature: str, values: Floats) -> Floats:
    """Return for each value the songs' mean probability of being positive, with their feature set to that value."""
    copies = songs.take(np.tile(np.arange(len(songs)), len(values)))
    copies.X[feature] = np.repeat(values, len(songs))
    probabilities = np.array(raw_output(estimator, copies)["output"].to_pylist())
    by_value = probabilities[:, POSITIVE].reshape(len(values), len(songs))
    return np.asarray(by_value.mean(axis=1))

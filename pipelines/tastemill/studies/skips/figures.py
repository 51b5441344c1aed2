"""The figures of the skip study."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tastemill.figures import Figure, Lines, Ranking, to_columns
from tastemill.learn.cv_dataset import WHOLE, CVDataset, Shard
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import Preprocessor
from tastemill.learn.predictions import Predictions
from tastemill.learn.scores import Evaluation, Scoring
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.learn.threads import IMPORT_LOCK
from tastemill.studies.skips.decoding import STEPS, mean_average_accuracy
from tastemill.studies.skips.features import strong_features
from tastemill.studies.skips.models import SkipOptions
from tastemill.studies.skips.sharding import ShardedModel

CURVE_SHARES = (64, 16, 4)  # the learning curve trains on one in so many sessions
MIN_SESSIONS = 40
CALIBRATION_BINS = 10
SHOWN_FEATURES = 20


def figures(results: Results[SkipOptions]) -> list[FigureStep]:
    learnings, experiment, leading = results.models, results.experiment, results.headline
    names = list(learnings)
    found = [figure_step("by_position", by_position, names, *(learning.predictions for learning in learnings.values()))]
    if "best" in learnings:
        found.append(
            figure_step(
                "feature_importance",
                feature_importance,
                leading.refits[:1],
                experiment.dataset,
                experiment.final_preprocessor,
            )
        )
    if leading.model.name not in ("always_skip", "repeat_last"):
        most, used_shards = experiment.size, [WHOLE]
        if isinstance(leading.model, ShardedModel):
            most, used_shards = min(most, leading.model.max_shard_size), leading.model.shards(experiment.size)
        shares = [-(-experiment.size * share // most) for share in CURVE_SHARES if most // share >= MIN_SESSIONS]
        headline_only = replace(experiment, scoring=Scoring({"mean_average_accuracy": mean_average_accuracy}))
        points = [headline_only.cross_validate(leading.model, [Shard(0, share)]).evaluation for share in shares]
        found.append(
            figure_step(
                "learning_curve",
                learning_curve,
                leading.model.name,
                experiment.dataset,
                shares,
                points,
                used_shards,
                leading.evaluation,
            )
        )
    return found


def by_position(names: list[str], *by_model: Sequence[Predictions]) -> list[Figure]:
    accuracy, calibration = [], []
    for name, folds in zip(names, by_model, strict=True):
        y, prediction, p = (np.concatenate(parts) for parts in zip(*(fold.outcome for fold in folds), strict=True))
        asked = y >= 0
        correct, plays = ((y == prediction) & asked).sum(axis=0), asked.sum(axis=0)
        accuracy += [(name, *row) for row in zip(STEPS, correct / plays.clip(1), plays, strict=True) if row[2]]
        p_skip = p[asked][:, 1]
        bins = np.minimum(p_skip * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        totals = zip(np.bincount(bins, p_skip), np.bincount(bins, y[asked]), np.bincount(bins), strict=True)
        calibration += [(name, said / size, skipped / size, size) for said, skipped, size in totals if size >= 20]
    return [
        Figure(
            "accuracy_by_position",
            "Accuracy by position",
            "Held-out plays, counted from the start of the second half. Only long sessions reach the last positions.",
            to_columns(["model", "position in the second half", "accuracy", "plays"], accuracy),
            Lines("position in the second half", "accuracy", "model"),
        ),
        Figure(
            "calibration",
            "Calibration",
            "Held-out plays in ten bins of the model's own probability, before the temperature that predict applies. "
            "On the diagonal, a probability means what it says.",
            to_columns(["model", "predicted probability of a skip", "share skipped", "plays"], calibration),
            Lines("predicted probability of a skip", "share skipped", "model", diagonal=True),
        ),
    ]


def feature_importance(estimators: Sequence[Estimator], folded: CVDataset, encoder: Preprocessor) -> list[Figure]:
    with IMPORT_LOCK:
        from tastemill.learn.openmp import lightgbm

    names, _ = strong_features(encoder.transform(folded.held_out(0)[0].take(np.arange(1))).X)
    gains = lightgbm.Booster(model_str=estimators[0].model_).feature_importance("gain")
    rows = [(names[n], gains[n] / gains.sum()) for n in np.argsort(-gains, kind="stable")[:SHOWN_FEATURES] if gains[n]]
    return [
        Figure(
            "feature_importance",
            "What best relies on",
            "Each feature's share of the gain of all splits in the refitted model.",
            to_columns(["feature", "share of gain"], rows),
            Ranking("feature", "share of gain"),
        )
    ]


def learning_curve(
    model: str,
    folded: CVDataset,
    shares: list[int],
    points: Sequence[Evaluation],
    subsets: list[Shard],
    whole: Evaluation,
) -> list[Figure]:
    sizes = [folded.training_size(0, Shard(0, share)) for share in shares]
    sizes.append(sum(folded.training_size(0, subset) for subset in subsets))
    rows = [
        (size, score.value, score.low, score.high)
        for size, score in zip(sizes, (scored.scores[0] for scored in [*points, whole]), strict=True)
    ]
    return [
        Figure(
            "learning_curve",
            f"The learning curve of {model}",
            "The same held-out sessions throughout, with 95% intervals. The tracks' skip rates are always those of all "
            "training sessions.",
            to_columns(["training sessions", "mean average accuracy", "low", "high"], rows),
            Lines("training sessions", "mean average accuracy", log_x=True),
        )
    ]

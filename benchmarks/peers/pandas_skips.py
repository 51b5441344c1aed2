"""Train the published solution to Spotify's skip challenge in plain pandas and LightGBM, and print its score.

Usage: pandas_skips.py LOG TRACKS

The task is to predict the skips in the second half of a session from its first half. A step is a position in the second
half, from 0. The solution chains a model for each step, which also sees the predictions for the steps before it.

This script holds out the same tenth of the sessions as Tastemill. The tests use `features` as their reference.
"""

import sys

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

from tastemill.learn.sampling import hashed_folds
from tastemill.studies.skips.sessions import CATEGORIES, MEASURES

STEPS = 10
BEHAVIOUR = [*MEASURES, "date", *CATEGORIES]  # the columns that say what a listener did, and in what setting
VALIDATION_FRACTION = 1 / 8  # of the training sessions, for early stopping
MAX_TREES = 500
PATIENCE = 60  # trees without an improvement, after which training stops
LIGHTGBM_PARAMS = {
    "objective": "binary",
    "metric": "binary_error",
    "num_leaves": 60,
    "min_data_in_leaf": 400,
    "feature_fraction": 0.75,
    "force_col_wise": True,
    "verbose": -1,
}


def main(log_file: str, track_file: str) -> None:
    """Print the score on the held-out sessions."""
    X, y = features(pd.read_csv(log_file, engine="pyarrow"), pd.read_csv(track_file, engine="pyarrow"))
    sessions = X.index.unique("session_id")
    is_held_out = pd.Series(hashed_folds(pa.array(list(sessions)), 10, seed=0) == 0, sessions)

    probabilities = _fit_and_predict_chain(X, y, is_held_out)

    predicted = probabilities[is_held_out].to_numpy() > 0.5
    actual = y.unstack().loc[sessions[is_held_out]].to_numpy()
    print(_mean_average_accuracy(predicted, actual))


def features(plays: pd.DataFrame, tracks: pd.DataFrame, dtype: str = "float32") -> tuple[pd.DataFrame, pd.Series]:
    """Return the features and the label of each play in a second half, indexed by session and step."""
    tracks = tracks.set_index("track_id").assign(mode=lambda frame: frame["mode"] == "major").astype(dtype)
    audio = list(tracks.columns)
    plays = _as_numbers(plays, dtype).join(tracks, on="track_id_clean").set_index("session_id")

    step = plays["session_position"] - plays["session_length"] // 2 - 1  # negative in the first half
    first_half = plays[step < 0]
    second_half = plays[step >= 0]

    summaries = [plays.loc[step == -1, BEHAVIOUR + audio].add_prefix("last_")]
    by_session = first_half.groupby("session_id")[MEASURES + audio]
    for statistic in ("mean", "min", "max"):
        summaries.append(by_session.agg(statistic).add_prefix(f"{statistic}_"))

    columns = [
        second_half[["session_length", *audio]],
        pd.concat(summaries, axis=1).reindex(second_half.index),
        *_distances(first_half, second_half, audio),
    ]
    X = pd.concat(columns, axis=1)
    X.index = pd.MultiIndex.from_arrays([second_half.index, step[step >= 0]], names=["session_id", "step"])
    return X, second_half["skip_2"].set_axis(X.index)


def _as_numbers(plays: pd.DataFrame, dtype: str) -> pd.DataFrame:
    """Convert the behaviour to `dtype`, with the date as its weekday and categories as their codes."""
    weekday = pd.to_datetime(plays["date"]).dt.day_of_week
    codes = {name: pd.Index(values).get_indexer(plays[name]) for name, values in CATEGORIES.items()}
    return plays.assign(date=weekday, **codes).astype(dict.fromkeys(BEHAVIOUR, dtype))


def _distances(first_half: pd.DataFrame, second_half: pd.DataFrame, audio: list[str]) -> list[pd.DataFrame]:
    """Compare each track with those that its session skipped in the first half, and with those that it played."""
    by_prefix = {}
    for outcome, skip_2 in [("skipped", 1), ("played", 0)]:
        with_outcome = first_half[first_half["skip_2"] == skip_2].groupby("session_id")[audio]
        difference = second_half[audio] - with_outcome.mean().reindex(second_half.index)
        std = with_outcome.std(ddof=0).replace(0, np.nan)
        by_prefix[f"from_{outcome}_"] = difference
        by_prefix[f"z_{outcome}_"] = difference / std.reindex(second_half.index)
    for kind in ("from", "z"):
        by_prefix[f"{kind}_contrast_"] = by_prefix[f"{kind}_skipped_"] - by_prefix[f"{kind}_played_"]
    return [frame.add_prefix(prefix) for prefix, frame in by_prefix.items()]


def _fit_and_predict_chain(X: pd.DataFrame, y: pd.Series, is_held_out: pd.Series) -> pd.DataFrame:
    """Fit each step's model, and return the probability of a skip for all sessions, as (sessions, steps)."""
    sessions = is_held_out.index
    is_validation = pd.Series(np.random.default_rng(0).random(len(sessions)) < VALIDATION_FRACTION, sessions)

    probabilities = pd.DataFrame(index=sessions)
    for step in range(STEPS):
        rows = X.xs(step, level="step").join(probabilities)
        labels = y.xs(step, level="step")
        may_use = ~is_held_out[rows.index]
        to_train = may_use & ~is_validation[rows.index]
        to_validate = may_use & is_validation[rows.index]

        training = lightgbm.Dataset(rows[to_train], labels[to_train])
        validation = training.create_valid(rows[to_validate], labels[to_validate])
        callbacks = [
            lightgbm.reset_parameter(learning_rate=lambda tree: 0.15 * 0.998**tree),
            lightgbm.early_stopping(PATIENCE, verbose=False),
        ]
        booster = lightgbm.train(LIGHTGBM_PARAMS, training, MAX_TREES, [validation], callbacks=callbacks)
        probabilities[f"p{step}"] = pd.Series(booster.predict(rows), rows.index, "float32")
    return probabilities


def _mean_average_accuracy(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Compute the challenge's metric. Both arrays are (sessions, steps), and `actual` is NaN past a session's end."""
    correct = predicted == actual
    lengths = (~np.isnan(actual)).sum(axis=1)
    accuracy_so_far = correct.cumsum(axis=1) / np.arange(1, STEPS + 1)
    return ((correct * accuracy_so_far).sum(axis=1) / lengths).mean()


if __name__ == "__main__":
    main(*sys.argv[1:])

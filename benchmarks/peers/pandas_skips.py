"""The published solution in plain pandas and LightGBM: `pandas_skips.py LOG TRACKS`. Prints its score.

It holds out the tenth of the sessions that Tastemill does. The tests use `features` as their reference.
"""

import sys

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

from tastemill.learn.sampling import hashed_folds
from tastemill.studies.skips.sessions import CATEGORIES, MEASURES


def features(plays, tracks, dtype="float32"):
    """A row for each play of a second half, indexed by session and step."""
    tracks = tracks.set_index("track_id").assign(mode=lambda frame: frame["mode"] == "major").astype(dtype)
    audio = list(tracks)
    plays = plays.assign(date=pd.to_datetime(plays["date"]).dt.day_of_week)
    plays = plays.assign(**{name: pd.Index(values).get_indexer(plays[name]) for name, values in CATEGORIES.items()})
    behaviour = [*MEASURES, "date", *CATEGORIES]
    plays = plays.astype(dict.fromkeys(behaviour, dtype)).join(tracks, on="track_id_clean").set_index("session_id")
    step = plays["session_position"] - plays["session_length"] // 2 - 1
    first, second = plays[step < 0], plays[step >= 0]

    groups = first.groupby("session_id")[MEASURES + audio]
    summaries = [plays.loc[step == -1, behaviour + audio].add_prefix("last_")]
    summaries += [groups.agg(how).add_prefix(f"{how}_") for how in ("mean", "min", "max")]
    columns = [second[["session_length", *audio]], pd.concat(summaries, axis=1).reindex(second.index)]
    compared = {}
    for group, skipped in (("skipped", 1), ("played", 0)):
        members = first[first["skip_2"] == skipped].groupby("session_id")[audio]
        compared[f"from_{group}_"] = second[audio] - members.mean().reindex(second.index)
        compared[f"z_{group}_"] = compared[f"from_{group}_"] / members.std(ddof=0).replace(0, np.nan).reindex(
            second.index
        )
    for kind in ("from", "z"):
        compared[f"{kind}_contrast_"] = compared[f"{kind}_skipped_"] - compared[f"{kind}_played_"]
    X = pd.concat(columns + [frame.add_prefix(prefix) for prefix, frame in compared.items()], axis=1)
    X.index = pd.MultiIndex.from_arrays([second.index, step[step >= 0]], names=["session_id", "step"])
    return X, second["skip_2"].set_axis(X.index)


def chained(X, y):
    sessions = X.index.unique("session_id")
    held_out = pd.Series(hashed_folds(pa.array(list(sessions)), 10, seed=0) == 0, sessions)
    checking = pd.Series(np.random.default_rng(0).random(len(sessions)) < 1 / 8, sessions)
    params = {"objective": "binary", "metric": "binary_error", "num_leaves": 60, "min_data_in_leaf": 400}
    params |= {"feature_fraction": 0.75, "force_col_wise": True, "verbose": -1}
    p = pd.DataFrame(index=sessions)
    for step in range(10):
        rows, labels = X.xs(step, level="step").join(p), y.xs(step, level="step")
        training, check = ~held_out[rows.index], checking[rows.index]
        train = lightgbm.Dataset(rows[training & ~check], labels[training & ~check])
        valid = train.create_valid(rows[training & check], labels[training & check])
        decay = lightgbm.reset_parameter(learning_rate=lambda tree: 0.15 * 0.998**tree)
        booster = lightgbm.train(
            params, train, 500, [valid], callbacks=[decay, lightgbm.early_stopping(60, verbose=False)]
        )
        p[f"p{step}"] = pd.Series(booster.predict(rows), rows.index, "float32")
    truth = y.unstack().loc[sessions[held_out]].to_numpy()
    correct = (p[held_out].to_numpy() > 0.5) == truth
    return ((correct * correct.cumsum(axis=1) / np.arange(1, 11)).sum(axis=1) / (truth == truth).sum(axis=1)).mean()


if __name__ == "__main__":
    print(chained(*features(*(pd.read_csv(path, engine="pyarrow") for path in sys.argv[1:]))))

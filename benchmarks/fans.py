"""The fan study beside its peers, on generated data."""

import itertools
import json
import shutil

import numpy as np
import pandas as pd
from comments import MONTH_ROWS, dump, piped
from harness import Row, agree, headline, peer, printed, race, race_here, run_command, sample, timed
from peers import fan_matrix

import tastemill
from tastemill.cluster import ClusterOptions
from tastemill.engine.builder import open_builder
from tastemill.learn.examples import concat_blocks
from tastemill.runs.execute import ingested_inputs
from tastemill.runs.job import load_job
from tastemill.runs.plan import plan_study

GROUPS = {"a": ["hiphopheads", "rap", "kanye", "makinghiphop"], "b": ["metal", "punk", "progmetal", "indieheads"]}
SWEPT = ["agglomeration", "rbm"]
FANS, FEATURES = 35_756, 2000


def curves(lake):
    """The mean accuracy over each model's grid."""
    points = pd.read_parquet(lake / "sweeps").query("metric == 'accuracy' and subset == 'all'")
    return points.groupby("model")["value"].mean().to_dict()


def compared(ours, theirs):
    agree(all(ours[model] > theirs[model] - 0.005 for model in theirs), ours, theirs)
    return "; ".join(f"{model} {ours[model]:.3f}, the peer {theirs[model]:.3f}" for model in theirs)


def sweeps(folder, rounds):
    """Fans of about 12 subreddits, whose tastes lean about as far as in 2015. One round: the peer takes minutes."""
    rng, file = np.random.default_rng(0), folder / "fans.parquet"
    fan = np.repeat(np.arange(FANS), rng.lognormal(2.1, 1.1, FANS).astype(int) + 1)
    scenes = np.arange(1, FEATURES + 1) ** -0.95 * np.exp(rng.normal(0, 0.9, (20, FEATURES)))
    scene = (rng.integers(10, size=FANS) + 10 * (np.arange(FANS) % 2 ^ (rng.random(FANS) < 0.2)))[fan]
    place = np.empty(len(fan), int)
    for number, weights in enumerate(scenes):
        place[scene == number] = rng.choice(FEATURES, (scene == number).sum(), p=weights / weights.sum())
    places = [*(f"topic{n}" for n in place), *(GROUPS["ab"[n % 2]][0] for n in range(FANS))]
    pd.DataFrame({"author": [f"sample.{n}" for n in [*fan, *range(FANS)]], "subreddit": places}).to_parquet(file)

    ours, theirs = folder / "tastemill", folder / "peer"
    command = run_command(folder, "fans", {"activity": file}, ours, groups=GROUPS, models=SWEPT)
    timings = race({ours: command, theirs: peer("sklearn_fans", json.dumps(GROUPS), file)}, 1)
    note = compared(curves(ours), printed(theirs))
    yield Row(f"the sweeps on {FANS:,} x {FEATURES:,}", "scikit-learn with joblib", *timings, 3, 3, note)


def study(folder, rounds):
    ours, theirs, file = folder / "tastemill", folder / "peer", dump(folder)
    inputs = {"comments": {"path": file, "columns": []}}
    command = run_command(folder, "fans", inputs, ours, groups=GROUPS, models=SWEPT)
    script = piped("zstd -dc --long=31", file, peer("sklearn_fans", json.dumps(GROUPS), "-"))
    timings = race({ours: command, theirs: script}, 1)
    note = compared(curves(ours), printed(theirs))
    yield Row("a dump to the sweeps' metrics", "DuckDB and scikit-learn", *timings, 2, 4, note)


def matrix(folder, rounds):
    """In one process, on a warm cluster, with other groups in each round. Tastemill also stores its matrix."""
    lake = tastemill.Lake(folder / "month")
    lake.ingest("comments", sample("comments", folder, MONTH_ROWS, "zst"), quiet=True)
    for name in ("tracked_activity", "find_fans", "fan_activity", "fan_matrix"):
        shutil.rmtree(folder / "month/_steps" / name, ignore_errors=True)
    choices = [{"a": GROUPS["a"], "b": [*GROUPS["b"], f"topic{5000 + n}"]} for n in range(rounds + 1)]
    found, job = {}, {"study": "fans", "lake": lake.url, "inputs": {"comments": {"table": "comments"}}}
    with open_builder(load_job(job, {}).lake, ClusterOptions(), None, quiet=True) as builder:

        def ours(groups):
            loaded = load_job(job, {"groups": groups, "models": ["logistic"]})
            plan = plan_study(loaded, ingested_inputs(loaded, builder.cluster))
            builder.build([plan.experiment.examples]).raise_if_failed()
            return concat_blocks(plan.experiment.examples.load(builder.lake).blocks).X

        def turns(name, work):
            groups = itertools.cycle(choices)
            work(next(groups))  # which also counts the activity, as any earlier job on the month has
            return lambda: found.update({name: work(next(groups))})

        works = {"Tastemill": ours}
        works["Polars"] = lambda groups: fan_matrix.with_polars(lake.files("comments"), groups)
        works["DuckDB"] = lambda groups: fan_matrix.with_duckdb(f"read_parquet({lake.files('comments')})", groups)[0]
        timing, *others = race_here(list(itertools.starmap(turns, works.items())), rounds)
    agree(len({(X.shape, X.nnz, X.sum()) for X in found.values()}) == 1, found)
    name, fastest = min(zip(["Polars", "DuckDB"], others, strict=True), key=lambda pair: pair[1].seconds)
    yield Row("the matrix for new groups of 54.5M rows, in one process", name, timing, fastest, 8, 20)


def month(folder, rounds):
    files = sorted(sample("comments", folder, 26_000_000, "zst", 13).iterdir())
    grown, fresh = folder / "tastemill", folder / "peer"

    def command(lake, some):
        return run_command(folder, "fans", {"comments": some}, lake, models=["logistic"])

    race({grown: command(grown, files[:12])}, 1)
    timing = timed(command(grown, files), grown / "printed")
    (whole,) = race({fresh: command(fresh, files)}, 1)
    agree(headline(printed(grown)) == headline(printed(fresh)))
    yield Row("a 13th month of 2M comments, `logistic`", "the same job from nothing", timing, whole, 5, 10)

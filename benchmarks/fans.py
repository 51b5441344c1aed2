"""Benchmarks of the fan study, which tells two groups of music fans apart by the other subreddits they comment in.

A fan is an author who comments in the subreddits of exactly one group. The study's matrix counts comments by fan and
subreddit. A sweep cross-validates a model at every value on a grid.

A benchmark times Tastemill and a peer, which does the same work with other tools, `rounds` times in the working
`folder`. In its result, `floor` is the least speedup that is accepted, and `goal` the one to aim for.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import dumps
import numpy as np
import pandas as pd
from harness import (
    UNZSTD,
    Result,
    headline_scores,
    job_command,
    output_folders,
    peer_command,
    piped,
    printed_json,
    require_agreement,
)
from peers import fan_matrix
from scipy.sparse import csr_matrix
from timing import STDOUT_FILE, Command, Timing, fastest, time_command, time_commands, time_functions

import tastemill
from tastemill.cluster import ClusterOptions
from tastemill.engine.builder import Builder, open_builder
from tastemill.lake.storage_path import locate
from tastemill.learn.examples import concat_blocks
from tastemill.runs.execute import ingested_inputs
from tastemill.runs.job import load_job
from tastemill.runs.plan import plan_study

Groups = dict[str, list[str]]  # the subreddits of each group

GROUPS = {"a": ["hiphopheads", "rap", "kanye", "makinghiphop"], "b": ["metal", "punk", "progmetal", "indieheads"]}
SWEPT_MODELS = ["agglomeration", "rbm"]
ACCURACY_TOLERANCE = 0.005  # by how much Tastemill may be less accurate than the peer

# The large matrix. Each fan has a taste, which is a distribution over the subreddits, and each group has its tastes.
FANS = 35_756
SUBREDDITS = 2000
TASTES_PER_GROUP = 10
CROSSOVER_FRACTION = 0.2  # of fans, who have a taste of the other group

GROUP_DEPENDENT_STEPS = ["tracked_activity", "find_fans", "fan_activity", "fan_matrix"]  # cached in `_steps`


def dump_to_metrics(folder: Path, rounds: int) -> Iterator[Result]:
    """Go all the way from a dump to the metrics of the sweeps, in one round."""
    dump = dumps.dump_of_2015(folder)
    inputs = {"comments": {"path": dump, "columns": []}}
    peer = piped(UNZSTD, dump, peer_command("sklearn_fans", json.dumps(GROUPS), "-"))
    ours, theirs, note = _time_sweeps(folder, inputs, peer)
    yield Result("a dump to the sweeps' metrics", "DuckDB and scikit-learn", ours, theirs, floor=2, goal=4, note=note)


def sweeps_on_a_large_matrix(folder: Path, rounds: int) -> Iterator[Result]:
    """Run the sweeps on many fans, where fitting takes nearly all the time. The peer takes minutes: one round."""
    file = folder / "fans.parquet"
    _generate_fan_comments().to_parquet(file)
    peer = peer_command("sklearn_fans", json.dumps(GROUPS), file)
    ours, theirs, note = _time_sweeps(folder, {"activity": file}, peer)
    work = f"the sweeps on {FANS:,} x {SUBREDDITS:,}"
    yield Result(work, "scikit-learn with joblib", ours, theirs, floor=3, goal=3, note=note)


def matrix_for_new_groups(folder: Path, rounds: int) -> Iterator[Result]:
    """Build the matrix of an ingested month, in this process and on a running cluster. Tastemill also stores it."""
    lake_folder = folder / "month"
    lake = tastemill.Lake(lake_folder)
    lake.ingest("comments", dumps.full_month(folder), quiet=True)

    # No timed call may find its matrix in the cache: remove those of earlier runs, and use other groups in each round.
    for step in GROUP_DEPENDENT_STEPS:
        shutil.rmtree(lake_folder / "_steps" / step, ignore_errors=True)
    group_variants = [{"a": GROUPS["a"], "b": [*GROUPS["b"], f"topic{5000 + n}"]} for n in range(rounds + 1)]

    last_matrices = {}

    def build_next(name: str, build: Callable[[Groups], csr_matrix], variants: Iterator[Groups]) -> None:
        last_matrices[name] = build(next(variants))

    with open_builder(locate(lake.url), ClusterOptions(), None, quiet=True) as builder:
        contenders = {
            "Tastemill": partial(_matrix_by_tastemill, builder),
            "Polars": partial(_matrix_by_polars, lake),
            "DuckDB": partial(_matrix_by_duckdb, lake),
        }
        functions = [partial(build_next, name, build, iter(group_variants)) for name, build in contenders.items()]
        # An untimed first call, in which Tastemill also counts each author's activity, as any earlier job would have.
        for function in functions:
            function()
        ours, polars_timing, duckdb_timing = time_functions(functions, rounds)

    summaries = {(matrix.shape, matrix.nnz, matrix.sum()) for matrix in last_matrices.values()}
    require_agreement(len(summaries) == 1, last_matrices)
    peer, theirs = fastest({"Polars": polars_timing, "DuckDB": duckdb_timing})
    yield Result("the matrix for new groups of 54.5M rows, in one process", peer, ours, theirs, floor=8, goal=20)


def _matrix_by_tastemill(builder: Builder, groups: Groups) -> csr_matrix:
    """Plan a fan job on the lake's comments, but build only its step of examples, which holds the matrix."""
    job_file = {"study": "fans", "lake": builder.lake.url, "inputs": {"comments": {"table": "comments"}}}
    job = load_job(job_file, {"groups": groups, "models": ["logistic"]})
    examples = plan_study(job, ingested_inputs(job, builder.cluster)).experiment.examples
    builder.build([examples]).raise_if_failed()
    return concat_blocks(examples.load(builder.lake).blocks).X


def _matrix_by_polars(lake: tastemill.Lake, groups: Groups) -> csr_matrix:
    matrix, _ = fan_matrix.with_polars(lake.files("comments"), groups)
    return matrix


def _matrix_by_duckdb(lake: tastemill.Lake, groups: Groups) -> csr_matrix:
    matrix, _ = fan_matrix.with_duckdb(f"read_parquet({lake.files('comments')})", groups)
    return matrix


def one_more_month(folder: Path, rounds: int) -> Iterator[Result]:
    """Rerun a job after a month was added to its twelve, beside running it on an empty lake. One round."""
    months = dumps.thirteen_small_months(folder)
    grown_lake, fresh_lake = output_folders(folder)

    def command(lake: Path, files: list[Path]) -> Command:
        return job_command(lake, "fans", {"comments": files}, models=["logistic"])

    time_commands({grown_lake: command(grown_lake, months[:-1])}, rounds=1)  # only fills the lake
    rerun = time_command(command(grown_lake, months), grown_lake / STDOUT_FILE)
    (full_run,) = time_commands({fresh_lake: command(fresh_lake, months)}, rounds=1)

    require_agreement(headline_scores(grown_lake) == headline_scores(fresh_lake))
    work = "a 13th month of 2M comments, `logistic`"
    yield Result(work, "the same job from nothing", rerun, full_run, floor=5, goal=10)


def _time_sweeps(folder: Path, inputs: dict[str, object], peer: Command) -> tuple[Timing, Timing, str]:
    """Time the sweeps and a peer once. Return both timings, and a note on each model's mean accuracy over its grid."""
    lake, peer_folder = output_folders(folder)
    command = job_command(lake, "fans", inputs, groups=GROUPS, models=SWEPT_MODELS)
    ours, theirs = time_commands({lake: command, peer_folder: peer}, rounds=1)

    grid_points = pd.read_parquet(lake / "sweeps").query("metric == 'accuracy' and subset == 'all'")
    our_scores = grid_points.groupby("model")["value"].mean().to_dict()
    their_scores = printed_json(peer_folder)
    as_accurate = all(our_scores[model] > their_scores[model] - ACCURACY_TOLERANCE for model in their_scores)
    require_agreement(as_accurate, our_scores, their_scores)

    notes = [f"{model} {our_scores[model]:.3f}, the peer {their_scores[model]:.3f}" for model in their_scores]
    return ours, theirs, "; ".join(notes)


def _generate_fan_comments() -> pd.DataFrame:
    """Generate fans' comments, in about 12 subreddits each. The groups differ about as much as in 2015."""
    rng = np.random.default_rng(0)
    comments_per_fan = rng.lognormal(2.1, 1.1, FANS).astype(int) + 1
    popularity = np.arange(1, SUBREDDITS + 1) ** -0.95
    tastes = popularity * np.exp(rng.normal(0, 0.9, (2 * TASTES_PER_GROUP, SUBREDDITS)))  # (tastes, subreddits)

    group = np.arange(FANS) % 2
    taste_within_group = rng.integers(TASTES_PER_GROUP, size=FANS)
    crosses_over = rng.random(FANS) < CROSSOVER_FRACTION
    group_of_taste = np.where(crosses_over, 1 - group, group)
    fan_taste = group_of_taste * TASTES_PER_GROUP + taste_within_group

    comment_fan = np.repeat(np.arange(FANS), comments_per_fan)
    comment_subreddit = np.empty(len(comment_fan), int)
    for taste, weights in enumerate(tastes):
        has_taste = fan_taste[comment_fan] == taste
        comment_subreddit[has_taste] = rng.choice(SUBREDDITS, has_taste.sum(), p=weights / weights.sum())

    # A further comment, in the first subreddit of a group, makes each author a fan.
    first_subreddits = [subreddits[0] for subreddits in GROUPS.values()]
    authors = [f"sample.{fan}" for fan in [*comment_fan, *range(FANS)]]
    subreddits = [f"topic{number}" for number in comment_subreddit] + [first_subreddits[index] for index in group]
    return pd.DataFrame({"author": authors, "subreddit": subreddits})

"""A benchmark of the city study, which tells a post's city from its text, beside plain scikit-learn.

A benchmark times Tastemill and a peer, which does the same work with other tools, `rounds` times in the working
`folder`. In its result, `floor` is the least speedup that is accepted, and `goal` the one to aim for.
"""

from collections.abc import Iterator
from pathlib import Path

from harness import (
    Result,
    headline_scores,
    job_command,
    output_folders,
    peer_command,
    printed_json,
    require_agreement,
    sample_file,
)
from timing import time_commands

POSTS = 100_000
PUBLISHED_MODELS = ["bernoulli_nb", "logistic", "linear_svm", "sgd_huber"]
ACCURACY_TOLERANCE = 0.01


def grid_searches(folder: Path, rounds: int) -> Iterator[Result]:
    """Cross-validate the four published models, each with a grid search. The peer takes minutes: one round."""
    posts = sample_file(folder, "posts", POSTS, "csv")
    lake, peer_folder = output_folders(folder)
    commands = {
        lake: job_command(lake, "cities", {"posts": posts}, models=PUBLISHED_MODELS),
        peer_folder: peer_command("sklearn_cities", posts),
    }
    ours, theirs = time_commands(commands, rounds=1)

    our_scores = headline_scores(lake)
    their_scores = printed_json(peer_folder)
    largest_gap = max(abs(our_scores[model] - their_scores[model]) for model in PUBLISHED_MODELS)
    require_agreement(largest_gap < ACCURACY_TOLERANCE, our_scores, their_scores)

    note = f"linear_svm {our_scores['linear_svm']:.3f}, the peer {their_scores['linear_svm']:.3f}"
    work = f"four grid searches on {POSTS:,} posts"
    yield Result(work, "scikit-learn with joblib", ours, theirs, floor=2, goal=2, note=note)

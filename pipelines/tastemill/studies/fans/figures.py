"""The figures of the fan study."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tastemill.features.discriminative import log_odds
from tastemill.figures import Figure, Lines, Network, Points, Ranking, to_columns
from tastemill.learn.arrays import Floats
from tastemill.learn.cv_dataset import CVDataset
from tastemill.learn.examples import Block, Examples, concat_blocks
from tastemill.learn.metrics import accuracy
from tastemill.learn.model import Model
from tastemill.learn.scores import Evaluation, Scoring
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.learn.threads import IMPORT_LOCK, one_blas_thread
from tastemill.studies.fans.features import ACTIVE_SUBREDDITS
from tastemill.studies.fans.models import logistic_model, narrowed
from tastemill.studies.fans.options import FanOptions

KEPT = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000)
TELLING = 15
GRAPH_NODES = 40
NEIGHBOURS = 3
SHOWN_POINTS = 600  # in a panel
BINS = 24


def figures(results: Results[FanOptions]) -> list[FigureStep]:
    experiment, options = results.experiment, results.options
    kept = [count for count in KEPT if count < options.subreddits]
    models = [Model("logistic", narrowed, {"C": options.logistic.C, "kept": count}) for count in kept]
    models.append(logistic_model(options))
    scored = [model.plan(replace(experiment, scoring=Scoring({"accuracy": accuracy}))).evaluation for model in models]
    return [
        figure_step("subreddits_kept", subreddits_kept, experiment.examples, [*kept, options.subreddits], scored),
        figure_step("telling_subreddits", telling_subreddits, experiment.examples),
        figure_step("lda_projections", lda_projections, experiment.dataset),
    ]


def subreddits_kept(examples: Examples, kept: list[int], scored: Sequence[Evaluation]) -> list[Figure]:
    X = concat_blocks(examples.blocks).X
    fans = sum(count.value for count in examples.metadata.counts if count.metric == "fans")
    first_used, rows = X.indices[X.indptr[:-1]], []
    for count, score in {min(n, X.shape[1]): one.scores[0] for n, one in zip(kept, scored, strict=True)}.items():
        share = (first_used < count).sum() / fans
        rows += [(count, "logistic accuracy", score.value, score.low, score.high)]
        rows += [(count, "share of fans covered", share, share, share)]
    return [
        Figure(
            "subreddits_kept",
            "How many subreddits it takes",
            "The most used are kept first. A fan is covered who comments in one of them. The accuracy is always that "
            "on the same fans, covered or not.",
            to_columns(["subreddits kept", "measure", "share", "low", "high"], rows),
            Lines("subreddits kept", "share", panel="measure", log_x=True),
        )
    ]


def telling_subreddits(examples: Examples) -> list[Figure]:
    fans, names, classes = concat_blocks(examples.blocks), examples.metadata.feature_names, examples.metadata.classes
    used = fans.X.sign()
    telling = log_odds(used, fans.y, len(classes), TELLING)
    nodes = {row.column: row.label for row in telling if row.rank < max(GRAPH_NODES // len(classes), 1)}
    shared = (used[:, list(nodes)].T @ used[:, list(nodes)]).toarray()
    edges: list[tuple[Any, ...]] = []
    nearest = np.argsort(-shared + np.diag(shared.diagonal()), axis=1, kind="stable")[:, :NEIGHBOURS]
    for one, (column, label) in enumerate(nodes.items()):
        others = [n for n in range(one) if shared[one, n] and (n in nearest[one] or one in nearest[n])]
        node = names[column], shared[one, one], classes[label]
        edges += [(*node, names[list(nodes)[n]], shared[one, n]) for n in others]
        edges += [(*node, None, None)] * (not others)
    return [
        Figure(
            "telling_subreddits",
            "The most telling subreddits of each group",
            "The log of the odds that a fan of the group comments there, over the odds for the other fans, with a 95% "
            "interval. They are ranked by its lower end. Being the pick of many, they overstate a little.",
            to_columns(
                ["group", "subreddit", "log-odds", "low", "high", "fans"],
                ((classes[row.label], names[row.column], *row.span, row.examples) for row in telling),
            ),
            Ranking("subreddit", "log-odds", "group", 0),
        ),
        Figure(
            "co_posting",
            "Who posts where together",
            "The most telling subreddits, marked by the group that each predicts and sized by the log of its fans. "
            f"Each is joined to the {NEIGHBOURS} with which it shares most fans, by a line as wide as their number.",
            to_columns(["subreddit", "fans", "predicts", "neighbour", "shared fans"], edges),
            Network("subreddit", "fans", "predicts", "neighbour", "shared fans"),
        ),
    ]


def lda_projections(folded: CVDataset) -> list[Figure]:
    classes, training, held_out = (
        folded.examples.metadata.classes,
        concat_blocks(folded.training(0)),
        concat_blocks(folded.held_out(0)),
    )
    panels: dict[str, tuple[Floats, Block]] = {}
    for who in ("all", "active"):
        shares = [b if who == "all" else b.take(np.flatnonzero(b.tag("active"))) for b in (training, held_out)]
        if np.bincount(shares[0].y, minlength=len(classes)).min() > 2 and len(shares[1]):
            project = _discriminants(shares[0])
            for name, share in zip(("training", "held out"), shares, strict=True):
                panels[f"{who} fans, {name}"] = project(share), share
    caption = (
        "Linear discriminants, fitted with a ridge penalty on the training fans of the first fold. Those flatter the "
        f"separation: the held-out fans are the honest picture. Active: {ACTIVE_SUBREDDITS} or more "
        "subreddits."
    )
    rows: list[tuple[Any, ...]] = []
    if all(places.shape[1] > 1 for places, _ in panels.values()):
        for title, (places, fans) in panels.items():
            rows += [(title, classes[y], *place[:2]) for place, y in zip(places[:SHOWN_POINTS], fans.y, strict=False)]
        names = ["fans", "group", "first discriminant", "second discriminant"]
        return [
            Figure(
                "lda", "LDA projections", caption, to_columns(names, rows), Points(names[2], names[3], "group", "fans")
            )
        ]
    for title, (places, fans) in panels.items():
        edges = np.histogram_bin_edges(places[:, 0], min(BINS, 2 + int(len(fans) ** 0.4)))
        for label in np.unique(fans.y):
            counts = np.histogram(places[fans.y == label, 0], edges)[0]
            middles = (edges[1:] + edges[:-1]) / 2
            rows += [(title, classes[label], *bin) for bin in zip(middles, counts / counts.sum(), strict=True)]
    names = ["fans", "group", "discriminant", "share of the group"]
    return [
        Figure("lda", "LDA projections", caption, to_columns(names, rows), Lines(names[2], names[3], "group", "fans"))
    ]


def _discriminants(fans: Block) -> Any:
    """By optimal scoring: a regression on the classes and a small eigenproblem, so the matrix stays sparse."""
    with IMPORT_LOCK:
        from sklearn.linear_model import Ridge

    with one_blas_thread():
        members = np.eye(fans.y.max() + 1)[fans.y]
        ridge = Ridge(solver="lsqr").fit(fans.X.sign().astype(float), members)
        fitted = ridge.predict(fans.X.sign()) - members.mean(axis=0)
        _, axes = np.linalg.eigh(fitted.T @ members / np.sqrt(np.outer(members.sum(axis=0), members.sum(axis=0))))
    scaling = axes[:, :0:-1] / np.sqrt(members.mean(axis=0))[:, None]
    return lambda block: (ridge.predict(block.X.sign()) - members.mean(axis=0)) @ scaling

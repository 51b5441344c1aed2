"""The figures of the fan study, whose features are subreddits and whose classes are groups of fans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tastemill.features.discriminative import FeatureLogOdds, most_discriminative, ranking_caption
from tastemill.figures import Figure, Lines, Network, Ranking, to_columns
from tastemill.learn.arrays import Ints
from tastemill.learn.examples import DatasetMetadata, Examples, concat_blocks
from tastemill.learn.metrics import accuracy
from tastemill.learn.scores import Evaluation, Scoring
from tastemill.learn.study import FigureStep, Results, figure_step
from tastemill.studies.fans.lda_figure import lda_figure
from tastemill.studies.fans.models import logistic_model, truncated_logistic_model
from tastemill.studies.fans.options import FanOptions

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

KEPT_SUBREDDITS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000)  # the points of the figure `subreddits_kept`
RANKED_PER_GROUP = 15
MAX_GRAPH_NODES = 40
GRAPH_NEIGHBOURS = 3


def plan_figures(results: Results[FanOptions]) -> list[FigureStep]:
    """Plan the steps that compute the figures' tables."""
    experiment = results.experiment
    return [
        _plan_subreddits_kept(results),
        figure_step("discriminative_subreddits", _discriminative_figures, experiment.examples),
        figure_step("lda_projections", lda_figure, experiment.dataset),
    ]


def _plan_subreddits_kept(results: Results[FanOptions]) -> FigureStep:
    """Plan a cross-validation of `logistic` for several numbers of subreddits, and the figure of their accuracies."""
    options = results.options
    sizes = [size for size in KEPT_SUBREDDITS if size < options.subreddits]
    models = [truncated_logistic_model(options, size) for size in sizes]
    sizes.append(options.subreddits)
    models.append(logistic_model(options))

    experiment = replace(results.experiment, scoring=Scoring({"accuracy": accuracy}))
    evaluations = [model.plan(experiment).evaluation for model in models]
    return figure_step("subreddits_kept", _subreddits_kept_figure, experiment.examples, sizes, evaluations)


def _subreddits_kept_figure(examples: Examples, sizes: list[int], evaluations: Sequence[Evaluation]) -> list[Figure]:
    X = concat_blocks(examples.blocks).X
    # The reported total includes the fans who have no feature, and so no row in X.
    n_fans = sum(count.value for count in examples.metadata.counts if count.metric == "fans")
    # Columns are in order of popularity. No row is empty, and each row's columns are sorted.
    first_column_of_fan = X.indices[X.indptr[:-1]]

    # The data may have fewer subreddits than were asked for. All larger sizes are then one point.
    accuracy_by_size = {}
    for size, evaluation in zip(sizes, evaluations, strict=True):
        accuracy_by_size[min(size, X.shape[1])] = evaluation.scores[0]

    rows = []
    for size, score in accuracy_by_size.items():
        coverage = (first_column_of_fan < size).sum() / n_fans
        rows.append((size, "logistic accuracy", score.value, score.low, score.high))
        rows.append((size, "share of fans covered", coverage, coverage, coverage))
    figure = Figure(
        name="subreddits_kept",
        title="Accuracy and coverage by the number of subreddits",
        caption=(
            "The most popular subreddits are kept first. A fan is covered if they comment in at least one of those. "
            "Accuracy is always measured on the same fans, whether they are covered or not."
        ),
        table=to_columns(["subreddits kept", "measure", "share", "low", "high"], rows),
        chart=Lines(x="subreddits kept", y="share", panel="measure", log_x=True),
    )
    return [figure]


def _discriminative_figures(examples: Examples) -> list[Figure]:
    """Rank the subreddits that best tell each group from the others, and draw which of them share fans."""
    fans = concat_blocks(examples.blocks)
    presence = fans.X.sign()
    ranked = most_discriminative(presence, fans.y, len(examples.metadata.classes), RANKED_PER_GROUP)
    return [_ranking_figure(ranked, examples.metadata), _co_posting_figure(ranked, presence, examples.metadata)]


def _ranking_figure(ranked: list[FeatureLogOdds], metadata: DatasetMetadata) -> Figure:
    rows = [feature.table_row(metadata.classes, metadata.feature_names) for feature in ranked]
    return Figure(
        name="telling_subreddits",
        title="The most discriminative subreddits of each group",
        caption=ranking_caption("a fan of the group comments in the subreddit", others="the other fans"),
        table=to_columns(["group", "subreddit", "log-odds", "low", "high", "fans"], rows),
        chart=Ranking(label="subreddit", value="log-odds", panel="group", reference=0),
    )


def _co_posting_figure(ranked: list[FeatureLogOdds], presence: csr_matrix, metadata: DatasetMetadata) -> Figure:
    nodes_per_group = max(MAX_GRAPH_NODES // len(metadata.classes), 1)
    label_of_column = {feature.column: feature.label for feature in ranked if feature.rank < nodes_per_group}
    columns = list(label_of_column)
    names = [metadata.feature_names[column] for column in columns]
    node_presence = presence[:, columns]
    shared_fans = (node_presence.T @ node_presence).toarray()  # the diagonal holds each subreddit's own fans

    rows: list[tuple[Any, ...]] = []
    for node, neighbours in enumerate(_earlier_neighbours(shared_fans)):
        group = metadata.classes[label_of_column[columns[node]]]
        node_cells = (names[node], shared_fans[node, node], group)
        for neighbour in neighbours:
            rows.append((*node_cells, names[neighbour], shared_fans[node, neighbour]))
        if not neighbours:
            rows.append((*node_cells, None, None))
    return Figure(
        name="co_posting",
        title="Subreddits that share fans",
        caption=(
            "The most discriminative subreddits, marked by the group that each predicts and sized by the log of its "
            f"number of fans. Each is joined to the {GRAPH_NEIGHBOURS} with which it shares the most fans. "
            "Wider lines stand for more shared fans."
        ),
        table=to_columns(["subreddit", "fans", "predicts", "neighbour", "shared fans"], rows),
        chart=Network(node="subreddit", size="fans", by="predicts", neighbour="neighbour", width="shared fans"),
    )


def _earlier_neighbours(shared_fans: Ints) -> list[list[int]]:
    """List for each node the nodes before it that it is joined to, so that each edge appears once.

    `shared_fans` is (nodes, nodes). Two nodes are joined if they share fans and either is among the other's nearest.
    """
    off_diagonal = shared_fans - np.diag(shared_fans.diagonal())
    nearest = np.argsort(-off_diagonal, axis=1, kind="stable")[:, :GRAPH_NEIGHBOURS]
    is_nearest = np.zeros(shared_fans.shape, bool)
    np.put_along_axis(is_nearest, nearest, True, axis=1)
    is_edge = (is_nearest | is_nearest.T) & (shared_fans > 0)
    return [np.flatnonzero(is_edge[node, :node]).tolist() for node in range(len(is_edge))]

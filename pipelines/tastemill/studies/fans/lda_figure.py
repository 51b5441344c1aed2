"""The figure `lda` of the fan study: fans projected onto the linear discriminants that best separate their groups.

Two groups have one discriminant, which is drawn as histograms. For more groups, the first two make a scatter plot.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tastemill.figures import Columns, Figure, Lines, Points, to_columns
from tastemill.learn.arrays import Floats, Ints
from tastemill.learn.cv_dataset import CVDataset
from tastemill.learn.examples import Block, concat_blocks
from tastemill.learn.threads import IMPORT_LOCK, one_blas_thread
from tastemill.studies.fans.features import ACTIVE_TAG, MIN_ACTIVE_SUBREDDITS

MIN_TRAINING_FANS = 3  # of each group
MAX_POINTS_PER_PANEL = 600
MAX_BINS = 24
TITLE = "LDA projections"
CAPTION = (
    "Linear discriminants, fitted with a ridge penalty on the training fans of the first fold. The training fans "
    "overstate how well the groups separate, so judge by the held-out fans. Active fans comment in "
    f"{MIN_ACTIVE_SUBREDDITS} or more subreddits."
)


class _Panel(NamedTuple):
    title: str
    projections: Floats  # (fans, discriminants)
    y: Ints


def lda_figure(dataset: CVDataset) -> list[Figure]:
    """Project the training and held-out fans of the first fold: all of them, and the active ones alone."""
    groups = dataset.examples.metadata.classes
    training = concat_blocks(dataset.training(0))
    held_out = concat_blocks(dataset.held_out(0))
    panels = _panels("all fans", training, held_out, len(groups))
    panels += _panels("active fans", _active_fans(training), _active_fans(held_out), len(groups))

    if all(panel.projections.shape[1] > 1 for panel in panels):
        points = Points(x="first discriminant", y="second discriminant", by="group", panel="fans")
        return [Figure("lda", TITLE, CAPTION, _scatter_table(panels, groups), points)]
    lines = Lines(x="discriminant", y="share of the group", by="group", panel="fans")
    return [Figure("lda", TITLE, CAPTION, _histogram_table(panels, groups), lines)]


def _active_fans(fans: Block) -> Block:
    return fans.take(np.flatnonzero(fans.tag(ACTIVE_TAG)))


def _panels(title: str, training: Block, held_out: Block, n_groups: int) -> list[_Panel]:
    """Return a panel for the training fans and one for the held-out fans, or none if there are too few fans."""
    smallest_group = np.bincount(training.y, minlength=n_groups).min()
    if smallest_group < MIN_TRAINING_FANS or not len(held_out):
        return []
    project = _fit_discriminants(training)
    return [
        _Panel(f"{title}, training", project(training), training.y),
        _Panel(f"{title}, held out", project(held_out), held_out.y),
    ]


def _fit_discriminants(fans: Block) -> Callable[[Block], Floats]:
    """Fit linear discriminants on which subreddits the fans comment in, and return the function that projects fans.

    The method is optimal scoring: a regression on the one-hot classes, and then an eigenproblem with a row for each
    class. Unlike scikit-learn's LDA, it lets the matrix stay sparse.
    """
    with IMPORT_LOCK:
        from sklearn.linear_model import Ridge

    one_hot = np.eye(fans.y.max() + 1)[fans.y]
    class_sizes = one_hot.sum(axis=0)
    class_fractions = one_hot.mean(axis=0)
    with one_blas_thread():
        ridge = Ridge(solver="lsqr").fit(fans.X.sign().astype(float), one_hot)
        centred_fit = ridge.predict(fans.X.sign()) - class_fractions
        normalised_products = centred_fit.T @ one_hot / np.sqrt(np.outer(class_sizes, class_sizes))
        _, eigenvectors = np.linalg.eigh(normalised_products)
    # Eigenvalues come in ascending order. The first belongs to the constant score, which separates nothing.
    strongest_first = eigenvectors[:, :0:-1]
    class_scores = strongest_first / np.sqrt(class_fractions)[:, np.newaxis]

    def project(block: Block) -> Floats:
        centred = ridge.predict(block.X.sign()) - class_fractions
        return np.asarray(centred @ class_scores)

    return project


def _scatter_table(panels: list[_Panel], groups: list[str]) -> Columns:
    """Tabulate the first fans of each panel. Fans are ordered by a hash, so those are a random sample."""
    rows = []
    for panel in panels:
        shown = slice(MAX_POINTS_PER_PANEL)
        for projection, label in zip(panel.projections[shown], panel.y[shown], strict=True):
            rows.append((panel.title, groups[label], projection[0], projection[1]))
    return to_columns(["fans", "group", "first discriminant", "second discriminant"], rows)


def _histogram_table(panels: list[_Panel], groups: list[str]) -> Columns:
    """Tabulate a histogram of the first discriminant for each panel and group. A panel's groups share their bins."""
    rows = []
    for panel in panels:
        values = panel.projections[:, 0]
        n_bins = min(MAX_BINS, 2 + int(len(values) ** 0.4))  # few fans get few bins, which are less noisy
        edges = np.histogram_bin_edges(values, n_bins)
        centres = (edges[1:] + edges[:-1]) / 2
        for label in np.unique(panel.y):
            counts, _ = np.histogram(values[panel.y == label], edges)
            for centre, fraction in zip(centres, counts / counts.sum(), strict=True):
                rows.append((panel.title, groups[label], centre, fraction))
    return to_columns(["fans", "group", "discriminant", "share of the group"], rows)

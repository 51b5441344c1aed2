"""Run the fan study's default sweeps in plain scikit-learn, and print each model's mean accuracy over its grid.

Usage: sklearn_fans.py GROUPS COMMENTS

GROUPS is JSON, with the subreddits of each of two groups of fans. COMMENTS is a Parquet file, or `-` for JSON lines on
stdin. This script does less than Tastemill, which also chooses a value from each grid inside every fold.
"""

import json
import sys

import duckdb
import numpy as np
from fan_matrix import with_duckdb
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

CLUSTER_COUNTS = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 1500, 2000]
HIDDEN_UNIT_COUNTS = range(10, 141, 10)
FOLDS = 4
STDIN = "read_json('/dev/stdin', format = 'newline_delimited', columns = {author: VARCHAR, subreddit: VARCHAR})"


class Agglomeration(TransformerMixin, BaseEstimator):
    """Sorts binary features by their correlation with the label, and sums them in clusters of equal size."""

    def __init__(self, n_clusters: int = 15) -> None:
        self.n_clusters = n_clusters

    def fit(self, X: csr_matrix, y: np.ndarray) -> "Agglomeration":
        """Assign each feature to a cluster."""
        n_features = X.shape[1]
        frequency = np.asarray(X.mean(axis=0)).ravel()
        correlation = X.T @ (y - y.mean()) / np.sqrt(frequency * (1 - frequency) + 1e-12)  # up to a constant factor
        cluster_by_rank = np.arange(n_features) * self.n_clusters // n_features
        self.membership_ = csr_matrix((np.ones(n_features), (correlation.argsort(), cluster_by_rank)))
        return self

    def transform(self, X: csr_matrix) -> csr_matrix:
        """Sum the features of each cluster."""
        return X @ self.membership_


def main(groups: str, comments: str) -> None:
    """Print a JSON object with each model's accuracy."""
    X, y = _balanced_examples(json.loads(groups), comments)

    agglomeration = make_pipeline(Agglomeration(), LogisticRegression(max_iter=1000))
    rbm = make_pipeline(
        # In float32 and large batches, the RBM is four times as fast as with its defaults, and no less accurate.
        BernoulliRBM(learning_rate=0.05, batch_size=128, random_state=0),
        StandardScaler(),
        LogisticRegression(solver="newton-cholesky"),
    )
    sweeps = {
        "agglomeration": (agglomeration, {"agglomeration__n_clusters": CLUSTER_COUNTS}),
        "rbm": (rbm, {"bernoullirbm__n_components": HIDDEN_UNIT_COUNTS}),
    }

    accuracies = {}
    for name, (pipeline, grid) in sweeps.items():
        search = GridSearchCV(pipeline, grid, cv=StratifiedKFold(FOLDS), n_jobs=-1).fit(X, y)
        accuracies[name] = search.cv_results_["mean_test_score"].mean()
    print(json.dumps(accuracies))


def _balanced_examples(groups: dict[str, list[str]], comments: str) -> tuple[csr_matrix, np.ndarray]:
    """Return as many fans of one group as of the other, shuffled, with a 1 for each subreddit that they comment in."""
    source = STDIN if comments == "-" else f"'{comments}'"
    duckdb.sql(f"SET preserve_insertion_order = false; CREATE TABLE comments AS FROM {source}")
    counts, labels = with_duckdb("comments", groups)

    rng = np.random.default_rng(0)
    smaller_group_size = np.bincount(labels).min()
    kept = [rng.permutation(np.flatnonzero(labels == label))[:smaller_group_size] for label in (0, 1)]
    rows = rng.permutation(np.concatenate(kept))
    return counts[rows].sign().astype(np.float32), labels[rows]


if __name__ == "__main__":
    main(*sys.argv[1:])

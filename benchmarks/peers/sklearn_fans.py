"""The default sweeps in plain scikit-learn: `sklearn_fans.py GROUPS PARQUET`, or `-` for JSON lines on stdin.

Prints each model's mean accuracy over its grid. It chooses no value inside the folds, so it does less than Tastemill.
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

GROUPS = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 1500, 2000]


class Agglomeration(TransformerMixin, BaseEstimator):
    def __init__(self, n=15):
        self.n = n

    def fit(self, X, y):
        used, columns = np.asarray(X.mean(axis=0)).ravel(), X.shape[1]
        phi = X.T @ (y - y.mean()) / np.sqrt(used * (1 - used) + 1e-12)
        self.sums_ = csr_matrix((np.ones(columns), (phi.argsort(), np.arange(columns) * self.n // columns)))
        return self

    def transform(self, X):
        return X @ self.sums_


source = f"'{sys.argv[2]}'"
if sys.argv[2] == "-":
    source = "read_json('/dev/stdin', format = 'newline_delimited', columns = {author: VARCHAR, subreddit: VARCHAR})"
duckdb.sql(f"SET preserve_insertion_order = false; CREATE TABLE comments AS FROM {source}")
X, y = with_duckdb("comments", json.loads(sys.argv[1]))
rng = np.random.default_rng(0)
rows = np.concatenate([rng.permutation(np.flatnonzero(y == label))[: np.bincount(y).min()] for label in (0, 1)])
rows = rng.permutation(rows)
X, y = X[rows].sign().astype(np.float32), y[rows]

# In float32 and large batches, the RBM is four times as fast as with its defaults, and no less accurate.
machine = BernoulliRBM(learning_rate=0.05, batch_size=128, random_state=0)
searches = {
    "agglomeration": (make_pipeline(Agglomeration(), LogisticRegression(max_iter=1000)), {"agglomeration__n": GROUPS}),
    "rbm": (
        make_pipeline(machine, StandardScaler(), LogisticRegression(solver="newton-cholesky")),
        {"bernoullirbm__n_components": range(10, 141, 10)},
    ),
}
results = {
    name: GridSearchCV(*search, cv=StratifiedKFold(4), n_jobs=-1).fit(X, y).cv_results_["mean_test_score"].mean()
    for name, search in searches.items()
}
print(json.dumps(results))

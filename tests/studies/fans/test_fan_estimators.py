"""The fan study's own scikit-learn estimators.

The study's features say which subreddits a person comments in. Agglomeration sums them in groups: `PhiRanking` orders
them by their correlation with the class, and `CoPostingAgglomeration` clusters those that the same people post in.
"""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from tastemill.studies.fans.agglomeration import CoPostingAgglomeration, GroupSums, PhiRanking, phi_coefficients
from tastemill.studies.fans.blend import TasteBlend
from tastemill.studies.fans.boltzmann import DiscriminativeRBM, SparseRBM


@pytest.fixture
def noise():
    """200 examples of 12 binary features, and unrelated labels."""
    rng = np.random.default_rng(0)
    X = (rng.random((200, 12)) < 0.3).astype(float)
    return X, rng.integers(2, size=200)


@pytest.fixture
def two_communities():
    """600 people by 40 subreddits, and the community of each person and subreddit. People mostly post in their own."""
    rng = np.random.default_rng(0)
    person_communities = rng.integers(2, size=600)
    subreddit_communities = np.arange(40) % 2
    posting_rates = np.where(person_communities[:, None] == subreddit_communities, 0.3, 0.01)
    X = (rng.random((600, 40)) < posting_rates).astype(float)
    return X, person_communities, subreddit_communities


def correlations(X, y):
    return np.array([np.corrcoef(column, y)[0, 1] for column in X.T])


@pytest.mark.parametrize(
    "estimator", [PhiRanking(), GroupSums(), CoPostingAgglomeration(), SparseRBM(5), DiscriminativeRBM(5), TasteBlend()]
)
def test_an_estimator_passes_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_phi_is_the_correlation_with_the_class(noise):
    X, y = noise

    assert phi_coefficients(X, y == 1) == pytest.approx(correlations(X, y))


def test_agglomeration_sums_equal_groups_in_the_order_of_phi(noise):
    X, y = noise
    ranked = X[:, np.argsort(correlations(X, y))]
    expected = ranked.reshape(200, 4, 3).sum(axis=2)

    sums = make_pipeline(PhiRanking(), GroupSums(4)).fit_transform(X, y)

    assert np.array_equal(sums, expected)


def test_a_hidden_unit_of_the_rbm_finds_each_persons_community(two_communities):
    X, person_communities, _ = two_communities

    hidden = SparseRBM(2, random_state=0).fit_transform(X)

    assert np.abs(correlations(hidden, person_communities)).max() > 0.9


def test_the_clusters_are_the_communities_of_subreddits(two_communities):
    X, _, subreddit_communities = two_communities
    unrelated_labels = np.random.default_rng(1).integers(2, size=len(X))

    clusters = CoPostingAgglomeration(2, random_state=0).fit(X, unrelated_labels).clusters_

    assert abs(np.corrcoef(clusters, subreddit_communities)[0, 1]) == pytest.approx(1)

"""Fixtures for the tests that run a job on real Dask processes, and disturb it."""

import pytest

import tastemill
from tastemill.sample import write_sample
from tests.cluster.processes import JOB_COMMENTS, JOB_FILES, Processes


@pytest.fixture
def processes(tmp_path):
    """An object that starts schedulers, workers and drivers (`tastemill` commands), which all end with the test."""
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A small job of the fan study, with a sweep, as a dict. Its inputs are the months 2015-05 to 2015-07."""
    dumps = write_sample("comments", tmp_path_factory.mktemp("small"), rows=JOB_COMMENTS, files=JOB_FILES)
    return {
        "study": "fans",
        "name": "job",
        "report": False,
        "inputs": {"comments": dumps[0].parent},
        "options": {"models": ["logistic", "agglomeration"], "agglomeration": {"n": [2, 5]}, "folds": 2},
    }


@pytest.fixture(scope="session")
def reference_lake(job, client, tmp_path_factory):
    """The lake that `job` gives when nothing goes wrong."""
    lake_path = tmp_path_factory.mktemp("reference")
    return tastemill.run(job, set={"lake": lake_path}, client=client, quiet=True).lake

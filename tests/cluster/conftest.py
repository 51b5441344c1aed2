import pytest

from tastemill.sample import write_sample
from tests.cluster.processes import Processes


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A small fan job with steps of every kind."""
    dumps = write_sample("comments", tmp_path_factory.mktemp("small"), rows=60_000, files=3)
    options = {"models": ["logistic", "agglomeration"], "agglomeration": {"n": [2, 5]}, "folds": 2}
    return {
        "study": "fans",
        "name": "job",
        "report": False,
        "inputs": {"comments": dumps[0].parent},
        "options": options,
    }


@pytest.fixture(scope="session")
def undisturbed(job, client, tmp_path_factory):
    import tastemill

    return tastemill.run(job, set={"lake": tmp_path_factory.mktemp("undisturbed")}, client=client, quiet=True).lake

"""Fixtures for the tests of the city study, which predicts a post's city from its text."""

import pandas as pd
import pytest

import tastemill
from tastemill.sample import write_sample


@pytest.fixture(scope="session")
def posts(tmp_path_factory):
    """Return 600 generated posts from the subreddits of four cities. Tests must not change the DataFrame."""
    (file,) = write_sample("posts", tmp_path_factory.mktemp("posts"), 600)
    return pd.read_csv(file)


@pytest.fixture(scope="session")
def run_cities(client, tmp_path_factory):
    """Return a function that runs the study in a new lake, on a path or a DataFrame. Further keywords are options."""

    def run_cities(data, input_name="posts", report=False, **options):
        folder = tmp_path_factory.mktemp("cities")
        if isinstance(data, pd.DataFrame):
            data.to_csv(folder / "posts.csv", index=False)
            data = folder / "posts.csv"
        job = {
            "study": "cities",
            "lake": str(folder / "lake"),
            "inputs": {input_name: data},
            "options": options,
            "report": report,
        }
        return tastemill.run(job, client=client, quiet=True)

    return run_cities

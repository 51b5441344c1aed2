"""Fixtures for building steps, which are cached function calls, in a fresh lake."""

import pytest

from tastemill.cluster import ClusterOptions
from tastemill.engine.builder import open_builder
from tastemill.lake.storage_path import locate


@pytest.fixture
def lake_path(tmp_path):
    """The folder of a lake that does not exist yet."""
    return locate(tmp_path / "lake")


@pytest.fixture
def new_builder(lake_path, client):
    """A function that opens a builder on the test's lake."""

    def new_builder(attempt=None):
        return open_builder(lake_path, ClusterOptions(), client, quiet=True, attempt=attempt)

    return new_builder

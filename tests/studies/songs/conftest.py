"""Fixtures for the valence and hit studies, which both read tables of songs."""

import itertools

import pandas as pd
import pytest

import tastemill
from tastemill.sample import write_sample


@pytest.fixture(scope="session")
def song_files(tmp_path_factory):
    """Generated files, by kind: 1,200 songs, lyrics for about 80% of them, and 300 hits."""
    folder = tmp_path_factory.mktemp("songs")
    rows_by_kind = {"songs": 1200, "lyrics": 1200, "hits": 300}
    return {kind: write_sample(kind, folder, rows)[0] for kind, rows in rows_by_kind.items()}


@pytest.fixture
def songs(song_files):
    """The generated songs as a DataFrame, which a test may change."""
    return pd.read_csv(song_files["songs"])


@pytest.fixture(scope="module")
def run_study(tmp_path_factory, client):
    """A function that runs a study with some inputs and options. A module's runs share a lake, and so its cache."""
    lake = tmp_path_factory.mktemp("lake")
    run_numbers = itertools.count()

    def run_study(study, inputs, **options):
        job = {
            "study": study,
            "name": f"job_{next(run_numbers)}",
            "lake": str(lake),
            "inputs": inputs,
            "options": options,
            "report": False,
        }
        return tastemill.run(job, client=client, quiet=True)

    return run_study

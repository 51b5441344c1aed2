"""A user's own study that is built from the parts in `tastemill.sdk`. `long_posts.py` is the manual's example.

The example predicts whether a post is long. A run's `headline` is its main score.
"""

from pathlib import Path

import pandas as pd
import pytest

import tastemill

EXAMPLE = Path(__file__).with_name("long_posts.py").read_text()
WORDS = list(range(2, 62))  # in each post


@pytest.fixture
def posts(tmp_path):
    file = tmp_path / "posts.csv"
    pd.DataFrame({"id": WORDS, "body": ["yes " * count for count in WORDS]}).to_csv(file, index=False)
    return file


@pytest.fixture
def job_with(tmp_path, posts):
    """Save a module, and return a job file that names its study."""

    def job_with(module):
        (tmp_path / "my_parts.py").write_text(module)
        job = tmp_path / "job.toml"
        job.write_text(f'study = "my_parts:STUDY"\nreport = false\n[inputs]\nposts = "{posts.name}"')
        return job

    return job_with


def test_the_example_trains_and_predicts_with_its_stored_model(job_with, posts, client, capsys):
    run = tastemill.run(job_with(EXAMPLE), client=client, quiet=True)

    predicted = run.predict(posts, client=client)

    assert run.record.headline.value > 0.9
    assert predicted["prediction"].iloc[[0, -1]].tolist() == ["short", "long"]
    assert "fitted again" not in capsys.readouterr().err


def test_of_two_runs_with_the_same_options_the_job_finds_that_of_its_present_code(job_with, client):
    first = tastemill.run(job_with(EXAMPLE), client=client, quiet=True)
    later_version = EXAMPLE.replace('"best", make_naive_bayes', '"best", make_naive_bayes, version=2')
    second = tastemill.run(job_with(later_version), client=client, quiet=True)

    assert first.id != second.id
    assert tastemill.load_run(job_with(EXAMPLE)).id == first.id


def test_a_run_goes_on_predicting_after_its_study_has_lost_an_option(job_with, posts, client):
    with_option = EXAMPLE.replace("    min_length: int", "    unused: int = 0\n    min_length: int")
    tastemill.run(job_with(with_option), client=client, quiet=True)

    assert len(tastemill.load_run(job_with(EXAMPLE)).predict(posts, client=client)) == len(WORDS)

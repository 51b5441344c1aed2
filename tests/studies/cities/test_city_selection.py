"""Which posts the city study selects, and which it keeps within one fold.

The study predicts a post's city, which is its subreddit, from its text. The fixture `posts` is a DataFrame of 600
generated posts from four cities, and `run_cities` runs the study on a DataFrame or a path, with its keywords as
options.
"""

import numpy as np
import pandas as pd
import pytest

import tastemill
from tastemill.learn.examples import concat_blocks
from tastemill.studies.cities import dataset
from tests.dumps import comment, write

QUICK = {"models": ["linear_svm"], "folds": 3}

# The tests share one run, so they should run in one process.
pytestmark = pytest.mark.xdist_group("cities_selection")


@pytest.fixture(scope="module")
def comments():
    """Return 100 ordinary comments for each of four spellings of subreddits, in 40 threads, and some special ones."""
    subreddits = ["Paris", "paris", "北京", "Other"]
    ordinary = []
    for n in range(400):
        subreddit = subreddits[n % 4]
        ordinary.append(comment(n, subreddit=subreddit, link_id=f"t3_{n % 40}", body=f"{subreddit} {n}"))
    unusable = [
        comment(400, subreddit="Paris", body="[deleted]"),
        comment(401, subreddit="Paris", body="[removed]"),
        comment(402, subreddit="Paris", author="AutoModerator"),
        comment(403, subreddit="Paris", body="*I am a bot*"),
    ]
    in_five_threads = [comment(410 + n, subreddit="Paris", link_id=f"t3_{4 * n}", body="Thanks") for n in range(5)]
    return [*ordinary, *unusable, *in_five_threads, comment(500, subreddit="tiny")]


@pytest.fixture(scope="module")
def dump(comments, tmp_path_factory):
    return write(tmp_path_factory.mktemp("comments") / "a.zst", comments)


@pytest.fixture(scope="module")
def comments_run(dump, run_cities):
    return run_cities(dump, "comments", subreddits=["r/PARIS", "北京", "tiny"], **QUICK)


def count_of(run, metric, subset="all"):
    (value,) = [count.value for count in run.record.counts if (count.metric, count.subset) == (metric, subset)]
    return value


def test_subreddits_match_in_any_letter_case(comments_run):
    class_sizes = [count_of(comments_run, "posts", name) for name in comments_run.classes]

    assert class_sizes == [201, 100]  # Paris has both spellings, and one "Thanks"


def test_deleted_comments_and_those_of_bots_are_dropped_and_counted(comments_run):
    assert count_of(comments_run, "deleted_or_empty") == 2
    assert count_of(comments_run, "by_bots") == 2


def test_a_text_that_is_in_several_threads_is_kept_in_only_one(comments_run):
    assert count_of(comments_run, "repeated_in_another_thread") == 4


def test_a_class_that_is_too_small_is_left_out_with_a_note(comments_run):
    assert "Left out as too small: tiny" in comments_run.record.notes[0]


def test_each_thread_stays_within_one_fold(comments_run, comments):
    predictions = comments_run.predictions.merge(pd.DataFrame(comments), on="id")

    folds_per_thread = predictions.groupby("link_id")["fold"].nunique()

    assert folds_per_thread.max() == 1


def test_the_selected_comments_keep_their_own_labels(comments_run):
    # Nearly every comment names its subreddit, so a mix-up of texts and labels would show in the accuracy.
    accuracies = comments_run.metrics.query("model == 'linear_svm' and metric == 'accuracy'")["value"]

    assert accuracies.mean() > 0.98


def test_a_misspelled_subreddit_gets_a_suggestion(dump, run_cities):
    with pytest.raises(tastemill.InputError, match="Did you mean 'Other'"):
        run_cities(dump, "comments", subreddits=["Paris", "otherr"])


def test_a_label_may_have_a_letter_that_python_and_arrow_lower_case_differently(run_cities):
    posts = pd.DataFrame({"body": [f"the tram and you {n}" for n in range(12)], "subreddit": ["İstanbul", "Paris"] * 6})

    run = run_cities(posts, models=["bernoulli_nb"], folds=2)

    assert run.classes == ["İstanbul", "Paris"]


def test_a_sample_does_not_depend_on_the_order_of_the_posts_or_on_their_files(posts, run_cities, monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "POSTS_PER_BLOCK", 100)
    shuffled = posts.sample(frac=1, random_state=0)
    for n in range(3):
        shuffled[n::3].to_json(tmp_path / f"{n}.ndjson", orient="records", lines=True)

    from_one_file = run_cities(posts, per_class=100, **QUICK)
    from_three_files = run_cities(tmp_path / "*.ndjson", per_class=100, **QUICK)

    pd.testing.assert_frame_equal(from_three_files.metrics, from_one_file.metrics)
    assert np.bincount(concat_blocks(from_one_file.examples()).y).tolist() == [100] * 4


def test_of_five_real_subreddits_the_one_that_is_too_small_is_left_out(real_data, run_cities):
    run = run_cities(real_data / "reddit/five_subreddits", "comments", models=["bernoulli_nb"])

    assert run.classes == ["Genealogy", "optometry", "scala", "xkcd"]
    assert "Left out as too small: Cameras" in run.record.notes[0]

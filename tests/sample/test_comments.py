"""Generated comment dumps: their formats, their reproducibility and their proportions.

The fixture `ingest` stores files of comments in the empty `lake`, and `dumps` are generated monthly files. `stored`
reads a table back as dicts.
"""

import numpy as np
import pytest

from tastemill import UsageError
from tastemill.sample import write_sample
from tastemill.sample.comments import FORMATS
from tastemill.sample.community import make_community
from tests.dumps import stored


def test_every_format_holds_the_same_comments(tmp_path, ingest, lake):
    for format in FORMATS:
        files = write_sample("comments", tmp_path / format, rows=2001, format=format, files=2)
        ingest(files, table=format)

    first, *others = [sorted(stored(lake, format), key=lambda row: row["id"]) for format in FORMATS]
    assert len(first) == 2001
    assert all(other == first for other in others)


def test_the_seed_decides_the_bytes(tmp_path):
    def generate(folder, seed):
        (dump,) = write_sample("comments", tmp_path / folder, rows=500, seed=seed)
        return dump.read_bytes()

    first = generate("first", seed=0)

    assert generate("same", seed=0) == first
    assert generate("other", seed=1) != first


def test_an_existing_file_is_not_replaced(tmp_path):
    (tmp_path / "RC_2015-05.zst").write_bytes(b"real data")

    with pytest.raises(UsageError, match="exists"):
        write_sample("comments", tmp_path, rows=500)

    assert (tmp_path / "RC_2015-05.zst").read_bytes() == b"real data"


def test_authors_and_subreddits_have_the_proportions_of_may_2015():
    rows = 2_000_000

    author, subreddit = make_community(rows, seed=0).draw(rows, np.random.default_rng(0))

    *comments_per_author, deleted_comments = np.bincount(author)  # the last author is "[deleted]"
    comments_per_author = np.trim_zeros(np.sort(comments_per_author))  # a dump does not show silent authors
    assert comments_per_author.mean() == pytest.approx(19.8, rel=0.1)
    assert (comments_per_author == 1).mean() == pytest.approx(1 / 3, rel=0.1)
    assert (comments_per_author < 10).mean() == pytest.approx(0.75, rel=0.1)
    assert deleted_comments / rows == pytest.approx(0.06, rel=0.1)

    largest_first = np.sort(np.bincount(subreddit))[::-1]
    assert largest_first[0] / rows == pytest.approx(0.078, rel=0.1)
    assert largest_first[:20].sum() / rows == pytest.approx(0.27, rel=0.1)


def test_comments_are_as_long_as_in_may_2015(dumps, ingest, lake):
    ingest(dumps[0])

    mean_length = lake.read("comments")["body"].str.len().mean().compute()
    assert mean_length == pytest.approx(174, rel=0.05)

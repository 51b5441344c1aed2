import numpy as np
import pytest

from tastemill import UsageError
from tastemill.sample import write_sample
from tastemill.sample.comments import FORMATS
from tastemill.sample.community import community
from tests.dumps import stored


def test_every_format_holds_the_same_comments(tmp_path, ingest, lake):
    for format in FORMATS:
        ingest(write_sample("comments", tmp_path / format, 2001, format=format, files=2), table=format)
    tables = [sorted(stored(lake, format), key=lambda row: row["id"]) for format in FORMATS]
    assert len(tables[0]) == 2001
    assert all(table == tables[0] for table in tables)


def test_the_seed_decides_the_bytes_and_no_file_is_replaced(tmp_path):
    first, same, other = (
        write_sample("comments", tmp_path / name, 500, seed)[0].read_bytes()
        for name, seed in [("a", 0), ("b", 0), ("c", 1)]
    )
    assert first == same != other
    with pytest.raises(UsageError, match="exists"):
        write_sample("comments", tmp_path / "a", 500)


def test_a_month_has_the_proportions_of_may_2015(dumps, ingest, lake):
    author, subreddit = community(2_000_000, seed=0).draw(2_000_000, np.random.default_rng(0))
    *per_author, deleted = np.bincount(author)
    per_author, shares = np.trim_zeros(np.sort(per_author)), np.sort(np.bincount(subreddit))[::-1] / len(author)
    found = [per_author.mean(), (per_author == 1).mean(), (per_author < 10).mean(), deleted / len(author)]
    assert [*found, shares[0], shares[:20].sum()] == pytest.approx([19.8, 1 / 3, 0.75, 0.06, 0.078, 0.27], rel=0.1)
    ingest(dumps[0])
    assert lake.read("comments")["body"].str.len().mean().compute() == pytest.approx(174, rel=0.05)

import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import s3fs

import tastemill
from tastemill import InputError, TastemillError, errors
from tests.dumps import comment, comments, lines, write

OPTIONS = {"groups": {"a": ["a"], "b": ["b"]}, "models": ["logistic"], "folds": 2, "rbm": {}, "agglomeration": {}}


@pytest.fixture
def dump(tmp_path):
    places = ["ab"[n % 2] if n < 40 else f"topic{n % 7}" for n in range(200)]
    records = [comment(n, author=f"author{n % 40}", subreddit=place) for n, place in enumerate(places)]
    return write(tmp_path / "a.zst", lines(records) + b"a bad row\n")


def contents(lake):
    return [lake.read(table).compute().to_csv() for table in ("comments", "rejects", "metrics")]


def test_a_run_killed_at_each_write_in_turn_resumes_to_the_same_result(dump, tmp_path, run, lake):
    run(dump, **OPTIONS)
    expected = contents(lake)
    script = Path(__file__).with_name("stop_at_write.py")
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as victim:
        for stop_at in itertools.count(1):
            stopped = tastemill.Lake(tmp_path / f"lake{stop_at}")
            job = {
                "study": "fans",
                "lake": stopped.url,
                "report": False,
                "inputs": {"comments": str(dump)},
                "options": OPTIONS,
            }
            print(json.dumps([job, stop_at]), file=victim.stdin, flush=True)
            if (status := int(victim.stdout.readline())) != 9:
                break
            if any(Path(stopped.url).glob("comments/*")):
                assert len(pd.read_parquet(f"{stopped.url}/comments")) == 200
            run(dump, lake=stopped, **OPTIONS)
            assert contents(stopped) == expected
            assert not stopped.verify().damage
    assert status == 0
    assert stop_at > 40


def test_an_object_store_that_fails_at_each_write_in_turn_ends_with_the_same_result(
    dump, bucket, run, lake, monkeypatch
):
    run(dump, **OPTIONS)
    expected, call = contents(lake), s3fs.S3FileSystem._call_s3
    writes_left = None

    async def failing(self, method, *arguments, **named):
        nonlocal writes_left
        if writes_left is not None and method.startswith(("put", "copy", "delete")):
            writes_left -= 1
            if writes_left < 0:
                raise OSError("the store is down")
        return await call(self, method, *arguments, **named)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", failing)
    monkeypatch.setattr(errors, "RETRY_SECONDS", ())
    for stop_at in itertools.count(0, 1 if os.environ.get("TASTEMILL_KILLS") else 3):
        stopped, writes_left = tastemill.Lake(f"{bucket}/lake{stop_at}"), stop_at
        try:
            run(dump, lake=stopped, **OPTIONS)
            break
        except (TastemillError, OSError) as error:
            assert "the store is down" in str(error)
        writes_left = None
        run(dump, lake=stopped, **OPTIONS)
        assert contents(stopped) == expected
        assert not stopped.verify().damage
    assert stop_at > 25


def test_an_object_store_serves_inputs_and_never_shows_a_refused_file(tmp_path, bucket, s3_server, client):
    s3_server.pipe(f"{bucket}/dumps/good.zst", write(tmp_path / "good.zst", comments(5)).read_bytes())
    s3_server.pipe(
        f"{bucket}/dumps/bad.zst", write(tmp_path / "bad.zst", lines(comments(5, 9)) + b"{\n" * 30).read_bytes()
    )
    lake = tastemill.Lake(f"{bucket}/lake")
    with pytest.raises(InputError, match="30 bad rows"):
        lake.ingest("comments", f"{bucket}/dumps/*.zst", client=client, quiet=True)
    assert [f"s3://{key}" for key in s3_server.glob(f"{lake.url}/**/*.parquet")] == lake.files("comments")
    assert len(pd.read_parquet(f"{lake.url}/comments".removeprefix("s3://"), filesystem=s3_server)) == 5


def test_two_drivers_on_one_lake_store_everything_once(dump, run, lake):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: run(dump, **OPTIONS), range(2))
    assert first.id == second.id
    assert len(pd.read_parquet(f"{lake.url}/comments")) == 200
    assert len(pd.read_parquet(f"{lake.url}/metrics")) == len(first.metrics)

"""Fixtures for all tests: a cluster, an empty lake, generated inputs, and ways to call Tastemill."""

import os
import shutil
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import tastemill
from tastemill.cluster import Cluster, ClusterOptions
from tastemill.ingest import settling, writer
from tastemill.ingest.readers import delimited, json_lines, lines
from tastemill.sample import write_sample

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=HealthCheck)
settings.load_profile("quick")


# Settings


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_new_files():
    """Turn off ingest's wait to see whether a new file still grows. Every test's files are new."""
    settling.WATCH_SECONDS = 0


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make ingest read and write in tiny blocks, so that a small file crosses many block boundaries."""
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 257)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(lines, "SLICE_BYTES", 100)
    monkeypatch.setattr(writer, "PART_BYTES", 1000)


# Calling Tastemill


@pytest.fixture(scope="session")
def client():
    """The Dask client of a cluster with one worker, which runs inside the tests' process."""
    with Cluster(ClusterOptions(workers=1, threads=2), say=lambda line: None) as cluster:
        yield cluster.client


@pytest.fixture
def lake(tmp_path):
    """An empty lake. It is also the default lake of the commands that `cli` runs."""
    return tastemill.Lake(tmp_path / "lake")


@pytest.fixture
def ingest(lake, client):
    """A function that ingests comments into `lake`: `ingest(paths, **options)`."""
    return partial(lake.ingest, "comments", client=client, quiet=True)


@pytest.fixture
def run(lake, client):
    """A function that runs the fan study on some comments, with small sweeps, and returns the run."""

    def run_fan_study(comments, lake=lake, report=False, **options):
        small_sweeps = {"rbm": {"hidden": [10, 20]}, "agglomeration": {"n": 15}}
        job = {
            "study": "fans",
            "lake": lake.url,
            "report": report,
            "inputs": {"comments": comments},
            "options": small_sweeps | options,
        }
        return tastemill.run(job, client=client, quiet=True)

    return run_fan_study


@pytest.fixture
def cli(tmp_path):
    """A function that runs a `tastemill` command in `tmp_path`, and returns the completed process.

    It asserts that the exit status is `status`, and that no traceback was printed.
    """

    def run_command(*arguments, status=0):
        command = [sys.executable, "-m", "tastemill", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder in which `tastemill demo` ran, and the completed process.

    The demo is slow. Mark each test that uses it with `xdist_group("demo")`, so that it runs in only one process.
    """
    folder = tmp_path_factory.mktemp("demo")
    python = os.environ.get("DEMO_PYTHON", sys.executable)  # CI names one that has the built package installed
    command = [python, "-m", "tastemill", "demo", folder]
    return folder, subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


# Inputs


@pytest.fixture(scope="session")
def dumps(tmp_path_factory):
    """The paths of three generated monthly dumps, each of 100,000 comments."""
    return write_sample("comments", tmp_path_factory.mktemp("dumps"), rows=300_000, files=3)


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """The inputs of a skips job: a generated listening log of about 1,200 sessions, and its tracks."""
    log_file, track_file = write_sample("sessions", tmp_path_factory.mktemp("logs"), rows=20_000)
    return {"sessions": log_file, "tracks": track_file}


@pytest.fixture
def plays(logs):
    """The listening log of `logs`, as a data frame that the test may change."""
    return pd.read_csv(logs["sessions"])


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which lies outside the repository. Without it, the test is skipped."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.exists():
        pytest.skip("the real data is not here")
    return folder


# Other programs


@pytest.fixture(scope="session")
def chromium():
    """The path of Chromium or Chrome. Without one the test is skipped, except in CI, where it fails."""
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program:
        return program
    if os.environ.get("CI"):
        pytest.fail("Chromium is not installed")
    pytest.skip("Chromium is not installed")


@pytest.fixture
def browser(chromium):
    """A headless browser, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def s3_server():
    """The fsspec file system of a mock S3 server on this machine. All `s3://` URLs in this process lead to it."""
    import fsspec.config
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    host, port = server.get_host_and_port()
    fsspec.config.conf["s3"] = {"endpoint_url": f"http://{host}:{port}", "key": "test", "secret": "test"}
    yield fsspec.filesystem("s3", use_listings_cache=False)
    del fsspec.config.conf["s3"]
    server.stop()


@pytest.fixture
def bucket(s3_server):
    """The URL of an empty bucket on the mock S3 server."""
    name = uuid.uuid4().hex
    s3_server.mkdir(name)
    return f"s3://{name}"

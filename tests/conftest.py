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


@pytest.fixture(scope="session", autouse=True)
def files_are_whole():
    """Else each run would watch the files that its test has just written."""
    settling.WATCH_SECONDS = 0


@pytest.fixture(scope="session")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    return program


@pytest.fixture
def browser(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    command = [os.environ.get("DEMO_PYTHON", sys.executable), "-m", "tastemill", "demo", folder]
    return folder, subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


@pytest.fixture(scope="session")
def client():
    with Cluster(ClusterOptions(workers=1, threads=2), say=lambda line: None) as cluster:
        yield cluster.client


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.exists():
        pytest.skip("the real data is not here")
    return folder


@pytest.fixture
def lake(tmp_path):
    return tastemill.Lake(tmp_path / "lake")


@pytest.fixture
def ingest(lake, client):
    return partial(lake.ingest, "comments", client=client, quiet=True)


@pytest.fixture
def run(lake, client):
    def run(comments, lake=lake, report=False, **options):
        options = {"rbm": {"hidden": [10, 20]}, "agglomeration": {"n": 15}, **options}
        job = {
            "study": "fans",
            "lake": lake.url,
            "report": report,
            "inputs": {"comments": comments},
            "options": options,
        }
        return tastemill.run(job, client=client, quiet=True)

    return run


@pytest.fixture(scope="session")
def dumps(tmp_path_factory):
    """Three generated months."""
    return write_sample("comments", tmp_path_factory.mktemp("dumps"), rows=300_000, files=3)


@pytest.fixture
def cli(tmp_path):
    def cli(*arguments, status=0):
        command = [sys.executable, "-m", "tastemill", *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return cli


@pytest.fixture(scope="session")
def s3_server():
    import fsspec.config
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    fsspec.config.conf["s3"] = {"endpoint_url": endpoint, "key": "test", "secret": "test"}
    yield fsspec.filesystem("s3", use_listings_cache=False)
    del fsspec.config.conf["s3"]
    server.stop()


@pytest.fixture
def bucket(s3_server):
    name = uuid.uuid4().hex
    s3_server.mkdir(name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """A generated log of about 1,200 sessions, and its tracks."""
    log, tracks = write_sample("sessions", tmp_path_factory.mktemp("logs"), rows=20_000)
    return {"sessions": log, "tracks": tracks}


@pytest.fixture
def plays(logs):
    return pd.read_csv(logs["sessions"])


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 257)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(lines, "SLICE_BYTES", 100)
    monkeypatch.setattr(writer, "PART_BYTES", 1000)

"""The fixture that unpacks a lake that an earlier release wrote."""

import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def unpack(tmp_path):
    """A function that unpacks the archive of a release, which `write_lake.py` wrote, and returns its folder."""

    def unpack(release):
        with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path

    return unpack

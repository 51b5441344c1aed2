import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def unpack(tmp_path):
    """Unpack the archive of a release, as `write_lake.py` describes it, and return its folder."""

    def unpack(release):
        with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
            archive.extractall(tmp_path, filter="data")
        return tmp_path

    return unpack

"""What a user meets right after installing: the version, and messages about a system that lacks something."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tastemill
from tastemill.sample import write_sample

ROOT = Path(__file__).parents[1]
MISSING_OPENMP = 'raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")'


def test_the_command_prints_the_version_that_the_changelog_starts_with(cli):
    assert cli("--version").stdout == f"tastemill {tastemill.__version__}\n"
    assert (ROOT / "CHANGELOG.md").read_text().startswith(f"# Changelog\n\n## {tastemill.__version__}\n")


def test_every_pinned_version_is_one_that_the_package_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    allowed = {requirement.name: requirement.specifier for requirement in map(Requirement, project["dependencies"])}
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines()]
    assert allowed.keys() <= {pin.name for pin in pins}
    for pin in pins:
        (pinned,) = pin.specifier
        if pin.name in allowed:
            assert pinned.version in allowed[pin.name], pin


def test_a_missing_openmp_library_gives_one_line_that_says_what_to_install(tmp_path):
    (tmp_path / "lightgbm.py").write_text(MISSING_OPENMP)
    (songs,) = write_sample("songs", tmp_path, 200)
    job = tmp_path / "job.toml"
    job.write_text(f'study = "valence"\n[inputs]\nsongs = "{songs}"\n[options]\nmodels = ["lightgbm"]')
    search_path = os.pathsep.join([str(tmp_path), *sys.path])

    command = [sys.executable, "-m", "tastemill", "run", job, "--quiet"]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": search_path}, capture_output=True, text=True)

    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert ("brew install libomp" if sys.platform == "darwin" else "apt install libgomp1") in line


def test_windows_gives_one_line_that_points_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(tastemill.TastemillError, match=r"^[^\n]*use it in WSL\.$"):
        tastemill.Lake("lake")

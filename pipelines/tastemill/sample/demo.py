"""The demo's inputs and job files."""

from __future__ import annotations

import shutil
from pathlib import Path

from tastemill.sample import write_sample

SAMPLES = {"comments": (600_000, 2), "sessions": (70_000, 1)}  # rows and files
JOBS = {
    "fans": """\
# The comments are generated. Name your own dumps here to study real ones.
study = "fans"
lake = "../lake"

[inputs]
comments = "../comments/RC_*.zst"
""",
    "skips": """\
# The logs are generated. Name the real training set here to study it.
study = "skips"
lake = "../lake"

[inputs]
sessions = "../sessions/training_set"
tracks = "../sessions/track_features"
""",
}


def write_demo(folder: Path) -> list[Path]:
    """The job files. What is there already stays as it is: the user may have changed it."""
    for kind, (rows, files) in SAMPLES.items():
        if not (folder / kind).exists():
            unfinished = folder / f".{kind}"
            shutil.rmtree(unfinished, ignore_errors=True)
            write_sample(kind, unfinished, rows, files=files)
            unfinished.rename(folder / kind)
    (folder / "jobs").mkdir(exist_ok=True)
    paths = [folder / "jobs" / f"{study}.toml" for study in JOBS]
    for path, text in zip(paths, JOBS.values(), strict=True):
        if not path.exists():
            path.write_text(text, "utf-8")
    return paths

"""The demo's inputs and job files."""

from __future__ import annotations

import shutil
from pathlib import Path

from tastemill.sample import write_sample

# Rows and files.
SAMPLES = {"comments": (600_000, 2), "sessions": (30_000, 1), "songs": (3000, 1), "lyrics": (3000, 1)}
SAMPLES |= {"hits": (300, 1), "posts": (1000, 1)}
JOB = """\
# The inputs are generated. Name your own files here to study real ones.
study = "{study}"
lake = "../lake"

[inputs]
{inputs}
"""
JOBS = {
    "fans": 'comments = "../comments/RC_*.zst"',
    "skips": 'sessions = "../sessions/training_set"\ntracks = "../sessions/track_features"',
    "valence": 'songs = "../songs"\nlyrics = "../lyrics"',
    "hits": 'hits = "../hits"\ncatalogue = "../songs"',
    "cities": 'posts = "../posts"',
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
    for path, (study, inputs) in zip(paths, JOBS.items(), strict=True):
        if not path.exists():
            path.write_text(JOB.format(study=study, inputs=inputs), "utf-8")
    return paths

"""Writes what `tastemill demo` runs: a sample of each kind, and a job file for each study."""

from __future__ import annotations

import shutil
from pathlib import Path

from tastemill.sample import write_sample

# For each kind of sample: its numbers of rows and of files.
SAMPLE_SIZES = {
    "comments": (600_000, 2),
    "sessions": (30_000, 1),
    "songs": (3000, 1),
    "lyrics": (3000, 1),
    "hits": (300, 1),
    "posts": (1000, 1),
}
JOB_TEMPLATE = """\
# The inputs are generated. Name your own files here to study real ones.
study = "{study}"
lake = "../lake"

[inputs]
{inputs}
"""
STUDY_INPUTS = {
    "fans": 'comments = "../comments/RC_*.zst"',
    "skips": 'sessions = "../sessions/training_set"\ntracks = "../sessions/track_features"',
    "valence": 'songs = "../songs"\nlyrics = "../lyrics"',
    "hits": 'hits = "../hits"\ncatalogue = "../songs"',
    "cities": 'posts = "../posts"',
}


def write_demo(folder: Path) -> list[Path]:
    """Write the samples and the job files, and return the job files.

    A sample or a job file that exists is left alone, since the user may have changed it.
    """
    for kind, (rows, files) in SAMPLE_SIZES.items():
        if not (folder / kind).exists():
            # The folder gets its name last, so that an interrupted sample is not taken for a whole one.
            unfinished = folder / f".{kind}"
            shutil.rmtree(unfinished, ignore_errors=True)
            write_sample(kind, unfinished, rows, files=files)
            unfinished.rename(folder / kind)

    (folder / "jobs").mkdir(exist_ok=True)
    job_files = []
    for study, inputs in STUDY_INPUTS.items():
        job_file = folder / "jobs" / f"{study}.toml"
        if not job_file.exists():
            job_file.write_text(JOB_TEMPLATE.format(study=study, inputs=inputs), "utf-8")
        job_files.append(job_file)
    return job_files

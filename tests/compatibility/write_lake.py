"""Write an archive of a small lake of all five studies, from generated data.

Run it with the release that the archive is to stand for, in an empty folder with a neutral path, since a lake records
the paths of its inputs: `cd /data && python write_lake.py VERSION.tar.xz`.

    jobs/       a job file for each run, a module with a user's own estimators, and the inputs
    jobs/new/   other files to predict on, by job
    jobs/lake/  the lake after those runs
    expected/   each job's metrics, and each model's predictions for the new files
"""

import shutil
import sys
import tarfile
from pathlib import Path

import msgspec

import tastemill
from tastemill.sample import write_sample

OWN_ESTIMATORS = """from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline

on_plays = GaussianNB()
on_words = make_pipeline(CountVectorizer(), MultinomialNB())
"""
# The kind of sample and the rows of each input.
SAMPLES = {
    "comments": ("comments", 6000),
    "logs": ("sessions", 2200),
    "songs": ("songs", 120),
    "lyrics": ("lyrics", 120),
    "hits": ("hits", 40),
    "posts": ("posts", 60),
}
LOGS = {"sessions": "inputs/logs/training_set", "tracks": "inputs/logs/track_features"}
# The study, inputs and options of each job, and the samples that it predicts on.
JOBS = {
    "fans": (
        "fans",
        {"comments": "inputs/comments"},
        {"folds": 2, "subreddits": 30, "per_month": True, "rbm": {"hidden": [4, 8]}, "agglomeration": {"n": [2, 9]}},
        ["comments"],
    ),
    "skips": (
        "skips",
        LOGS,
        {"sessions_per_subset": 100, "best": {"trees": 8}, "chained": {"trees": 3, "rows_per_leaf": 5, "leaves": 4}},
        ["logs"],
    ),
    "valence": ("valence", {"songs": "inputs/songs", "lyrics": "inputs/lyrics"}, {"folds": 2}, ["songs", "lyrics"]),
    "hits": ("hits", {"hits": "inputs/hits", "catalogue": "inputs/songs"}, {"folds": 2}, ["songs"]),
    "cities": ("cities", {"posts": "inputs/posts"}, {"folds": 2}, ["posts"]),
    "own_skips": ("skips", LOGS, {"models": ["mine:on_plays"]}, ["logs"]),
    "own_cities": ("cities", {"posts": "inputs/posts"}, {"folds": 2, "models": ["mine:on_words"]}, ["posts"]),
}


def write_job(name, study, inputs, options, new_samples):
    """Write a job file and the files that it predicts on."""
    job = {"study": study, "report": name == "hits", "inputs": inputs, "options": options}
    Path(f"jobs/{name}.toml").write_bytes(msgspec.toml.encode(job))
    for sample in new_samples:
        kind, rows = SAMPLES[sample]
        write_sample(kind, Path("jobs/new", name), rows // 4, seed=1)
    shutil.rmtree(f"jobs/new/{name}/track_features", ignore_errors=True)


def write_expected(name):
    """Save what a job's run gives. It works on a copy, so that the lake holds no cached predictions."""
    shutil.copytree("jobs", "copy")
    run = tastemill.load_run(f"copy/{name}.toml")
    folder = Path("expected", name)
    folder.mkdir(parents=True)
    run.metrics.to_parquet(folder / "metrics.parquet")
    for model in set(run.metrics["model"]) - {"data"}:
        predictions = run.predict(f"jobs/new/{name}", model=model, quiet=True)
        predictions.to_parquet(folder / f"predicted_{model.replace(':', '.')}.parquet")
    shutil.rmtree("copy")


def strip_owner_and_bytecode(member):
    """Filter a member of the archive: clear its owner, or drop it if it is bytecode."""
    if "__pycache__" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive_path):
    """Generate the inputs, run every job, and archive the lake with the expected results."""
    for sample, (kind, rows) in SAMPLES.items():
        write_sample(kind, Path("jobs/inputs", sample), rows, files=2 if kind == "comments" else 1)
    Path("jobs/mine.py").write_text(OWN_ESTIMATORS)
    for name, job in JOBS.items():
        write_job(name, *job)
        tastemill.run(f"jobs/{name}.toml", quiet=True)
        write_expected(name)
    with tarfile.open(archive_path, "w:xz", preset=9) as archive:
        for folder in ("jobs", "expected"):
            archive.add(folder, filter=strip_owner_and_bytecode)


if __name__ == "__main__":
    main(sys.argv[1])

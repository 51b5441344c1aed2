"""The ready jobs and the manual's examples, on generated files under the names of the real ones."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd

import tastemill
from tastemill.sample import write_sample
from tests.cluster.processes import write_job
from tests.dumps import comment, write
from tests.logs import save_test_pair

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
QUICK = {"fans": ["logistic", "best"], "skips": ["repeat_last"], "valence": ["logistic"], "cities": ["bernoulli_nb"]}
COPIES = {
    "comments/RC_2015-05.zst": ["jobs/dumps/RC_2015-05.zst", "dumps/RC_2015-05.zst", "new/RC_2015-06.zst"],
    "sqlite/RC_2015-05.sqlite": ["jobs/dumps/database.sqlite"],
    "sessions/training_set/log_0_20180715_000000000000.csv": [
        "jobs/dumps/training_set/log.csv",
        "jobs/dumps/log_mini.csv",
    ],
    "sessions/track_features/tf_000000000000.csv": ["jobs/dumps/track_features/tf.csv", "jobs/dumps/tf_mini.csv"],
    "songs/songs.csv": [
        *(f"jobs/data/{name}" for name in ("spotify19k/song_data.csv", "dataset.csv", "billboard/songs.csv")),
        "candidates.csv",
    ],
    "lyrics/lyrics.csv": ["jobs/data/songdata.csv", "jobs/data/billboard/lyrics.csv"],
    "hits/hits.csv": ["jobs/data/TikTok_songs_2019.csv", "playlist.csv", "jobs/playlist.csv"],
    "posts/posts.csv": ["jobs/data/cities/train.csv", "test.csv"],
}


def examples(language):
    return [code for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def lay_out(folder):
    made = folder / "made"
    for kind, rows in {"comments": 30_000, "songs": 300, "lyrics": 300, "hits": 60, "posts": 200}.items():
        write_sample(kind, made / kind, rows)
    write_sample("comments", made / "sqlite", 30_000, format="sqlite")
    log, _ = write_sample("sessions", made / "sessions", 2000, format="csv")
    save_test_pair(pd.read_csv(log), folder / "test_set")
    for original, copies in COPIES.items():
        for copy in copies:
            (folder / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(made / original, folder / copy)
    cities = ["montreal", "melbourne", "london", "paris"]
    write(
        folder / "jobs/dumps/RC_2015-04.zst",
        [comment(n, subreddit=cities[n % 4], link_id=f"t3_{n}") for n in range(80)],
    )
    for file in ROOT.glob("jobs/*.toml"):
        job = tomllib.loads(file.read_text())
        job["options"] = {**job.get("options", {}), "models": QUICK.get(job["study"], ["best"])}
        write_job(folder / "jobs" / file.name, {**job, "report": False})


def test_the_ready_jobs_and_the_manuals_commands_run(tmp_path, client, cli):
    lay_out(tmp_path)
    ids = [tastemill.run(job, client=client, quiet=True).id for job in sorted(tmp_path.glob("jobs/*.toml"))]
    assert len(ids) == len(list(ROOT.glob("jobs/*.toml")))
    (tmp_path / "lake").symlink_to("jobs/lake")
    cli("ingest", "comments", "dumps")
    commands = [line for code in examples("sh") for line in code.splitlines() if line.startswith("tastemill ")]
    assert len(commands) >= 9
    for command in commands:
        cli(*(ids.pop() if word == "ID" else word for word in shlex.split(command, comments=True)[1:]))
    assert len(examples("python")) >= 3
    for code in examples("python"):
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_manuals_links_lead_somewhere():
    for page in PAGES:
        for target, _, heading in (
            link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", page.read_text())
        ):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            if heading:
                assert re.search(rf"^#+ {heading.replace('-', '.')}$", file.read_text(), re.I | re.M), (page, heading)

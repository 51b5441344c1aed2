import json
import shutil
import threading
from pathlib import Path

import pytest

import tastemill
from tastemill.ingest import settling
from tests.cluster.processes import ended, write_job


@pytest.fixture
def folder(job, tmp_path):
    return shutil.copytree(job["inputs"]["comments"], tmp_path / "dumps")


@pytest.fixture
def rerun(job, folder, lake, client):
    def rerun(report=False, **request):
        changes = {"lake": lake.url, "inputs.comments": {"path": folder, **request}, "report": report}
        return tastemill.run(job, set={**changes, "models": ["logistic"]}, client=client, quiet=True)

    return rerun


def comments(run):
    return run.metrics.query("metric == 'comments'")["value"].item()


def test_with_nothing_new_a_run_says_one_line_or_none(job, undisturbed, tmp_path, cli):
    file = write_job(tmp_path / "job.toml", {**job, "lake": undisturbed.url})
    plain, quiet = cli("run", file), cli("run", file, "--quiet")
    assert (plain.stdout, plain.stderr) == (f"Run {undisturbed.runs()[0].id} of job: nothing new\n", "")
    assert (quiet.stdout, quiet.stderr) == ("", "")


def test_every_outlives_a_failed_round_and_ends_cleanly(processes, job, tmp_path):
    file = write_job(tmp_path / "job.toml", {**job, "inputs": {"comments": "later"}})
    driver = processes.driver("run", file, "--every", "1s", "--json", "--quiet")
    rounds = (json.loads(line)["status"] for line in driver.stdout)
    assert next(rounds) == "failed"
    (tmp_path / "later").symlink_to(job["inputs"]["comments"])
    assert [next(status for status in rounds if status != "failed"), next(rounds)] == ["done", "unchanged"]
    driver.terminate()
    assert "No file matches" in ended(driver, status=0)


def test_a_growing_dump_is_left_for_the_next_round(rerun, folder, monkeypatch):
    monkeypatch.setattr(settling, "WATCH_SECONDS", 1)
    dump, whole = folder / "RC_2015-07.zst", threading.Event()
    content = dump.read_bytes()

    def download():
        with dump.open("wb", buffering=0) as file:
            while not whole.wait(0.01):
                file.write(content[file.tell() :][:10])
            file.write(content[file.tell() :])

    dump.write_bytes(b"")
    (folder / "RC_2015-08.zst.part").write_bytes(content[:100])
    (downloader := threading.Thread(target=download)).start()
    try:
        early = rerun()
    finally:
        whole.set()
        downloader.join()
    assert comments(early) == 40_000
    assert [notice.partition(",")[0] for notice in early.notices] == [
        f"{folder}/{name} is still being written" for name in ("RC_2015-07.zst", "RC_2015-08.zst.part")
    ]
    assert comments(rerun()) == 60_000
    with pytest.raises(tastemill.InputError, match="still being written, and there is no other input"):
        rerun(min_age="36500d")


def test_a_dump_that_is_gone_is_reported_and_one_that_is_renamed_is_not(rerun, folder):
    rerun()
    (folder / "RC_2015-05.zst").rename(folder / "may.zst")
    (folder / "RC_2015-06.zst").unlink()
    assert [notice.partition(",")[0] for notice in rerun().notices] == [
        f"{folder}/RC_2015-06.zst was in the last run and is gone"
    ]


def test_exclude_leaves_out_names_and_folders(rerun, folder):
    (folder / "old").mkdir()
    (folder / "old/broken.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    assert comments(rerun(exclude=["*-07.zst", "old/"])) == 40_000
    with pytest.raises(tastemill.InputError, match="`exclude` leaves no file"):
        rerun(exclude="*.zst")


def test_the_latest_report_keeps_its_path_and_charts_the_runs(rerun):
    first, second = rerun(report=True, exclude="*-07*"), rerun(report=True)
    assert first.latest_report == second.latest_report
    page = Path(second.latest_report).read_text()
    assert f"run {second.id}" in page
    assert first.id in page.partition("Across runs")[2]


def test_a_job_that_goes_back_to_an_earlier_run_has_that_as_its_latest(rerun, folder, lake, tmp_path):
    last = (folder / "RC_2015-07.zst").rename(tmp_path / "last.zst")
    earlier = rerun(report=True)
    last = last.rename(folder / "last.zst")
    rerun(report=True)
    last.unlink()
    assert [len(rerun(report=True).notices) for _ in range(2)] == [1, 0]
    assert f"run {earlier.id}" in Path(earlier.latest_report).read_text()
    assert lake.clean(runs_older_than="0s").removed == []
    with pytest.raises(tastemill.InputError):
        rerun(path="nowhere")
    assert (lake.runs()[0].status, "nowhere" in lake.runs()[0].cause) == ("failed", True)

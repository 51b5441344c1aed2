"""A job that runs again and again, from cron or with `--every`, while its folder of dumps changes.

The job's input is three monthly dumps of equal size, `RC_2015-05.zst` to `RC_2015-07.zst`. The fixture `job` is that
job as a dict, `reference_lake` holds its finished run, and `processes` starts commands in the background. A round is
one of the repeated runs, and a run's notices are its warnings to the user.
"""

import json
import shutil
import threading
from pathlib import Path

import pytest

import tastemill
from tastemill.ingest import settling
from tests.cluster.processes import JOB_COMMENTS, JOB_FILES, wait_for_exit, write_job

COMMENTS_PER_DUMP = JOB_COMMENTS // JOB_FILES
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@pytest.fixture
def dump_folder(job, tmp_path):
    """A copy of the job's dumps, which the test may change."""
    return shutil.copytree(job["inputs"]["comments"], tmp_path / "dumps")


@pytest.fixture
def run_job(job, dump_folder, lake, client):
    """A function that runs the job on `dump_folder`. Its keywords, but for `report`, are options of that input."""

    def run_job(report=False, **input_options):
        settings = {
            "lake": lake.url,
            "inputs.comments": {"path": dump_folder, **input_options},
            "report": report,
            "models": ["logistic"],
        }
        return tastemill.run(job, set=settings, client=client, quiet=True)

    return run_job


def count_comments(run):
    return run.metrics.query("metric == 'comments'")["value"].item()


def notice_openings(run):
    """Return each of a run's notices up to its first comma."""
    return [notice.partition(",")[0] for notice in run.notices]


def test_with_nothing_new_a_run_says_one_line_or_none(job, reference_lake, tmp_path, cli):
    job_file = write_job(tmp_path / "job.toml", {**job, "lake": reference_lake.url})

    plain = cli("run", job_file)
    quiet = cli("run", job_file, "--quiet")

    assert plain.stdout == f"Run {reference_lake.runs()[0].id} of job: nothing new\n"
    assert plain.stderr == ""
    assert quiet.stdout == ""
    assert quiet.stderr == ""


def test_every_survives_a_failed_round_and_ends_cleanly(processes, job, tmp_path):
    job_file = write_job(tmp_path / "job.toml", {**job, "inputs": {"comments": "later"}})
    driver = processes.start_driver("run", job_file, "--every", "1s", "--json", "--quiet")
    round_statuses = (json.loads(line)["status"] for line in driver.stdout)
    assert next(round_statuses) == "failed"

    (tmp_path / "later").symlink_to(job["inputs"]["comments"])
    first_success = next(status for status in round_statuses if status != "failed")
    assert first_success == "done"
    assert next(round_statuses) == "unchanged"

    driver.terminate()
    assert "No file matches" in wait_for_exit(driver, status=0)


def test_a_growing_dump_is_left_for_the_next_round(run_job, dump_folder, monkeypatch):
    monkeypatch.setattr(settling, "WATCH_SECONDS", 1)
    growing_dump = dump_folder / "RC_2015-07.zst"
    partial_download = dump_folder / "RC_2015-08.zst.part"
    content = growing_dump.read_bytes()
    growing_dump.write_bytes(b"")
    partial_download.write_bytes(content[:100])
    may_finish = threading.Event()

    def download_slowly():
        with growing_dump.open("wb", buffering=0) as file:
            while not may_finish.wait(0.01):
                file.write(content[file.tell() : file.tell() + 10])
            file.write(content[file.tell() :])

    downloader = threading.Thread(target=download_slowly)
    downloader.start()
    try:
        during_download = run_job()
    finally:
        may_finish.set()
        downloader.join()
    after_download = run_job()

    assert count_comments(during_download) == 2 * COMMENTS_PER_DUMP
    assert notice_openings(during_download) == [
        f"{growing_dump} is still being written",
        f"{partial_download} is still being written",
    ]
    assert count_comments(after_download) == 3 * COMMENTS_PER_DUMP
    with pytest.raises(tastemill.InputError, match="still being written, and there is no other input"):
        run_job(min_age="36500d")


def test_a_dump_that_is_gone_is_reported_and_one_that_is_renamed_is_not(run_job, dump_folder):
    run_job()
    (dump_folder / "RC_2015-05.zst").rename(dump_folder / "may.zst")
    (dump_folder / "RC_2015-06.zst").unlink()

    rerun = run_job()

    assert notice_openings(rerun) == [f"{dump_folder}/RC_2015-06.zst was in the last run and is gone"]


def test_exclude_leaves_out_names_and_folders(run_job, dump_folder):
    (dump_folder / "old").mkdir()
    (dump_folder / "old/broken.zst").write_bytes(ZSTD_MAGIC)

    run = run_job(exclude=["*-07.zst", "old/"])

    assert count_comments(run) == 2 * COMMENTS_PER_DUMP
    with pytest.raises(tastemill.InputError, match="`exclude` leaves no file"):
        run_job(exclude="*.zst")


def test_the_latest_report_keeps_its_path_and_charts_the_runs(run_job):
    first = run_job(report=True, exclude="*-07*")
    second = run_job(report=True)

    assert first.latest_report == second.latest_report
    page = Path(second.latest_report).read_text()
    assert f"run {second.id}" in page
    history_section = page.partition("Across runs")[2]
    assert first.id in history_section


def test_a_job_that_goes_back_to_an_earlier_run_has_that_as_its_latest(run_job, dump_folder, lake, tmp_path):
    # Run on two dumps, then on three, and then on the first two again.
    third_dump = (dump_folder / "RC_2015-07.zst").rename(tmp_path / "last.zst")
    two_dump_run = run_job(report=True)
    third_dump = third_dump.rename(dump_folder / "last.zst")
    run_job(report=True)
    third_dump.unlink()
    back_to_two = run_job(report=True)
    once_more = run_job(report=True)

    assert len(back_to_two.notices) == 1  # that a dump is gone
    assert len(once_more.notices) == 0
    assert f"run {two_dump_run.id}" in Path(two_dump_run.latest_report).read_text()
    assert lake.clean(runs_older_than="0s").removed == []

    # A round that fails before its first step is listed too.
    with pytest.raises(tastemill.InputError):
        run_job(path="nowhere")
    newest = lake.runs()[0]
    assert newest.status == "failed"
    assert "nowhere" in newest.cause

import json
import os
import shutil
from pathlib import Path

import pytest

import tastemill
from tastemill.lake.leases import Attempt, hold_lease
from tastemill.lake.publish import Draft
from tastemill.lake.storage_path import locate
from tests.dumps import comments, lines, write

QUICK = {"models": ["agglomeration"], "agglomeration": {"n": [2, 3]}, "folds": 2}


def files(lake):
    return {path: path.read_bytes() for path in Path(lake.url).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "bytes, not"),
        (lambda file: file.write_bytes(file.read_bytes()[::-1]), "checksum differs"),
        (lambda file: shutil.copy(file, file.with_name("copy.parquet")), "is not Tastemill's"),
        (lambda file: (file.parents[1] / "_receipt.json").write_text("{"), "_receipt.json is damaged"),
        (
            lambda file: (receipt := file.parents[1] / "_receipt.json").write_text(
                receipt.read_text().replace('"rows":5', '"rows":6')
            ),
            "has 5 rows, not 6",
        ),
    ],
)
def test_verify_names_the_damage_to_a_source(harm, problem, ingest, lake, tmp_path):
    (source,) = ingest(write(tmp_path / "a.zst", comments(5)))
    assert lake.verify().damage == []
    harm(Path(lake.files("comments")[0]))
    (damage,) = lake.verify().damage
    assert problem in damage.problem
    assert f"clean --source comments/{source.source}" in damage.remedy or "Move it out" in damage.remedy


def test_following_the_advice_of_verify_rebuilds_the_lake(dumps, run, lake, cli):
    before = run(dumps[0], **QUICK)
    expected, root = before.metrics, Path(lake.url)
    for pattern in ("comments/*/*/*.parquet", "_steps/fan_matrix/*/*.parquet", "metrics/*/*.parquet"):
        next(root.glob(pattern)).write_bytes(b"rot")
    found = json.loads(cli("verify", "--json", status=1).stdout)
    assert len(found["damage"]) == 3
    cli("clean", "--damaged", "--source", before.record.spec.inputs["comments"].sources[0])
    assert run(dumps[0], **QUICK).metrics.equals(expected)
    assert "no damage" in cli("verify").stdout


def test_verify_notes_a_source_that_a_run_read_and_that_is_gone(dumps, run, ingest, lake):
    finished = run(dumps[0], **QUICK)
    (key,) = finished.record.spec.inputs["comments"].sources
    lake.clean(sources=key)
    verified = lake.verify()
    (note,) = verified.notes
    assert verified.damage == []
    assert f"comments/source={key} is gone" in note
    assert finished.id in note
    ingest(dumps[0])
    assert lake.verify().notes == []


def test_clean_takes_dead_staging_and_spares_the_living_and_the_foreign(ingest, lake, tmp_path):
    ingest(write(tmp_path / "a.zst", comments(5)))
    folder, living = locate(lake.url), Attempt()
    (Path(lake.url) / "_staging/notes.txt").write_text("mine")
    with hold_lease(living, folder):
        for owner in (living.id, Attempt().id):
            (dead := Draft.begin(folder, owner)).write("part", b"12345")
        before = files(lake)
        assert lake.clean(dry_run=True).removed[0].bytes == 5
        assert files(lake) == before
        lake.clean()
        assert before.keys() - files(lake).keys() == {Path(dead.folder.path) / "part"}


def test_clean_takes_old_runs_and_their_steps_but_never_a_jobs_newest(dumps, run, lake, client):
    run(dumps[0], **QUICK)
    newest = run(dumps[0], seed=1, **QUICK)
    assert lake.clean(runs_older_than="1h", steps=True).removed == []
    gone = {removal.path.rpartition("/")[0] for removal in lake.clean(runs_older_than="0s", steps=True).removed}
    assert {"metrics", "sweeps", "_steps/fit_point"} <= gone
    assert not gone & {"comments", "_steps/fan_matrix"}
    assert [listed.id for listed in lake.runs()] == [newest.id]
    assert run(dumps[0], seed=1, **QUICK).work == []
    assert len(newest.predict(dumps[1], client=client))


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_source_goes_with_its_rejects(on_disk, tmp_path, bucket, client):
    lake = tastemill.Lake(tmp_path / "lake" if on_disk else f"{bucket}/lake")
    dumps = [write(tmp_path / f"{n}.zst", lines(comments(n, n + 5)) + b"bad\n") for n in (0, 10)]
    first, _ = lake.ingest("comments", dumps, client=client, quiet=True)
    lake.clean(sources=first.source)
    assert {table.table: table.rows for table in lake.status()} == {"comments": 5, "rejects": 1}
    assert lake.verify().damage == []


def test_a_source_that_two_tables_hold_goes_only_from_the_one_that_is_named(ingest, lake, tmp_path):
    dump = write(tmp_path / "a.zst", lines(comments(5)) + b"bad\n")
    (source,), _ = ingest(dump), ingest(dump, table="archive")
    with pytest.raises(tastemill.UsageError, match="Several tables hold"):
        lake.clean(sources=source.source)
    lake.clean(sources=f"archive/{source.source}")
    assert {table.table: table.rows for table in lake.status()} == {"comments": 5, "rejects": 1}
    with pytest.raises(tastemill.UsageError, match="months or minutes"):
        lake.clean(runs_older_than="6M")


def test_on_s3_clean_takes_no_source_unasked_and_nothing_from_a_lake_of_a_like_name(
    tmp_path, bucket, s3_server, client
):
    odd, plain = tastemill.Lake(f"{bucket}/lake[1]"), tastemill.Lake(f"{bucket}/lake1")
    dump = write(tmp_path / "a.zst", comments(5))
    (source,), _ = (lake.ingest("comments", dump, client=client, quiet=True) for lake in (odd, plain))
    s3_server.pipe_file(f"{plain.url}/mine/run=baselinelogistic/part-0.parquet", b"mine")
    s3_server.rm_file(f"{plain.url}/comments/source={source.source}/_receipt.json")
    before = s3_server.find(plain.url)
    plain.clean(damaged=True, steps=True), odd.clean(sources=source.source)
    assert s3_server.find(plain.url) == before
    assert s3_server.find(odd.url) == [f"{odd.url}/_lake.json".removeprefix("s3://")]


def test_clean_leaves_what_tastemill_did_not_write(ingest, lake, tmp_path, cli):
    (source,) = ingest(write(tmp_path / "a.zst", comments(5)))
    (Path(lake.url) / f"comments/source={source.source}/mine.txt").write_text("mine")
    (tmp_path / "elsewhere/_staging" / ("a" * 32)).mkdir(parents=True)
    (Path(lake.url) / "_steps").mkdir()
    (Path(lake.url) / "_steps/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / ("a" * 16)).mkdir()
    cleaned = lake.clean(sources=[source.source], steps=True)
    assert (cleaned.removed, len(cleaned.notes)) == ([], 2)
    assert "There is no lake" in cli("clean", "--lake", "elsewhere", status=2).stderr
    assert len(list((tmp_path / "elsewhere").rglob("*"))) == 3


def test_clean_spares_an_attempt_that_is_just_announcing_itself(ingest, lake, tmp_path, monkeypatch):
    ingest(write(tmp_path / "a.zst", comments(5)))
    replace, cleanings = os.replace, iter([lake.clean])

    def after_a_clean(*paths):
        next(cleanings, list)()
        replace(*paths)

    monkeypatch.setattr(os, "replace", after_a_clean)
    assert ingest(write(tmp_path / "b.zst", comments(5, 8)))[0].rows == 3
    assert next(cleanings, None) is None

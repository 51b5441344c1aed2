"""`formats/N.tar.xz` is a lake of format N, as its first release wrote it from generated data. Never rewrite one."""

import tarfile
from pathlib import Path

import pandas as pd

import tastemill


def test_a_lake_of_format_1_opens_whole(tmp_path, client, dumps):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    lake = tastemill.Lake(tmp_path / "lake")
    rows = {"comments": 2400, "metrics": 68, "rejects": 1, "sessions": 577, "tracks": 150}
    assert {table.table: len(lake.read(table.table).compute()) for table in lake.status()} == rows
    assert lake.verify().damage == []
    runs = {run.job: run.id for run in lake.runs()}
    assert runs == {"fans": "ozapvptgqys4lc5i", "skips": "4vxgucb6u7tescfh"}
    assert lake.compare(*runs.values())

    fans, skips = (tastemill.load_run(tmp_path / f"{job}.toml", runs[job]) for job in ("fans", "skips"))
    assert (len(fans.metrics), len(fans.predictions), len(skips.metrics), len(skips.predictions)) == (32, 320, 36, 586)
    assert len(fans.predict(dumps[0], client=client))
    assert f"{fans.record.headline.value:.3f}" in Path(lake.report(fans.id, client=client)).read_text()
    again = tastemill.run(tmp_path / "skips.toml", set={"report": False}, client=client)
    assert "ingest" not in {work.step for work in again.work}
    pd.testing.assert_frame_equal(again.metrics, skips.metrics)


def test_a_rerun_on_a_lake_of_release_0_2_ingests_nothing(unpack):
    jobs = sorted(unpack("0.2.0").glob("jobs/*.toml"))
    assert len(jobs) == 7
    for job in jobs:
        assert "ingest" not in {work.step for work in tastemill.dry_run(job)}

from pathlib import Path

import tastemill
from tests.dumps import MAY_2015, comment, write


def test_a_short_study_gets_caching_folds_a_report_and_predict(tmp_path, lake, client):
    assert len(Path(__file__).with_name("weekends.py").read_text().splitlines()) <= 30
    # 1 May 2015 was a Friday.
    weekend = [hour // 24 % 7 in (1, 2) for hour in range(600)]
    records = [
        comment(n, author=f"person{n % 50}", created_utc=MAY_2015 + 3600 * n, score=n % 5 + 9 * weekend[n])
        for n in range(600)
    ]
    dump = write(tmp_path / "a.zst", records)
    job = {"study": "tests.sdk.weekends:STUDY", "lake": lake.url, "inputs": {"comments": dump}}
    run = tastemill.run(job, client=client, quiet=True)
    assert run.metrics.query("metric == 'accuracy'")["value"].tolist() == [1] * 10
    assert "Was a comment written at the weekend?" in Path(run.report).read_text()
    assert (run.predict(dump, client=client)["prediction"] == "weekend").tolist() == weekend
    assert tastemill.run(job, client=client).work == []

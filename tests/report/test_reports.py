import json
import re
from pathlib import Path

import pandas as pd
import pytest

import tastemill
from tastemill.sample.demo import write_demo
from tests.dumps import comment, write

FIGURES = {
    "fans": "sweep_agglomeration sweep_rbm subreddits_kept telling_subreddits co_posting lda",
    "skips": "accuracy_by_position calibration feature_importance learning_curve",
    "valence": "roc feature_effects telling_words",
    "hits": "correlations single_features top_songs",
    "cities": "confusion languages telling_words text_steps",
}


def opened(browser, path):
    """The page, offline, once it has loaded without a request or a complaint."""
    page, events = browser.new_context(offline=True).new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(happened))
    page.on("request", lambda request: events.append(request.url))
    page.goto(Path(path).as_uri())
    assert events == [Path(path).as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize("study", FIGURES)
def test_the_demos_reports_open_offline_with_all_their_figures(study, demo, browser):
    folder, _ = demo
    run = tastemill.load_run(next(job for job in write_demo(folder) if job.stem == study))
    page, names = opened(browser, run.report), ["scores", "differences", *FIGURES[study].split()]
    assert page.evaluate("[...document.querySelectorAll('figure')].map(figure => figure.id)") == names
    for name in names:
        assert len(pd.read_csv(Path(run.report).with_name("figures") / f"{name}.csv"))
    text = page.inner_text("body")
    assert re.search(
        rf"best reaches {run.record.headline.value:.3f} .* (above|different from) the 0\.\d+ of the base", text
    )
    assert all(fact in text for fact in ("generated", f'study = "{study}"', "scikit-learn 1.", "ingest"))
    assert study != "fans" or "sample." not in page.content()


def test_input_text_stays_text_and_no_user_is_named(tmp_path, lake, client, browser):
    evil = '</td><img src=x onerror="alert(1)">$\\x$\x01'
    places = [evil, "u_someone", "b"]
    records = [comment(n, author=f"person{n % 90}", subreddit=places[n % 3]) for n in range(90)]
    records += [comment(n, author=f"person{n % 90}", subreddit=f"=<b>{n % 3}{n % 4}") for n in range(90, 800)]
    groups = {"<script>alert(1)</script>": [evil], "u_someone": ["u_someone"], "b": ["b", "u_nobody"]}
    options = {"groups": groups, "exclude_authors": ["person7"], "models": ["logistic"]}
    job = {
        "study": "fans",
        "name": "../<i>",
        "lake": lake.url,
        "inputs": {"comments": write(tmp_path / "a.gz", records)},
    }
    run = tastemill.run({**job, "options": options}, client=client, quiet=True)
    page = opened(browser, run.latest_report)
    assert Path(run.latest_report).parent == Path(lake.url) / "_reports/jobs"
    assert "<script>alert(1)</script>" in page.inner_text("body")
    assert page.locator("script, i, b").count() == 0
    written = "".join(file.read_text() for file in Path(run.report).parent.rglob("*.*"))
    assert not re.findall(r"person\d|someone|nobody", written)
    assert "\"'=<b>" in written


def test_runs_lists_and_compares_and_report_writes_a_missing_page(dumps, run, cli):
    first, second = run(dumps[0], models=["logistic"]), run(dumps[:2], models=["logistic"], logistic={"C": 0.1})
    assert [line.split()[0] for line in cli("runs").stdout.splitlines()] == ["run", second.id, first.id]
    found = json.loads(cli("runs", first.id[:6], second.id, "--json").stdout)["differences"]
    values = {(row["kind"], row["name"].split()[0]): row["values"] for row in found}
    assert values["option", "logistic.C"] == [1, 0.1]
    assert values["input", "comments"] == [None, dumps[1].name]
    assert ("score", "logistic") in values
    assert ("option", "seed") not in values
    assert first.report is None
    assert cli("report", first.id).stdout.strip() == first.report
    assert "telling_subreddits" in Path(first.report).read_text()

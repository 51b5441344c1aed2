"""Reports, as a real browser shows them, and the commands `runs` and `report`.

The fixture `demo` has the folder in which `tastemill demo` ran every study, and `browser` is a headless Chromium. `run`
runs the fan study on comments, with its keywords as options, `dumps` are three generated months of 100,000 comments
each, and `cli` runs a `tastemill` command and checks its exit status.
"""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import tastemill
from tastemill.sample.demo import write_demo
from tests.dumps import comment, write

# The ids of each study's own figures, in the order of its report.
FIGURES = {
    "fans": "sweep_agglomeration sweep_rbm subreddits_kept telling_subreddits co_posting lda",
    "skips": "accuracy_by_position calibration feature_importance learning_curve",
    "valence": "roc feature_effects telling_words",
    "hits": "correlations single_features top_songs",
    "cities": "confusion languages telling_words text_steps",
}


def open_offline(browser, path):
    """Open a page, and check that it loads whole without a further request, a dialog or an error."""
    page = browser.new_context(offline=True).new_page()
    problems = []
    requested_urls = []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: requested_urls.append(request.url))

    page.goto(Path(path).as_uri())

    assert (problems, requested_urls) == ([], [Path(path).as_uri()])
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize("study", FIGURES)
def test_the_demos_reports_open_offline_with_all_their_figures(study, demo, browser):
    folder, _ = demo
    run = tastemill.load_run(next(job for job in write_demo(folder) if job.stem == study))

    page = open_offline(browser, run.report)

    figure_names = ["scores", "differences", *FIGURES[study].split()]
    assert page.evaluate("[...document.querySelectorAll('figure')].map(figure => figure.id)") == figure_names
    for name in figure_names:
        assert len(pd.read_csv(Path(run.report).with_name("figures") / f"{name}.csv"))

    text = page.inner_text("body")
    finding = rf"best reaches {run.record.headline.value:.3f} .* (above|different from) the 0\.\d+ of the baseline"
    assert re.search(finding, text)
    for fact in ("generated", f'study = "{study}"', "scikit-learn 1.", "ingest"):
        assert fact in text
    if study == "fans":
        assert "sample." not in page.content()  # how the name of each generated author starts


def test_input_text_stays_text_and_no_user_is_named(tmp_path, lake, client, browser):
    markup = '</td><img src=x onerror="alert(1)">$\\x$\x01'  # HTML, Matplotlib's mathtext and a control character
    group_subreddits = [markup, "u_someone", "b"]
    in_groups = [comment(n, author=f"person{n}", subreddit=group_subreddits[n % 3]) for n in range(90)]
    elsewhere = [comment(n, author=f"person{n % 90}", subreddit=f"=<b>{n % 3}{n % 4}") for n in range(90, 800)]
    groups = {"<script>alert(1)</script>": [markup], "u_someone": ["u_someone"], "b": ["b", "u_nobody"]}
    job = {
        "study": "fans",
        "name": "../<i>",
        "lake": lake.url,
        "inputs": {"comments": write(tmp_path / "a.gz", in_groups + elsewhere)},
        "options": {"groups": groups, "exclude_authors": ["person7"], "models": ["logistic"]},
    }

    run = tastemill.run(job, client=client, quiet=True)

    page = open_offline(browser, run.latest_report)
    assert Path(run.latest_report).parent == Path(lake.url) / "_reports/jobs"
    assert "<script>alert(1)</script>" in page.inner_text("body")
    assert page.locator("script, i, b").count() == 0
    all_written_text = "".join(file.read_text() for file in Path(run.report).parent.rglob("*.*"))
    assert not re.findall(r"person\d|someone|nobody", all_written_text)
    assert "\"'=<b>" in all_written_text  # in CSV, an apostrophe keeps it from being a formula


def test_runs_are_listed_newest_first_and_compared_by_what_differs(dumps, run, cli):
    first = run(dumps[0], models=["logistic"])
    second = run(dumps[:2], models=["logistic"], logistic={"C": 0.1})

    listing = cli("runs").stdout
    differences = json.loads(cli("runs", first.id[:6], second.id, "--json").stdout)["differences"]

    assert [line.split()[0] for line in listing.splitlines()] == ["run", second.id, first.id]
    values = {(row["kind"], row["name"].split()[0]): row["values"] for row in differences}
    assert values["option", "logistic.C"] == [1, 0.1]
    assert values["input", "comments"] == [None, dumps[1].name]
    assert ("score", "logistic") in values
    assert ("option", "seed") not in values


def test_the_command_report_writes_the_full_page_of_a_run_that_has_none(dumps, run, cli):
    without_report = run(dumps[0], models=["logistic"])
    assert without_report.report is None

    printed_path = cli("report", without_report.id).stdout.strip()

    assert printed_path == without_report.report
    assert "telling_subreddits" in Path(printed_path).read_text()

"""A user's own study, made with `tastemill.sdk`. `weekends.py` is the example that the manual shows.

The example predicts from a comment's features, such as its score, whether it was written at the weekend, and groups the
comments by author. Tests vary it by replacing parts of its text. A run's `headline` is its main score, and its `work`
lists the steps that were not cached.
"""

import re
from pathlib import Path

import pandas
import pytest
import sklearn

import tastemill
from tastemill import sdk
from tests.dumps import MAY_2015, comment, write

EXAMPLE = Path(__file__).with_name("weekends.py").read_text()
MANUAL_PAGE = (Path(__file__).parents[2] / "docs/studies.md").read_text()
COMMENTS = 600
# There is a comment each hour from 1 May 2015, which was a Friday.
IS_WEEKEND = [hour // 24 % 7 in (1, 2) for hour in range(COMMENTS)]


@pytest.fixture
def dump(tmp_path):
    """Comments by 50 authors, whose score gives the weekend away."""
    records = []
    for n in range(COMMENTS):
        weekend_bonus = 9 if IS_WEEKEND[n] else 0
        score = n % 5 + weekend_bonus
        records.append(comment(n, author=f"person{n % 50}", created_utc=MAY_2015 + 3600 * n, score=score))
    return write(tmp_path / "a.zst", records)


@pytest.fixture
def run_study(tmp_path, dump, client):
    """Save a module beside a job file that names its study, and run the job."""

    def run_study(module, report=False):
        (tmp_path / "my_study.py").write_text(module)
        (tmp_path / "job.toml").write_text(f'study = "my_study:STUDY"\n[inputs]\ncomments = "{dump.name}"')
        return tastemill.run(tmp_path / "job.toml", set={"report": report}, client=client, quiet=True)

    return run_study


def test_the_example_is_the_manuals_and_needs_thirty_lines_and_only_the_sdk():
    assert EXAMPLE in MANUAL_PAGE
    assert len(EXAMPLE.splitlines()) <= 30
    assert re.findall(r"tastemill[\w.]*", EXAMPLE) == ["tastemill.sdk"]


def test_the_manual_names_all_that_the_sdk_has():
    assert [name for name in sdk.__all__ if f"`{name}`" not in MANUAL_PAGE] == []


def test_a_study_gets_scores_a_report_predictions_and_caching(run_study, dump, client):
    run = run_study(EXAMPLE, report=True)

    assert run.metrics.query("model == 'best' and metric == 'accuracy'")["value"].tolist() == [1] * 5
    assert "Was a comment written at the weekend?" in Path(run.report).read_text()
    assert (run.predict(dump, client=client)["prediction"] == "weekend").tolist() == IS_WEEKEND
    assert run_study(EXAMPLE, report=True).work == []


def test_each_group_stays_within_one_fold(run_study):
    (block,) = run_study(EXAMPLE).examples()
    authors_and_folds = set(zip(block.groups.to_pylist(), block.folds, strict=True))
    assert len(authors_and_folds) == 50


def test_an_edit_of_the_features_gives_a_new_run_and_never_uses_the_old_model(
    run_study, dump, tmp_path, client, capsys
):
    with_score = run_study(EXAMPLE)

    without_score = run_study(EXAMPLE.replace('comments["score"]', "0"))
    predicted = tastemill.load_run(tmp_path / "job.toml", with_score.id).predict(dump, client=client)

    assert without_score.record.headline.value < 0.8 < with_score.record.headline.value
    assert "the study's features have changed" in capsys.readouterr().err
    assert predicted.equals(without_score.predict(dump, client=client))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('comments["score"]', 'comments["karma"]', "`dataset` failed: KeyError: 'karma'"),
        ('True: "weekend"', 'True: "holiday"', "'holiday', which is none of the classes"),
    ],
)
def test_a_mistake_in_the_function_is_named(right, wrong, message, run_study):
    with pytest.raises(tastemill.TastemillError, match=message):
        run_study(EXAMPLE.replace(right, wrong))


def test_after_upgrades_the_stored_model_is_still_used(run_study, dump, tmp_path, client, monkeypatch, capsys):
    run_study(EXAMPLE)
    for library in (tastemill, pandas, sklearn, sklearn.base):
        monkeypatch.setattr(library, "__version__", "99.0")
    (tmp_path / "my_study.py").write_text(EXAMPLE + "# So that the module is imported again.\n")

    tastemill.load_run(tmp_path / "job.toml").predict(dump, client=client)

    assert "fitted again" not in capsys.readouterr().err


def test_an_edited_metric_is_measured_again(run_study):
    def with_metric(comparison):
        metric = f"lambda outcome: 1.0 * (outcome.y {comparison} outcome.prediction)"
        return EXAMPLE.replace("    models=", f'    metrics={{"mine": {metric}}},\n    models=')

    assert [run_study(with_metric(comparison)).record.headline.value for comparison in ("==", "!=")] == [1, 0]


def test_classes_may_be_numbers_and_examples_may_have_ids_of_their_own(run_study, dump, client):
    module = EXAMPLE.replace('"weekday"', "0").replace('"weekend"', "1")
    module = module.replace("groups=", 'ids=comments["author"] + " " + comments["id"], groups=')

    predicted = run_study(module).predict(dump, client=client)

    assert list(predicted) == ["id", "prediction", "p_0", "p_1"]
    assert predicted["id"].str.fullmatch(r"person\d+ \w+").all()


def test_new_rows_that_give_other_features_are_refused(run_study, tmp_path, client):
    run = run_study(EXAMPLE.replace("Dataset(X,", "Dataset(pd.get_dummies(X, columns=['hour']),"))
    one_hour_only = write(tmp_path / "new.zst", [comment(0)])

    with pytest.raises(tastemill.InputError, match="differ in the features hour_"):
        run.predict(one_hour_only, client=client)

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import precision_recall_fscore_support

import tastemill
from tastemill.features.word_counts import WordCounts
from tastemill.learn.examples import concat_blocks
from tastemill.sample import write_sample
from tastemill.studies import cities
from tastemill.studies.cities import dataset
from tastemill.studies.cities.features import prepared
from tastemill.studies.cities.nbsvm import _views
from tastemill.studies.cities.options import Text
from tests.dumps import comment, write

QUICK = {"models": ["linear_svm"], "folds": 3}


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    return pd.read_csv(write_sample("posts", tmp_path_factory.mktemp("posts"), 600)[0])


@pytest.fixture
def study(lake, client, tmp_path):
    def study(given, name="posts", report=False, **options):
        if isinstance(given, pd.DataFrame):
            given.to_csv(given := tmp_path / "posts.csv", index=False)
        job = {"study": "cities", "lake": lake.url, "inputs": {name: given}, "options": options, "report": report}
        return tastemill.run(job, client=client, quiet=True)

    return study


def accuracies(run):
    return run.metrics.query("metric == 'accuracy'").groupby("model")["value"].mean()


@pytest.mark.parametrize(
    ("body", "words", "language"),
    [
        ("It?s the dogs &amp;amp; you that ran to https://www.bbc.com/news, u/someone", "dog run bbc news", "English"),
        ("Aujourd?hui l?été est arrivé à Montréal et nous mangeons", "aujourd hui arriver montréal manger", "French"),
        ("Die Häuser in dieser Straße sind sehr schön", "die häuser in dieser straße sind sehr schön", "other"),
        ("我爱北京 £5", "我 爱 北 京 £ 5", "other"),
        ("???", "", "other"),
    ],
)
def test_text_is_mended_detected_thinned_and_lemmatised(body, words, language):
    (found,) = prepared(pa.table({"body": [body]}), Text()).to_pylist()
    assert (found["words"], found["language"]) == (words, language)


def test_each_step_can_be_switched_off():
    found = prepared(pa.table({"body": ["It?s les dogs &amp; cats"]}), Text(False, False, False, False))
    assert found.to_pylist() == [
        {"text": "It?s les dogs &amp; cats", "words": "it s les dogs amp cats", "language": "English"}
    ]


TEXTS = st.lists(st.text("abé北 ", max_size=25), min_size=1, max_size=8).map(lambda texts: [*texts, "a a ab", "b"])


@given(texts=TEXTS, new=TEXTS)
def test_words_are_counted_as_by_scikit_learn(texts, new):
    ours, theirs = WordCounts(max_fraction=0.95), CountVectorizer(analyzer=str.split, max_df=0.95)
    assert np.array_equal(ours.fit_transform(texts).toarray(), theirs.fit_transform(texts).toarray())
    assert np.array_equal(ours.transform(new).toarray(), theirs.transform(new).toarray())


@given(texts=TEXTS)
def test_two_posts_share_as_many_character_grams_as_by_scikit_learn(texts):
    ours = _views(pd.DataFrame({"text": texts, "words": texts}))[2]
    theirs = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), binary=True).fit_transform(texts)
    assert np.array_equal((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray())


def test_every_model_finds_the_signal_and_the_report_counts_truth_by_prediction(posts, study):
    uneven = posts[(posts["subreddit"] != "London") | (posts.index < 60)][::-1]
    run = study(uneven, report=True, folds=3, thresholds=True)
    assert (len(accuracies(run)), accuracies(run).min() > 0.42) == (7, True)
    rows = run.predictions.query("model == 'best'")
    cells = pd.read_csv(Path(run.report).with_name("figures") / "confusion.csv").query("model == 'best' and posts > 0")
    assert cells.set_index(["true class", "predicted class"])["posts"].to_dict() == (
        rows.groupby(["truth", "prediction"]).size().to_dict()
    )
    first = rows.query("fold == 0")
    expected = precision_recall_fscore_support(first["truth"], first["prediction"], labels=run.classes, zero_division=0)
    found = run.metrics.query("model == 'best' and fold == 0").pivot(index="metric", columns="subset", values="value")
    assert found.loc[["precision", "recall", "f1"], run.classes].to_numpy() == pytest.approx(np.array(expected[:3]))


def test_on_shuffled_labels_every_model_is_at_chance_even_with_repeated_posts(posts, study):
    shuffled = posts[["body"]].assign(subreddit=np.random.default_rng(0).permutation(posts["subreddit"]))
    found = accuracies(study(pd.concat([shuffled, shuffled]), folds=3))
    assert (found - 0.25).abs().max() < 3 * np.sqrt(0.25 * 0.75 / len(posts))


def test_the_result_ignores_the_order_and_the_cut_of_the_input(posts, study, monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "BLOCK_POSTS", 100)
    whole = study(posts, per_class=100, **QUICK)
    for n in range(3):
        posts.sample(frac=1, random_state=0)[n::3].to_json(tmp_path / f"{n}.ndjson", orient="records", lines=True)
    pd.testing.assert_frame_equal(study(tmp_path / "*.ndjson", per_class=100, **QUICK).metrics, whole.metrics)
    assert np.bincount(concat_blocks(whole.examples()).y).tolist() == [100] * 4


def test_comments_are_sampled_without_bots_and_the_deleted_and_threads_stay_whole(study, tmp_path):
    names = ["Paris", "paris", "北京", "Other"]
    records = [
        comment(n, subreddit=names[n % 4], link_id=f"t3_{n % 40}", body=f"{names[n % 4]} {n}") for n in range(400)
    ]
    odd = [{"body": "[deleted]"}, {"body": "[removed]"}, {"author": "AutoModerator"}, {"body": "*I am a bot*"}]
    records += [comment(400 + n, subreddit="Paris", **fields) for n, fields in enumerate(odd)]
    records += [comment(410 + n, subreddit="Paris", link_id=f"t3_{4 * n}", body="Thanks") for n in range(5)]
    dump = write(tmp_path / "a.zst", [*records, comment(500, subreddit="tiny")])
    run = study(dump, "comments", subreddits=["r/PARIS", "北京", "tiny"], **QUICK)
    counts = {(count.metric, count.subset): count.value for count in run.record.counts}
    assert [counts["posts", name] for name in run.classes] == [201, 100]
    assert [counts[name, "all"] for name in ("deleted_or_empty", "by_bots", "repeated_in_another_thread")] == [2, 2, 4]
    assert "Left out as too small: tiny" in run.record.notes[0]
    assert run.predictions.merge(pd.DataFrame(records), on="id").groupby("link_id")["fold"].nunique().max() == 1
    assert accuracies(run)["linear_svm"] > 0.98
    with pytest.raises(tastemill.InputError, match="Did you mean 'Other'"):
        study(dump, "comments", subreddits=["Paris", "otherr"])


def test_an_authors_name_that_people_type_is_no_telling_word(study, tmp_path):
    typed = ["Quiet_Zebras's", r"_quiet\_zebras_", "(KOALA99)"]
    records = [comment(n, subreddit="a", link_id=f"t3_{n}", body=f"tram {typed[n % 3]} {n}") for n in range(30)]
    records += [comment(n, subreddit="b", link_id=f"t3_{n}", body=f"ferry {n}") for n in range(30, 60)]
    for n, (author, subreddit) in enumerate({"Quiet_Zebras": "a", "koala99": "b", "ferry": "elsewhere"}.items()):
        records.append(comment(60 + n, author=author, subreddit=subreddit, body="[removed]"))
    options = {"subreddits": ["a", "b"], "models": ["bernoulli_nb"], "folds": 2, "text": {"detect_language": False}}
    run = study(write(tmp_path / "a.zst", records), "comments", report=True, **options)
    telling = pd.read_csv(Path(run.report).with_name("figures") / "telling_words.csv")
    assert telling["word"].tolist() == ["tram", "ferry"]


def test_a_large_corpus_holds_out_one_share(posts, study, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_FOLDED", 100)
    run = study(posts, models=["incremental", "logistic"], most_posts=200)
    assert run.metrics["fold"].max() == 0
    assert "one share in 10" in run.record.notes[0]


def test_predict_keeps_the_rows_and_can_write_a_submission(posts, study, tmp_path, client, monkeypatch):
    monkeypatch.setattr(cities, "ROWS_PER_SHARE", 1)
    run = study(posts, models=["best"], folds=2)
    new = posts[::-7].assign(id=lambda frame: "00" + frame["id"])[["id", "body"]]
    new.iloc[3, 1] = ""
    new.to_csv(tmp_path / "test.csv", index=False)
    run.save_predictions(tmp_path / "test.csv", tmp_path / "out.csv", submission=True, client=client)
    found = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert (list(found), found["id"].tolist()) == (["id", "subreddit"], new["id"].tolist())
    assert (found["subreddit"] == posts["subreddit"][::-7].to_numpy()).mean() > 0.9
    (tmp_path / "bare.csv").write_text("text,other\nhello,1\ntoo,many,cells\nbye,2\n")
    bare = run.predict(tmp_path / "bare.csv", client=client)
    assert (bare["id"].tolist(), bare["prediction"].isna().tolist()) == (["0", "1", "2"], [False, True, False])
    pd.DataFrame({"body": ["hello", None, "bye"]}).to_csv(tmp_path / "gap.csv", index=False)
    pd.testing.assert_frame_equal(run.predict(tmp_path / "gap.csv", client=client), bare)


def test_a_class_of_ten_is_in_every_fold_and_gets_its_true_precision(posts, study):
    rare = pd.DataFrame({"body": [f"quokka wombat {n}" for n in range(10)], "subreddit": "Perth"})
    run = study(pd.concat([posts[["body", "subreddit"]][:207], rare]), models=["best"])
    assert run.metrics.query("subset == 'Perth' and metric == 'precision'")["value"].tolist() == [1] * 10


def test_real_posts_keep_their_accents_and_reach_their_scores(real_data, study):
    for name, least in {"melbourne": 0.75, "toronto": 0.71}.items():
        run = study(real_data / f"cities/{name}/train.csv", models=["best"])
        assert concat_blocks(run.examples()).X["text"].str.contains("Montréal").any()
        assert accuracies(run)["best"] > least
    five = study(real_data / "reddit/five_subreddits", "comments", models=["bernoulli_nb"])
    assert five.classes == ["Genealogy", "optometry", "scala", "xkcd"]
    assert "Left out as too small: Cameras" in five.record.notes[0]

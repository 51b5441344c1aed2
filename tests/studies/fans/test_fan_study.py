import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import tastemill
from tastemill import InputError
from tastemill.learn.examples import concat_blocks
from tastemill.studies import fans as study
from tastemill.studies.fans import features
from tastemill.studies.fans.agglomeration import CoPostingAgglomeration, GroupSums, PhiRanking, phi
from tastemill.studies.fans.blend import TasteBlend
from tastemill.studies.fans.boltzmann import DiscriminativeRBM, SparseRBM
from tastemill.studies.fans.options import FanOptions
from tests.dumps import MAY_2015, comment, write

MODELS = ["logistic", "agglomeration", "clustered", "rbm", "discriminative_rbm", "incremental", "best"]


def as_dump(path, pairs):
    return write(path, [comment(n, author=author, subreddit=place) for n, (author, place) in enumerate(pairs)])


def counts(run):
    data = run.metrics.query("model == 'data'")
    return dict(zip(zip(data["metric"], data["subset"], strict=True), data["value"], strict=True))


def accuracies(run):
    return run.metrics.query("metric == 'accuracy' and subset == 'all'").groupby("model")["value"].mean()


def naive_matrix(frame, groups, min_comments, most):
    frame = frame.drop_duplicates("id").assign(subreddit=frame["subreddit"].str.lower())
    frame = frame[~frame["author"].isin(["[deleted]", "AutoModerator", "Spammer"])]
    table = pd.crosstab(frame["author"], frame["subreddit"])
    in_group = pd.DataFrame({name: table[places].sum(axis=1) for name, places in groups.items()})
    loyal = ((in_group > 0).sum(axis=1) == 1) & (in_group.max(axis=1) >= min_comments) & (table["tracked"] == 0)
    several = ((in_group > 0).sum(axis=1) > 1).sum()
    table = table.loc[loyal, table.columns.str.startswith("topic")]
    users = (table > 0).sum().sort_values(ascending=False, kind="stable")
    table = table[users[users > 0].index[:most]]
    table = table[table.any(axis=1)]
    return table, in_group.idxmax(axis=1)[table.index], in_group[loyal].idxmax(axis=1).value_counts(), several


@given(seed=st.integers(0, 999), min_comments=st.integers(1, 2), most=st.integers(4, 30), three=st.booleans())
def test_the_matrix_equals_a_naive_one(seed, min_comments, most, three, tmp_path_factory, run, monkeypatch):
    monkeypatch.setattr(features, "BLOCK_FANS", 16)
    monkeypatch.setattr(study, "STRETCH_ROWS", 1)
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("matrix")
    groups = {"a": ["a1", "a2"], "b": ["b1"], **({"c": ["c1"]} if three else {})}
    authors = [f"author{n}" for n in range(200)] + ["[deleted]", "AutoModerator", "Spammer"]
    places = ["a1", "A2", "b1", "B1", "c1", "tracked", "excluded", "u_me", "Topic1", *(f"topic{n}" for n in range(20))]
    pairs = [(rng.choice(authors), rng.choice(places)) for _ in range(1200)]
    records = [
        comment(n, author=author, subreddit=place, created_utc=MAY_2015 + 3000 * n)
        for n, (author, place) in enumerate(pairs[index] for index in rng.integers(len(pairs), size=2400))
    ]
    dumps = [write(folder / "early.zst", records[:1500]), write(folder / "late.gz", records[1000:])]
    shouted = {name: [f"r/{place.upper()}" for place in places] for name, places in groups.items()}
    options = {"also_tracked": ["Tracked"], "exclude": ["EXCLUDED", "c1"], "exclude_authors": ["spammer"], "folds": 2}
    lake = tastemill.Lake(folder / "lake")
    result = run(
        dumps, lake=lake, groups=shouted, min_comments=min_comments, subreddits=most, models=["logistic"], **options
    )

    expected, labels, fans, several = naive_matrix(pd.DataFrame(records), groups, min_comments, most)
    blocks, names = list(result.examples()), [name.lower() for name in result.feature_names]
    found = pd.concat(pd.DataFrame(block.X.toarray(), block.ids.to_pylist(), names) for block in blocks)
    y = pd.Series(np.array(result.classes)[np.concatenate([block.y for block in blocks])], found.index)
    pd.testing.assert_frame_equal(found.sort_index(), expected, check_dtype=False, check_names=False)
    assert y.to_dict() == labels.to_dict()
    assert {name: counts(result)["fans", name] for name in groups} == fans.to_dict()
    assert counts(result)["comments", "all"] == len(records)
    assert counts(result)["in_several_groups", "all"] == several
    assert y[np.concatenate([block.folds for block in blocks]) >= 0].value_counts().nunique() == 1


def test_the_planted_signal_is_found(dumps, run):
    result = run(dumps)
    scores = accuracies(result)
    assert set(scores.index) == set(MODELS)
    assert scores.drop("rbm").min() > 0.5 + 3 * 0.5 / np.sqrt(counts(result)["scored", "all"])


@pytest.mark.parametrize("classes", [2, 3])
def test_on_shuffled_labels_every_model_is_at_chance(classes, tmp_path, run):
    """With more features than fans, anything learned outside the training folds would show."""
    rng, fans = np.random.default_rng(0), 900
    pairs = [(f"fan{fan}", f"topic{topic}") for fan in range(fans) for topic in rng.integers(1500, size=20)]
    pairs += [(f"fan{fan}", f"group{label}") for fan, label in enumerate(rng.permutation(fans) % classes)]
    result = run(
        as_dump(tmp_path / "a.zst", pairs),
        groups={f"g{n}": [f"group{n}"] for n in range(classes)},
        agglomeration={"n": [2, 15, 200]},
    )
    chance = 1 / classes
    assert (accuracies(result) - chance).abs().max() < 3 * np.sqrt(chance * (1 - chance) / fans)


def test_a_group_that_matches_nothing_is_an_error_and_a_name_that_does_not_is_noted(dumps, run):
    with pytest.raises(InputError, match=r"'b' matches no subreddit.*Did you mean 'hiphopheads'"):
        run(dumps[0], groups={"a": ["Metal"], "b": ["hiphophaeds"]})
    result = run(dumps[0], groups={"a": ["Metal", "pnuk"], "b": ["rap"]}, exclude=["nbb"], models=["logistic"])
    assert result.record.notes[:2] == [
        "Of the group 'a', these have no comment: pnuk.",
        "Of exclude, these have no fan: nbb.",
    ]


def test_too_few_fans_are_an_error_that_says_so(tmp_path, run):
    dump = as_dump(tmp_path / "a.zst", [("x", "a"), ("x", "topic"), ("y", "b"), ("y", "topic")])
    with pytest.raises(InputError, match="'a' has 1 usable examples, too few for 4 folds"):
        run(dump, groups={"a": ["a"], "b": ["b"]})
    with pytest.raises(InputError, match="Nobody is a fan"):
        run(dump, groups={"a": ["a"], "b": ["b"]}, min_comments=5)


def test_agglomeration_sums_equal_groups_in_the_order_of_phi():
    rng = np.random.default_rng(0)
    X, y = (rng.random((200, 12)) < 0.3).astype(float), rng.integers(2, size=200)
    correlations = [np.corrcoef(column, y)[0, 1] for column in X.T]
    assert phi(X, y == 1) == pytest.approx(correlations)
    expected = X[:, np.argsort(correlations)].reshape(200, 4, 3).sum(axis=2)
    assert np.array_equal(make_pipeline(PhiRanking(), GroupSums(4)).fit_transform(X, y), expected)


@pytest.mark.parametrize(
    "estimator", [PhiRanking(), GroupSums(), CoPostingAgglomeration(), SparseRBM(5), DiscriminativeRBM(5), TasteBlend()]
)
def test_own_estimators_pass_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_the_rbm_and_the_clusters_find_who_posts_together():
    rng = np.random.default_rng(0)
    scene = rng.integers(2, size=600)
    X = (rng.random((600, 40)) < np.where(np.arange(40) % 2 == scene[:, None], 0.3, 0.01)).astype(float)
    hidden = SparseRBM(2, random_state=0).fit_transform(X)
    assert max(abs(np.corrcoef(unit, scene)[0, 1]) for unit in hidden.T) > 0.9
    clusters = CoPostingAgglomeration(2, random_state=0).fit(X, rng.integers(2, size=600)).clusters_
    assert len({*zip(clusters, np.arange(40) % 2, strict=True)}) == 2


def test_a_sweep_equals_plain_fits_ranks_once_a_fold_and_is_widened_by_what_is_missing(dumps, run, lake, monkeypatch):
    rankings, rank = [], PhiRanking._columns
    monkeypatch.setattr(PhiRanking, "_columns", lambda *given: rankings.append(1) or rank(*given))
    swept = run(dumps[0], models=["agglomeration"], agglomeration={"n": [1, 3, 9, 27]}, folds=2, seed=5)
    assert len(rankings) == 2 * (1 + 3) + 1  # each fold and its inner ones, and the refit
    points = (
        lake.read("sweeps").compute().query("metric == 'accuracy' and subset == 'all'").set_index(["params", "fold"])
    )
    blocks = swept.examples()
    fans, folds = concat_blocks(blocks), np.concatenate([block.folds for block in blocks])
    for n in (3, 27):
        plain = make_pipeline(PhiRanking(), GroupSums(n), LogisticRegression(max_iter=1000))
        plain.fit(fans.X[folds == 1].sign(), fans.y[folds == 1])
        assert points["value"][json.dumps({"n": n}), 0] == plain.score(fans.X[folds == 0].sign(), fans.y[folds == 0])
    chosen = [points["value"][json.dumps({"n": n}), fold] for fold, n in enumerate(swept.record.curves[0].chosen)]
    assert swept.record.headline.folds == chosen
    wider = run(dumps[0], models=["agglomeration"], agglomeration={"n": [1, 3, 9, 27, 81]}, folds=2, seed=5)
    assert Counter(work.step for work in wider.work)["fit_point"] == 2


def test_active_fans_and_instability_equal_naive_ones(dumps, run):
    result = run(dumps, models=["logistic"])
    blocks = result.examples()
    fans, folds = concat_blocks(blocks), np.concatenate([block.folds for block in blocks])
    X, found = fans.X.sign(), result.metrics.set_index(["metric", "subset"])["value"].sort_index()
    training = [(folds >= 0) & (folds != fold) for fold in range(4)]
    fitted = [LogisticRegression(max_iter=1000).fit(X[rows], fans.y[rows]) for rows in training]
    spread = np.std([model.coef_ for model in fitted], axis=0, ddof=1).mean()
    assert found["instability", "all"].item() == pytest.approx(spread, rel=1e-3)
    active = [(folds == fold) & (X.getnnz(axis=1) >= 20) for fold in range(4)]
    sizes = [2 * np.bincount(fans.y[rows], minlength=2).min() for rows in active]
    right = found["accuracy", "active"].to_numpy() * [size for size in sizes if size]
    assert right == pytest.approx(right.round())
    assert found["top_share_of_fans", "all"].item() == pytest.approx(
        X.sum(axis=0).max() / found["fans"].sum(), abs=1e-6
    )


def test_repeats_are_the_runs_of_the_next_seeds(dumps, run):
    both = run(dumps[0], models=["best"], repeats=2, seed=3)
    assert both.record.headline.folds == [
        value for seed in (3, 4) for value in run(dumps[0], models=["best"], seed=seed).record.headline.folds
    ]


def test_per_month_repeats_the_study_for_three_groups(dumps, run):
    groups = {"a": ["rap", "hiphopheads"], "b": ["Metal", "punk"], "c": ["electronicmusic", "DnB"]}
    options = {"groups": groups, "models": ["logistic"], "folds": 2}
    result = run(dumps[:2], per_month=True, report=True, **options)
    months = {score.subset: score.folds for score in result.record.scores if score.metric == "accuracy"}
    assert months["2015-06"] == run(dumps[1], **options).record.headline.folds
    figures = Path(result.report).with_name("figures")
    assert pd.read_csv(figures / "months.csv")["month"].tolist() == ["2015-05", "2015-06"]
    assert "second discriminant" in pd.read_csv(figures / "lda.csv")


def test_real_months_give_the_known_counts(real_data, run, lake):
    groups = {"code": ["programming", "joel"], "site": ["features", "request"]}
    found = counts(run(real_data / "reddit/RC_2006-0*", groups=groups))
    assert (found["comments", "all"], found["fans", "code"], found["fans", "site"]) == (26_620, 384, 153)
    scores = pd.read_parquet(f"{lake.url}/metrics").query(
        "model != 'data' and metric != 'instability' and subset == 'all'"
    )
    assert scores.groupby(["model", "metric"]).size().tolist() == [4] * 3 * len(MODELS)


def test_on_real_activity_incremental_is_within_a_point_of_logistic_and_best_beats_it(real_data, tmp_path, run):
    activity = pd.read_csv(real_data / "reddit/activity.csv.gz")
    dump = as_dump(tmp_path / "a.zst", zip(activity["author"], activity["subreddit"], strict=True))
    tasks = json.loads((real_data / "reddit/activity_tasks.json").read_text())
    models = ["logistic", "incremental", "best"]
    scores = pd.DataFrame(accuracies(run(dump, groups=groups, models=models)) for groups in tasks).mean()
    assert scores["best"] - 0.015 > scores["logistic"] > 0.58
    assert scores["incremental"] > scores["logistic"] - 0.01


def test_the_default_lists_cover_those_of_2015(real_data):
    published = json.loads((real_data / "reddit/music_subreddits.json").read_text())
    rules = FanOptions().rules()
    ours = {**rules.groups, "classical": rules.also_tracked, "electronic": rules.also_tracked}
    for genre, names in published["genres"].items():
        assert {name.lower() for name in names} <= set(ours[genre])
    assert {name.lower() for name in published["other_music"]} <= {*rules.tracked, *FanOptions().excluded()}

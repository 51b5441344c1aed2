import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tastemill
from benchmarks.peers import pandas_skips
from tastemill import InputError
from tastemill.ingest import writer
from tastemill.ingest.readers import delimited
from tastemill.learn.cv_dataset import Shard
from tastemill.learn.metrics import Outcome
from tastemill.sample import write_sample
from tastemill.studies import skips
from tastemill.studies.skips import dataset, decoding
from tastemill.studies.skips.published_features import published_features, published_names
from tests.logs import VISIBLE_COLUMNS, archive, in_second_half, save, save_test_pair

QUICK = {"best": {"trees": 25}, "chained": {"trees": 10, "rows_per_leaf": 30}, "incremental": {"epochs": 2}}
MODELS = ["always_skip", "repeat_last", "chained", "incremental", "best"]


def job(lake, inputs, **options):
    return {"study": "skips", "report": False, "lake": str(lake), "inputs": inputs, "options": QUICK | options}


@pytest.fixture(scope="module")
def trained(logs, client, tmp_path_factory):
    return tastemill.run(job(tmp_path_factory.mktemp("lake"), logs), client=client, quiet=True)


@pytest.fixture
def run(tmp_path, client):
    return lambda inputs, **options: tastemill.run(job(tmp_path / "lake", inputs, **options), client=client, quiet=True)


@pytest.fixture
def several_parts(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 400_000)
    monkeypatch.setattr(writer, "PART_BYTES", 1)


def scores(run, metric="mean_average_accuracy"):
    return {score.model: score.value for score in run.record.scores if score.metric == metric}


def counts(run):
    return {(count.metric, count.subset): count.value for count in run.record.counts}


def scrambled(plays, keep=()):
    """With the hidden columns of the second halves shuffled among the rows."""
    later, plays = in_second_half(plays), plays.copy()
    for seed, name in enumerate(plays.columns.difference([*VISIBLE_COLUMNS, *keep])):
        plays.loc[later, name] = plays.loc[later, name].sample(frac=1, random_state=seed).to_numpy()
    return plays


def test_average_accuracy_rewards_early_predictions():
    y = np.array([[1] * 5 + [-1] * 5] * 5)
    found = decoding.mean_average_accuracy(Outcome(y, 1 - np.eye(5, 10, dtype=int), None))
    assert found == pytest.approx([0.543, 0.643, 0.710, 0.760, 0.800], abs=5e-4)


@given(seed=st.integers(0, 999), steps=st.integers(1, 6))
def test_decoding_finds_the_sequence_with_the_highest_expected_score(seed, steps):
    outcomes = np.full((2**steps, 10), -1)
    outcomes[:, :steps] = list(itertools.product([0, 1], repeat=steps))
    chance = np.random.default_rng(seed).dirichlet(np.full(len(outcomes), 0.3))
    signs = np.where(outcomes < 0, np.nan, 2 * outcomes - 1)
    moments = chance @ np.hstack([signs, signs[:, decoding.LATER] * signs[:, decoding.EARLIER]])

    def expected(prediction):
        return chance @ decoding.mean_average_accuracy(Outcome(outcomes, prediction.clip(0), None))

    assert expected(decoding.best_expected(moments[None])[0]) == pytest.approx(max(map(expected, outcomes)), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_published_features_equal_those_of_plain_pandas(seed, tmp_path, run):
    log, track_file = write_sample("sessions", tmp_path, rows=3000, seed=seed)
    tracks = pd.read_csv(track_file).sample(frac=0.7, random_state=seed)
    result = run({"sessions": log, "tracks": save(tracks, tmp_path / "some.csv")}, models=["always_skip"])
    (block,) = result.examples()
    narrow = dict.fromkeys(tracks.select_dtypes(float), "float32")
    expected, labels = pandas_skips.features(pd.read_csv(log), tracks.astype(narrow), "float64")
    found = pd.DataFrame(published_features(block.X)[block.X.asked], expected.index, published_names(with_audio=True))
    assert sorted(found) == sorted(expected)
    assert np.array_equal(block.y[block.X.asked], labels)
    # A z-score divides float32's rounding by a deviation that may be tiny.
    z = expected.columns.str.startswith("z_")
    np.testing.assert_allclose(found[expected.columns[~z]], expected.loc[:, ~z], rtol=1e-5, atol=1e-3)
    assert (
        np.isclose(found[expected.columns[z]], expected.loc[:, z], rtol=1e-3, atol=1e-3, equal_nan=True).mean() > 0.999
    )
    unknown = ~pd.read_csv(log)["track_id_clean"].isin(tracks["track_id"])
    assert counts(result)["plays_without_track_features", "all"] == unknown.sum()


def test_the_models_beat_the_baselines_which_score_what_their_rule_does(trained, plays):
    later = in_second_half(plays)
    last = plays["session_id"][later].map(plays[~later].groupby("session_id")["skip_2"].last())
    rows = trained.predictions.query("model == 'repeat_last'").sort_values(["session_id", "session_position"])
    assert rows[["session_position", "truth", "prediction"]].to_numpy().tolist() == (
        np.column_stack([plays.loc[later, ["session_position", "skip_2"]].astype(int), last]).tolist()
    )
    found = scores(trained)
    assert found["always_skip"] < found["repeat_last"] < min(found["best"], found["incremental"])


@pytest.mark.parametrize("model", MODELS)
def test_scrambling_what_the_second_half_hides_changes_no_prediction(model, trained, plays, tmp_path, client):
    inputs = [
        save(plays, tmp_path / "a.csv"),
        save(scrambled(plays), tmp_path / "b.csv"),
        save_test_pair(plays, tmp_path / "c"),
    ]
    whole, *others = (trained.predict(path, model=model, client=client) for path in inputs)
    assert len(whole) == in_second_half(plays).sum()
    for other in others:
        pd.testing.assert_frame_equal(other, whole, check_exact=True)


def test_training_uses_nothing_of_a_second_half_but_its_labels(trained, logs, plays, tmp_path, run):
    other = run(logs | {"sessions": save(scrambled(plays, keep=["skip_2"]), tmp_path / "a.csv")})
    pd.testing.assert_frame_equal(other.predictions, trained.predictions, check_exact=True)


def test_on_shuffled_labels_every_model_is_at_chance(plays, tmp_path, run):
    """Each track is played once, so a skip rate that held its own session's label would give it away."""
    plays["skip_2"], plays["track_id_clean"] = np.random.default_rng(0).random(len(plays)) < 0.5, plays.index
    rows = run({"sessions": save(plays, tmp_path / "a.csv")}).predictions
    correct = (rows["truth"] == rows["prediction"]).groupby(rows["model"])
    assert ((correct.mean() - 0.5).abs() < 3 * 0.5 / np.sqrt(correct.size())).all()


def test_a_tracks_history_comes_from_other_sessions_only(plays, tmp_path, run):
    def history(plays):
        result = run({"sessions": save(plays, tmp_path / "a.csv")}, models=["always_skip"])
        encoder = result._finished.plan.experiment.final_preprocessor.load(result.lake._folder)
        return encoder.transform_training(result.examples()[0]).X.history

    before = history(plays)
    change = np.abs(
        history(plays.assign(skip_2=plays["skip_2"] ^ (plays["session_id"] == plays["session_id"][0]))) - before
    )
    assert np.nanmax(change[0]) < 0.002 < 0.01 < np.nanmax(change)  # its own labels move only the overall rate


def test_holdout_files_are_scored_and_never_trained_on(logs, plays, tmp_path, run, several_parts, monkeypatch):
    monkeypatch.setattr(dataset, "SESSIONS_PER_PASS", 500)
    ids = plays["session_id"].unique()
    holdout = save(plays[plays["session_id"].isin(ids[:300])], tmp_path / "holdout.csv")
    result = run({"sessions": logs["sessions"], "holdout": holdout}, models=["best"])
    assert list(result.predictions["session_id"].unique()) == list(ids[:300])
    found = counts(result)
    assert (found["repeated_sessions", "all"], found["trained_on", "best"]) == (300, len(ids) - 300)
    assert found["sessions", "all"] == found["refitted_on", "best"] == len(ids)


def test_large_data_has_one_held_out_share_and_subsets_that_are_fitted_once(logs, run, several_parts, monkeypatch):
    monkeypatch.setattr(skips, "SMALL_SESSIONS", 500)
    some = run(logs, models=["best"], sessions_per_subset=300, subsets=2)
    sessions, scored = counts(some)["sessions", "all"], counts(some)["scored", "all"]
    assert scored == pytest.approx(sessions / 10, rel=0.3)
    assert counts(some)["trained_on", "best"] == pytest.approx((sessions - scored) / 2, abs=2)
    every = run(logs, models=["best"], sessions_per_subset=300, subsets="all")
    assert counts(every)["trained_on", "best"] == sessions - scored
    assert [item.label for item in every.work if item.step == "fit"] in (
        [f"best, fold 0, subset {n}" for n in order] for order in ([1, 3], [3, 1])
    )
    folded = every._finished.plan.experiment.dataset.load(every.lake._folder)
    trained_on = [id for n in range(4) for block in folded.training(0, Shard(n, 4)) for id in block.ids.to_pylist()]
    assert len({*trained_on, *every.predictions["session_id"]}) == len(trained_on) + scored == sessions


def test_a_submission_follows_the_sorted_input_files(trained, plays, tmp_path, client, several_parts):
    ids = plays["session_id"].unique()
    for name, share in {"b": ids[:700], "a": ids[700:]}.items():
        folder = save_test_pair(plays[plays["session_id"].isin(share)], tmp_path / "test_set", name)
    packed = archive(tmp_path / "set.tar.gz", {path.name: path.read_bytes() for path in sorted(folder.iterdir())[::-1]})
    rows = trained.predict(folder, client=client)
    expected = rows.groupby("session_id")["prediction"].agg(lambda digits: "".join(map(str, digits)))
    for inputs in (folder, packed):
        trained.save_predictions(inputs, tmp_path / "submission.txt", client=client)
        assert (tmp_path / "submission.txt").read_text().splitlines() == list(expected[[*ids[700:], *ids[:700]]])
    with pytest.raises(InputError, match="a second half but no first"):
        trained.predict([folder / "log_input_a.csv.gz", folder / "log_prehistory_b.csv.gz"], client=client)


@pytest.mark.parametrize(("lost_rows", "cause"), [(1, "rejects"), (20, "1 first halves without second")])
def test_a_submission_with_a_gap_is_refused(lost_rows, cause, trained, plays, tmp_path, client):
    lost = plays.index[in_second_half(plays) & (plays["session_id"] == plays["session_id"][0])][:lost_rows]
    with pytest.raises(InputError, match=cause):
        trained.save_predictions(save_test_pair(plays.drop(lost), tmp_path / "a"), tmp_path / "out.txt", client=client)
    assert not (tmp_path / "out.txt").exists()


def test_a_session_that_stands_twice_counts_once(plays, tmp_path, run):
    twice = pd.concat([plays[plays["session_id"] == plays["session_id"][0]], plays])
    found = counts(run({"sessions": save(twice, tmp_path / "a.csv")}, models=["always_skip"]))
    assert (found["sessions", "all"], found["repeated_sessions", "all"]) == (plays["session_id"].nunique(), 1)


def test_the_test_set_is_no_training_set(plays, tmp_path, run):
    with pytest.raises(InputError, match="no labels"):
        run({"sessions": save_test_pair(plays, tmp_path / "test_set")})


def test_real_sessions_reach_the_known_scores(real_data, tmp_path, client):
    inputs = {"sessions": real_data / "sessions/training_set", "tracks": real_data / "sessions/track_features"}
    found = scores(
        tastemill.run(
            {"study": "skips", "report": False, "lake": tmp_path, "inputs": inputs}, client=client, quiet=True
        )
    )
    assert (round(found["always_skip"], 4), round(found["repeat_last"], 4)) == (0.4122, 0.5286)
    assert min(found["chained"], found["incremental"]) >= 0.550
    assert found["best"] >= 0.590

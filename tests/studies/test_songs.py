from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

import tastemill
from tastemill import InputError
from tastemill.learn.examples import concat_blocks
from tastemill.learn.trees import BoostedTrees
from tastemill.sample import write_sample
from tastemill.studies.hits.features import DEFAULT_FEATURES as SIX


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("songs")
    return {
        kind: write_sample(kind, folder, rows)[0] for kind, rows in [("songs", 1200), ("lyrics", 1200), ("hits", 300)]
    }


@pytest.fixture
def study(lake, client):
    def study(name, inputs, **options):
        job = {"study": name, "lake": lake.url, "inputs": inputs, "options": options, "report": False}
        return tastemill.run(job, client=client, quiet=True)

    return study


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def scores(run, metric, subset="all"):
    return {score.model: score.value for score in run.record.scores if (score.metric, score.subset) == (metric, subset)}


def count(run, metric, subset="all"):
    return next(count.value for count in run.record.counts if (count.metric, count.subset) == (metric, subset))


def test_valence_keeps_artists_apart_and_gains_from_lyrics(files, study):
    run = study("valence", {"songs": files["songs"], "lyrics": files["lyrics"]}, genre=True, balanced=True)
    assert run.predictions.groupby("artist")["fold"].nunique().max() == 1
    assert 0.75 < count(run, "match_rate") < 0.85
    assert {"genre", "key"} <= set(run.feature_names) and not {"valence", "popularity"} & set(run.feature_names)
    found = scores(run, "auc", "with_lyrics")
    assert found.pop("majority") == 0.5
    assert (len(found), min(found.values()) > 0.58) == (8, True)
    assert found["best"] > found["logistic"] + 0.02
    assert "lyrics_nb" not in scores(run, "auc")


def test_lyrics_match_however_they_are_named_and_never_multiply_a_song(files, study, tmp_path):
    songs = pd.read_csv(files["songs"])[:100]
    songs["artist_name"] = songs.index.astype(str) + " Beyoncé & Her Orchestra"
    lyrics = pd.DataFrame(
        {"artist": "the " + songs.index.astype(str) + " BEYONCE feat. X", "song": songs["track_name"]}
    )
    lyrics = pd.concat([lyrics.assign(text="la la love"), lyrics.assign(text="Loving you, the loved one!")])[20:-20]
    songs["track_name"] += " - 2009 Remaster"
    inputs = {"songs": saved(songs, tmp_path / "s.csv"), "lyrics": saved(lyrics, tmp_path / "l.csv")}
    words = concat_blocks(study("valence", inputs, models=["majority"]).examples()).X["words"]
    assert words.value_counts().to_dict() == {"love love on": 80, "la la love": 20}


def test_on_shuffled_labels_every_model_is_at_chance(files, study, tmp_path):
    songs = pd.read_csv(files["songs"])
    shuffled = songs.assign(valence=np.random.default_rng(0).permutation(songs["valence"]))
    repeated = saved(pd.concat([shuffled, shuffled]), tmp_path / "s.csv")
    valence = study("valence", {"songs": repeated, "lyrics": files["lyrics"]})
    hit = np.random.default_rng(0).random(len(songs)) < 0.4
    hits = study("hits", {"hits": saved(songs[hit], tmp_path / "h.csv"), "catalogue": files["songs"]})
    areas = [*scores(valence, "auc", "with_lyrics").values(), *scores(hits, "auc").values()]
    assert len(areas) == 14
    assert np.abs(np.subtract(areas, 0.5)).max() < 3 * np.sqrt(1 / 12 / 480 + 1 / 12 / 480)


def test_a_resaved_and_reordered_table_gives_the_same_metrics(files, study, tmp_path):
    songs = pd.read_csv(files["songs"])
    songs = pd.concat([songs, songs[:50].assign(energy=0.5)])
    other = songs.sample(frac=1, random_state=0)[songs.columns[::-1]].rename(columns=str.upper)
    inputs = [
        saved(songs, tmp_path / "a.csv"),
        saved(other, tmp_path / "b.csv", sep=";", decimal=",", encoding="utf-16"),
    ]
    for name, role, more in [("valence", "songs", {}), ("hits", "catalogue", {"hits": files["hits"]})]:
        one, two = (study(name, {role: path, **more}, models=["best"], folds=2).metrics for path in inputs)
        pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_predict_gives_each_row_an_answer_or_a_reason_and_fits_on_what_there_is(files, study, tmp_path, client, capsys):
    run = study("valence", {"songs": files["songs"], "lyrics": files["lyrics"]}, models=["lyrics_nb", "best"], folds=2)
    new = pd.read_csv(files["songs"])[:60].drop(columns="valence").astype({"energy": object})
    new = pd.concat([new, new[:1]], ignore_index=True)
    new.loc[1, "acousticness":"tempo"] = 0
    new.loc[2, "acousticness":"tempo"] = None
    new.loc[3, "energy"], new.loc[4, "energy"], new.loc[5, "tempo"] = "loud", 7, None
    path = saved(new, tmp_path / "new.csv")
    found = run.predict([path, files["lyrics"]], client=client)
    assert list(found) == ["artist", "title", "prediction", "p_positive", "note"]
    assert found["title"].drop([3, 4]).tolist() == new["track_name"].drop([3, 4]).tolist()
    assert found.index[found["prediction"].isna()].tolist() == [1, 2, 3, 4, 5]
    reasons = ["all zero", "are empty", "energy is not a number", "energy is not from 0 to 1", "tempo is empty"]
    assert all(reason in note for reason, note in zip(reasons, found["note"][1:6], strict=True))
    assert found["p_positive"][0] == pytest.approx(found["p_positive"][60])

    assert "audio alone decides" in run.predict(path, client=client)["note"][0]
    assert run.predict(path, model="lyrics_nb", client=client)["p_positive"].isna().all()
    fewer = run.predict(saved(new[6:][["track_name", "energy", "danceability"]], tmp_path / "few.csv"), client=client)
    assert "so the model is fitted on what there is" in fewer["note"][0]
    assert "so the model is fitted on what there is" in capsys.readouterr().err
    assert np.corrcoef(fewer["p_positive"], found["p_positive"][6:])[0, 1] > 0.7


def test_the_nearest_hit_is_a_gaussian_that_gives_the_median_held_out_hit_a_half(files, study, client):
    run = study("hits", {"hits": files["hits"]})
    assert {score.metric for score in run.record.scores} == {"hits_marked"}
    assert run.predictions["score"].median() == pytest.approx(0.5, abs=0.05)
    hits, songs = pd.read_csv(files["hits"]), pd.read_csv(files["songs"])
    scaled = [(frame[SIX] - hits[SIX].mean()) / hits[SIX].std(ddof=0) for frame in (hits, songs)]
    same_artist = hits["artist_name"].to_numpy()[:, None] == hits["artist_name"].to_numpy()
    half = np.median(np.where(same_artist, np.inf, cdist(scaled[0], scaled[0])).min(axis=1))
    distances, found = cdist(*scaled), run.predict(files["songs"], client=client)
    assert found["score"].to_numpy() == pytest.approx(0.5 ** (distances.min(axis=0) / half) ** 2, abs=1e-4)
    assert (
        found["nearest_hit"].tolist()
        == (hits["artist_name"] + " - " + hits["track_name"])[distances.argmin(axis=0)].tolist()
    )
    assert found["p_hit"].isna().all()
    with pytest.raises(tastemill.UsageError, match="needs the input 'catalogue'"):
        study("hits", {"hits": files["hits"]}, models=["density_ratio"])


def test_with_a_catalogue_p_hit_averages_the_prior_and_the_top_share_is_marked(files, study, tmp_path, client):
    run = study(
        "hits", {"hits": files["hits"], "catalogue": [files["songs"], files["hits"]]}, prior=0.02, top_share=0.1
    )
    assert count(run, "known_hits_removed", "catalogue") == 300
    assert min(scores(run, "auc").values()) > 0.55
    new = write_sample("songs", tmp_path, 3000, seed=1)
    for model in scores(run, "auc"):
        found = run.predict(new, model=model, client=client)
        assert found["p_hit"].mean() == pytest.approx(0.02, rel=0.2)
        assert found["prediction"].mean() == pytest.approx(0.1, abs=0.05)
        assert ((found["percentile"] >= 90) == found["prediction"]).mean() > 0.995


def test_tables_that_cannot_answer_the_question_are_refused(files, study, tmp_path):
    songs = pd.read_csv(files["songs"])
    for frame, cause in [(songs.drop(columns="valence"), "no column 'valence'"), (songs[:8], "too few for 5 folds")]:
        with pytest.raises(InputError, match=cause):
            study("valence", {"songs": saved(frame, tmp_path / "s.csv")})
    with pytest.raises(InputError, match="once the hits are removed"):
        study("hits", {"hits": files["hits"], "catalogue": files["hits"]})


def test_boosted_trees_pass_the_estimator_checks():
    check_estimator(BoostedTrees(30, {"min_data_in_leaf": 2}), on_skip=None)


def test_real_tables_give_their_known_counts_and_scores(real_data, study, lake, client):
    songs, tiktok = real_data / "songs", real_data / "hits/TikTok*"
    large = study("valence", {"songs": songs / "spotify19k"}, models=["logistic"])
    assert 13_900 < count(large, "songs") < 14_100
    assert 0.68 < scores(large, "accuracy")["logistic"] < 0.70
    inputs = {name: songs / f"billboard/{name}.csv" for name in ("songs", "lyrics")}
    billboard = study("valence", inputs, models=["best"])
    assert count(billboard, "songs_with_lyrics") >= 3900
    assert scores(billboard, "accuracy", "with_lyrics")["best"] > 0.83
    for name in ("exportify.csv", "percent_scale.csv"):
        assert large.predict(songs / name, client=client)["p_positive"].notna().all()
    assert (
        scores(study("hits", {"hits": tiktok, "catalogue": songs / "spotify19k"}, models=["best"]), "auc")["best"]
        > 0.71
    )

    thirty, header = (
        real_data / "hits/thirty_no_header.csv",
        ["title", "artist", "id", *SIX, "time_signature", "picture"],
    )
    small = study("hits", {"hits": {"path": thirty, "header": header}})
    assert (count(small, "songs", "hit"), count(small, "songs_without_features", "hit")) == (12, 18)
    with pytest.raises(InputError, match="`header` if it has no line of names"):
        study("hits", {"hits": thirty})
    with pytest.raises(InputError, match="quote"):
        lake.ingest("lyrics", Path(songs, "bad"), client=client, quiet=True)

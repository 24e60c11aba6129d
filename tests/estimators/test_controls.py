"""Weights, scores, evidence, codes for missing, and refits."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from flatdist import FlatClustering, FlatdistError
from jobs.accuracy.scores import agreement
from jobs.synthetic import with_gaps

CENTRES = 9 * np.eye(4)


def groups(sizes, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    values = with_gaps(CENTRES[truth] + rng.normal(size=(len(truth), 4)), 0.03, seed)
    return pd.DataFrame(values, columns=[*"abcd"]), truth


@pytest.mark.parametrize("lazy", [False, True])
def test_row_weights_shape_centres_shares_and_order(lazy):
    table, truth = groups([600, 300])
    weights = np.where(truth == 1, 6, 1) * np.where(table["d"] > 0, 3.0, 1.0)
    given = (
        (da.from_array(table.values, 250), da.from_array(weights, 400))
        if lazy
        else (table, weights)
    )
    model = FlatClustering().fit(given[0], sample_weight=given[1])
    assert np.mean(np.asarray(model.labels_) == 1 - truth) > 0.99
    assert_allclose(
        model.summary()["share"], np.bincount(1 - truth, weights) / weights.sum(), atol=0.01
    )
    assert_allclose(model.cluster_centers_[:, 3], 0.4, atol=0.15)


def test_rows_without_weight_shape_nothing():
    table, truth = groups([300, 300, 100])
    model = FlatClustering().fit(table, sample_weight=truth < 2)
    assert model.n_clusters_ == 2
    assert np.mean(model.labels_[truth == 2] == -1) > 0.9


@pytest.mark.parametrize(
    ("weights", "message"), [([1, 2], "shape"), (-np.ones(90), "weight -1"), (np.zeros(90), "zero")]
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(FlatdistError, match=message):
        FlatClustering().fit(groups([90])[0], sample_weight=weights)


def test_column_weights_choose_between_two_segmentations():
    def follows(name, seed):
        rng = np.random.default_rng(seed)
        sides = rng.integers(2, size=(400, 2))
        table = pd.DataFrame(rng.normal(size=(400, 2)) + 7 * sides, columns=["a", "b"])
        labels = FlatClustering(n_clusters=2, column_weights={name: 3}).fit_predict(table)
        return agreement(sides[:, "ab".index(name)], labels) > 0.9

    assert np.mean([follows(name, seed) for name in "ab" for seed in range(10)]) >= 0.9
    with pytest.raises(FlatdistError, match="'e' has a weight but is not clustered"):
        FlatClustering(column_weights={"e": 2}).fit(groups([90])[0])


def test_scores_are_a_density_in_the_datas_units():
    amounts = 1000 * np.random.default_rng(0).lognormal(size=(2000, 1))
    model, grid = FlatClustering().fit(amounts), np.linspace(-2e4, 3e5, 100_000)
    assert model.columns_.loc["0", "kind"] == "skewed"
    assert_allclose(trapezoid(np.exp(model.score_samples(grid[:, None])), grid), 1, atol=0.01)


def test_grid_search_prefers_enough_clusters():
    search = GridSearchCV(FlatClustering(), {"n_clusters": [1, 2, 3]}, cv=3)
    assert search.fit(groups([100, 100, 100])[0]).best_params_ == {"n_clusters": 3}


def test_evidence_suggests_the_separated_clusters():
    table = groups([200, 150, 100])[0]
    for model, structure in (
        (FlatClustering(), "separated"),
        (FlatClustering(n_clusters=5), "given"),
    ):
        evidence = model.fit(table).evidence()
        assert model.structure_ == structure
        assert evidence.index[evidence["suggested"]].tolist() == [3]
        assert evidence.loc[1:3, "bic"].diff().max() < -100
        assert evidence.loc[3, "stability"] > 0.95
        assert_allclose(
            evidence.loc[3, ["separation", "smallest_share"]].astype(float),
            [9 * 2**0.5, 2 / 9],
            rtol=0.15,
        )


def test_one_long_cloud_has_no_structure_but_reproducible_segments():
    rng = np.random.default_rng(0)
    model = FlatClustering().fit(rng.normal(size=(1000, 6)) + 2 * rng.normal(size=(1000, 1)))
    evidence = model.evidence()
    assert (model.structure_, model.n_clusters_, evidence["bic"].idxmin()) == ("none", 1, 1)
    assert evidence["suggested"].idxmax() > 1
    assert evidence.loc[evidence["suggested"], "stability"].item() > 0.5


def test_a_refit_keeps_the_numbers_and_names_what_is_new_and_gone(tmp_path):
    FlatClustering().fit(groups([300, 200, 100])[0]).save(tmp_path)
    table, truth = groups([0, 100, 400, 200], seed=1)
    model = clone(FlatClustering(previous=FlatClustering.load(tmp_path))).fit(table.iloc[:, ::-1])
    assert np.mean(model.labels_ == truth) > 0.97
    assert (model.new_clusters_.tolist(), model.gone_clusters_.tolist()) == ([3], [0])
    assert_array_equal(
        model.classes_[model.predict_proba(table).argmax(axis=1)][model.labels_ >= 0],
        model.labels_[model.labels_ >= 0],
    )
    assert model.summary().index.tolist() == [1, 2, 3]
    table, truth = groups([300, 100, 100], seed=2)
    assert FlatClustering(previous=model).fit(table).classes_.tolist() == [1, 2, 4]


@pytest.mark.filterwarnings("error")
def test_predict_warns_of_other_units_but_not_of_one_cluster_alone():
    def customers(seed):
        table, truth = groups([600, 300, 100], seed)
        return table.assign(spend=np.exp(np.random.default_rng(seed).normal(truth, 0.7))), truth

    model, (new, truth) = FlatClustering().fit(customers(0)[0]), customers(1)
    model.predict(new)
    model.predict(new[truth == 2])
    with pytest.warns(UserWarning, match="values of 'spend' lie outside the fitted range"):
        model.predict(new.assign(spend=100 * new["spend"]))


@pytest.mark.parametrize("missing", [[999], {"a": [999]}])
def test_codes_for_missing_are_gaps_and_are_saved(missing, tmp_path):
    table = groups([200, 100])[0]
    coded, expected = table.fillna({"a": 999}), FlatClustering().fit(table)
    model = FlatClustering(missing=missing, kinds={"d": "measurement"}).fit(coded)
    model.save(tmp_path)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(FlatClustering.load(tmp_path).predict(coded), expected.labels_)
    assert FlatClustering.load(tmp_path).kinds == {"d": "measurement"}
    assert model.mend(coded)["a"].max() < 20
    with pytest.raises(FlatdistError, match="names no column 'z'"):
        FlatClustering(missing={"z": [1]}).fit(table)


def test_the_audit_is_public_and_says_what_it_left_out(people):
    with pytest.warns(UserWarning, match=r"Left out of the clustering: 'code' \(identifier\)"):
        model = FlatClustering().fit(people[0])
    assert model.columns_["used"].to_dict() == {name: name != "code" for name in people[0]}


@pytest.mark.parametrize("k", [1, 2, 3, 5, 17, 41])
def test_a_cut_is_the_fit_with_that_number_and_searches_no_pairs(k, monkeypatch):
    table = groups([200, 150, 100])[0]
    model, expected = FlatClustering().fit(table), FlatClustering(n_clusters=k).fit(table)
    monkeypatch.delattr("flatdist.execution.pairing.completed")
    twin = model.cut(k)
    assert_array_equal(twin.labels_, expected.labels_)
    assert_array_equal(twin.predict(table), twin.labels_)
    assert (twin.n_clusters_, twin.structure_, model.n_clusters_) == (k, "given", 3)
    assert twin.get_params() == expected.get_params()
    assert_array_equal(twin.cut(3).labels_, model.labels_)


def test_a_cut_of_a_lazy_table_is_lazy_and_outlives_the_cluster(cluster):
    table, truth = groups([300, 200, 100])
    with Client(cluster):
        model = FlatClustering(n_clusters=2).fit(da.from_array(table.values, 250))
    labels = model.cut(3).labels_
    assert isinstance(labels, da.Array)
    assert agreement(truth, labels.compute()) > 0.97


def test_a_model_without_its_table_cannot_be_cut(tmp_path):
    model = FlatClustering().fit(groups([100, 100])[0])
    model.save(tmp_path)
    for other in (FlatClustering.load(tmp_path), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(other.evidence(), model.evidence())
        with pytest.raises(FlatdistError, match=r"no rows to cut.*n_clusters=3"):
            other.cut(3)
    with pytest.raises(FlatdistError, match="whole number"):
        model.cut(0)


def test_the_evidence_scores_the_whole_range_and_the_answer_highest():
    rng = np.random.default_rng(0)
    X = 8 * rng.normal(size=(30, 6))[np.arange(3000) % 30] + rng.normal(size=(3000, 6))
    scores = FlatClustering().fit(X).evidence()["score"]
    assert scores.idxmax() == 30 < scores.index.max()
    assert set(range(1, 9)) < set(scores.index)
    assert 0 <= scores[1] < 0.05 < scores[10] < 0.95 < scores[30] <= 1

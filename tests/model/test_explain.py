import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_moons

from flatdist import FlatClustering, Flats
from jobs.synthetic import with_gaps


@pytest.fixture(scope="module")
def fitted():
    """Groups 0 and 1 differ in a alone, and group 2 differs from 1 in b and in colour."""
    rng, group = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 200, 100])
    values = np.array([[0, 0, 0], [7, 0, 0], [7, 9, 0]])[group] + rng.normal(size=(600, 3))
    table = pd.DataFrame(with_gaps(values.round(2), 0.05), 1000 - np.arange(600), list("abc"))
    table["colour"] = np.where(group == 2, "red", "blue")
    return table, FlatClustering(3).fit(table)


def test_it_repeats_the_labels_and_the_runner_up_is_the_second_likeliest(fitted):
    table, model = fitted
    found = model.explain(table.iloc[:, ::-1])
    assert found.index.equals(table.index)
    assert_array_equal(found["cluster"], model.labels_)
    assert_array_equal(found["confidence"], model.confidence_)
    ranked, placed = np.argsort(-model.predict_proba(table)), model.labels_ >= 0
    assert_array_equal(found[["nearest", "runner_up"]][placed], ranked[placed, :2])


def test_it_names_the_values_that_decide_and_no_others(fitted):
    rows = pd.DataFrame(
        [[-0.5, 0, 1, "blue"], [7, 9.5, 1, "red"], [7, 9, 500, "red"], [None] * 4],
        columns=fitted[0].columns,
    )
    first, second, outlier, empty = fitted[1].explain(rows).drop(columns="confidence").to_numpy()
    assert first.tolist() == [0, 0, 1, "a = -0.5"]
    assert second[:3].tolist() == [2, 2, 1]
    assert sorted(second[3].split(", ")) == ["b = 9.5", "colour = red"]
    assert outlier.tolist() == [-1, 2, 2, "c = 500"]
    assert empty.tolist() == [-2, -2, -2, "too few values"]


def test_lazy_tables_give_the_same_lazily(fitted, client):
    table = fitted[0].reset_index(drop=True)
    model = FlatClustering(3).fit(numbers := table[list("abc")].to_numpy())
    for own, lazy, rows in (
        (model, da.from_array(numbers, 250), numbers),
        (fitted[1], dd.from_pandas(table, npartitions=3), table),
    ):
        pd.testing.assert_frame_equal(own.explain(lazy).compute(), own.explain(rows))


def test_the_runner_up_of_a_bent_cluster_is_the_other_cluster():
    X = make_moons(1200, noise=0.05, random_state=0)[0]
    found = FlatClustering(2).fit(X).explain(X).query("cluster >= 0")
    assert_array_equal(found["runner_up"], 1 - found["cluster"])
    assert_array_equal(found["nearest"], found["cluster"])


def test_one_cluster_has_no_runner_up_and_no_rows_give_an_empty_frame(fitted):
    model = fitted[1].cut(1)
    found = model.explain(fitted[0]).query("cluster == 0")
    assert (set(found["runner_up"]), set(found["because"])) == ({-1}, {""})
    assert model.explain(fitted[0][:0]).dtypes.equals(found.dtypes)


def test_bounded_gaps_and_general_flats_are_explained():
    rng, group = np.random.default_rng(0), np.arange(300) % 2
    X = rng.normal(size=(300, 4)) + 9 * group[:, None]
    flats = Flats.from_basis(X, rng.normal(size=(300, 1, 4)))
    X[X[:, 0] < 0, 0] = np.nan
    for rows, options in ((flats, {}), (X, {"bounds": "below"})):
        model = FlatClustering(2, **options).fit(rows)
        found = model.explain(rows)
        assert_array_equal(found["cluster"], model.labels_)
        assert (found["runner_up"] == 1 - found["cluster"]).mean() > 0.97
    assert found["because"].str.contains("0 is missing").any()

from functools import partial
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
import sklearn.cluster
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree
from sklearn.datasets import make_blobs

from flatdist import DBSCAN, FlatdistError


def assert_like_scikit_learn(X, eps, min_samples, weights=None, wrap=np.asarray):
    theirs = sklearn.cluster.DBSCAN(eps, min_samples=min_samples, algorithm="kd_tree")
    theirs.fit(X, sample_weight=None if weights is None else np.asarray(weights))
    ours = DBSCAN(eps, min_samples).fit(wrap(X), sample_weight=weights)
    assert_array_equal(
        ours.core_sample_indices_.compute()
        if hasattr(ours.labels_, "dask")
        else ours.core_sample_indices_,
        theirs.core_sample_indices_,
    )
    assert_array_equal(ours.labels_, theirs.labels_)


@settings(max_examples=120)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 3, 5, 8, 32]),
    st.sampled_from([1, 2, 7]),
    st.sampled_from([None, (0, 4), (-1, 4)]),
    st.booleans(),
)
def test_exactly_scikit_learn_in_any_parts(seed, d, n_parts, weight_range, on_a_grid):
    rng = np.random.default_rng(seed)
    X = make_blobs(rng.integers(10, 900), d, centers=4, random_state=seed)[0]
    eps = np.quantile(cKDTree(X).query(X, 5)[0][:, -1], rng.random()) * 1.001
    if on_a_grid:  # so that many distances are exactly eps
        X, eps = np.rint(X * 2 / eps), 2.0
    weights = weight_range and rng.integers(*weight_range, len(X))
    with patch("flatdist.execution.density._count_parts", return_value=n_parts):
        assert_like_scikit_learn(X, eps, int(rng.integers(1, 9)), weights)


def test_every_scheduler(scheduler):
    X = make_blobs(40_000, 2, random_state=0)[0]
    assert_like_scikit_learn(X, 0.04, 6, wrap=partial(da.from_array, chunks=9000))


def test_lazy_containers_and_weights():
    X, weights = make_blobs(900, 3, random_state=0)[0], np.arange(900) % 3
    wraps = [
        partial(da.from_array, chunks=((0, 400, 0, 500), (2, 1))),
        lambda X: da.from_array(X, 200)[da.ones(900, chunks=200, dtype=bool)],
        lambda X: zarr.create_array({}, data=X, chunks=(100, 2)),
    ]
    for wrap in wraps:
        assert_like_scikit_learn(X, 0.5, 4, da.from_array(weights, 333), wrap)


@pytest.mark.parametrize("d", [2, 8])
def test_a_huge_range_and_a_large_offset(d):
    X = make_blobs(500, d, random_state=0)[0] + 1e9
    X[:3] *= [[1e9], [-1e9], [1e9]]
    assert_like_scikit_learn(X, d / 4, 2)


@pytest.mark.parametrize("d", [2, 5, 32])
@pytest.mark.parametrize("spread", [0, 1e-3])
def test_very_many_points_that_are_all_neighbours(d, spread):
    X = 1 + spread * np.random.default_rng(0).random((100_000, d))
    for min_samples, n_core in ((5, 100_000), (100_000, 100_000), (100_001, 0)):
        model = DBSCAN(min_samples=min_samples).fit(X)
        assert (model.n_clusters_, len(model.core_sample_indices_)) == (n_core > 0, n_core)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 5, 8]), st.sampled_from([1, 3]))
def test_piles_of_duplicates_with_any_eps_and_min_samples(seed, d, n_parts):
    rng = np.random.default_rng(seed)
    piles = rng.integers(0, 7, (rng.integers(2, 60), d))
    X = piles[rng.geometric(0.1, 2500) % len(piles)].astype(float)
    weights = rng.integers(-1, 4, len(X)) if seed % 3 == 0 else None
    with patch("flatdist.execution.density._count_parts", return_value=n_parts):
        assert_like_scikit_learn(X, float(rng.integers(1, 7)), int(2500 ** rng.random()), weights)


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("n_parts", [1, 2])
def test_crowded_cells_that_only_just_miss_each_other(d, n_parts):
    """Two dense diagonal rows 1.001 apart, which a grid hands to a tree. One is too light."""
    X = np.random.default_rng(0).random((6000, 1)) * np.ones(d) / 2
    X[::2, :2] += np.array([1, -1]) * 1.001 / 2**0.5
    X[1:12:2, :2] += np.array([1, -1]) * np.array([[-1e-3], [-2e-3], [-0.9]]).repeat(2, axis=0)
    with patch("flatdist.execution.density._count_parts", return_value=n_parts):
        assert_like_scikit_learn(X, 1.0, 5)
        assert_like_scikit_learn(X, 1.0, 4000, 1 + np.arange(6000) % 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("d", [2, 5, 8])
@pytest.mark.parametrize("scale", [1e-305, 1e-200, 1e200, 1e307])
def test_the_unit_of_length_does_not_matter(d, scale):
    X = make_blobs(400, d, random_state=1)[0]
    expected = DBSCAN(d**0.5 * 0.6).fit_predict(X)
    assert expected.max() >= 1
    assert_array_equal(DBSCAN(d**0.5 * 0.6 * scale).fit_predict(X * scale), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("d", [2, 5, 8])
@pytest.mark.parametrize("n_parts", [1, 3])
@pytest.mark.parametrize("far", [2e19, 1.7e308])
def test_values_at_the_ends_of_the_float_range(d, n_parts, far):
    X = make_blobs(600, d, random_state=0)[0]
    near = X.copy()
    X[:400, 0], near[:400, 0] = np.tile([far, -far], 200), np.tile([1e3, -1e3], 200)
    with patch("flatdist.execution.density._count_parts", return_value=n_parts):
        assert_array_equal(DBSCAN(d / 2).fit_predict(X), DBSCAN(d / 2).fit_predict(near))
        ends = np.array([-1.7e308, -1e308, 1e308, 1.7e308])[:, None] * np.eye(d)[0]
        assert_array_equal(DBSCAN(1.5e308, 2).fit_predict(ends), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("model", "X", "weights", "message"),
    [
        (DBSCAN(0), [[1]], None, "eps must be"),
        (DBSCAN(min_samples=0), [[1]], None, "min_samples must be"),
        (DBSCAN(), [[np.nan]], None, "FlatClustering takes gaps"),
        (DBSCAN(1e-200), [[1e200]], None, "Drop the stray rows"),
        (DBSCAN(), [[1]], [1, 2], "sample_weight"),
        (DBSCAN(), [[1]], [np.nan], "finite weight"),
    ],
)
def test_bad_input(model, X, weights, message):
    with pytest.raises(FlatdistError, match=message):
        model.fit(X, sample_weight=weights)


@given(st.integers(0, 10**6), st.sampled_from(["haversine", "cosine"]), st.sampled_from([1, 4]))
def test_angles_give_the_labels_of_scikit_learn(seed, metric, n_parts):
    rng = np.random.default_rng(seed)
    if metric == "haversine":  # over the poles and the date line
        X = np.column_stack([np.arcsin(rng.uniform(-1, 1, 400)), rng.uniform(-np.pi, np.pi, 400)])
        eps = rng.choice([0.1, 0.15, 0.2, 4])
    else:
        X = make_blobs(400, rng.choice([2, 3, 20]), random_state=seed)[0] * rng.random((400, 1))
        X[::37] = 0
        eps = rng.choice([1e-4, 3e-3, 0.03, 0.9, 1.1, 3])
    theirs = sklearn.cluster.DBSCAN(eps, min_samples=4, metric=metric).fit(X)
    with patch("flatdist.execution.density._count_parts", return_value=n_parts):
        ours = DBSCAN(eps, 4, metric).fit(da.from_array(X, (74, -1)))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.core_sample_indices_.compute(), theirs.core_sample_indices_)


def test_cosine_ignores_any_length_and_leaves_the_points_alone():
    X = np.array([[1e-300, 0], [1e300, 0], [0, 1], [0, 0]])
    assert list(DBSCAN(0.1, 2, "cosine").fit_predict(X)) == [0, 0, -1, -1]
    assert X[3, 0] == 0


@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("manhattan", [[0, 0]], "no metric"),
        ("haversine", [[0, 0, 0]], "give two"),
        ("haversine", [[60, 10]], "numpy.radians"),
    ],
)
def test_bad_metrics(metric, X, message):
    with pytest.raises(FlatdistError, match=message):
        DBSCAN(metric=metric).fit(X)

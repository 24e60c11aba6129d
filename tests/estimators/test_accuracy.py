"""What the defaults must get right, on shapes of data rather than on particular tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles, make_moons

from flatdist import FlatClustering
from flatdist.dashboard.blobs import Blobs
from jobs.accuracy.__main__ import agreement, ours, score
from jobs.accuracy.gaps import hide
from jobs.accuracy.tables import TUNING
from jobs.synthetic import with_gaps

CLOUDS = {
    "gaussian": lambda rng, n: rng.normal(size=(n, 8)) @ rng.normal(size=(8, 8)),
    "box": lambda rng, n: rng.random((n, 5)),
    "skewed": lambda rng, n: rng.lognormal(size=(n, 6)),
    "likert": lambda rng, n: np.rint(3 + rng.normal(size=(n, 10)) + rng.normal(size=(n, 1))).clip(
        1, 5
    ),
}


def fitted(X, **settings):
    return FlatClustering(**settings).fit(X)


def test_the_tuning_tables_meet_their_targets():
    scores = [score(ours, name, "25%", seed) for name in TUNING for seed in range(3)]
    untold, told = np.mean([own[["ARI", "RMSE"]] for own in scores], axis=0)
    assert told[0] >= untold[0] >= 0.70
    assert untold[1] <= 0.62


def test_penguins_fall_into_their_species():
    values, species = TUNING["penguins"]()
    assert min(agreement(species, fitted(hide(values, "25%", s)).labels_) for s in range(3)) >= 0.6


@pytest.mark.parametrize("n", [200, 2000, 200_000])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_no_structure_is_one_cluster(cloud, n):
    model = fitted(with_gaps(CLOUDS[cloud](np.random.default_rng(n), n), 0.25))
    assert model.n_clusters_ == 1
    assert np.mean(model.labels_ == -1) <= 0.01


@pytest.mark.parametrize("gaps", ["blocks", "by value", "halves"])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_clusters_do_not_follow_the_gaps(cloud, gaps):
    X = CLOUDS[cloud](np.random.default_rng(1), 3000)
    if gaps == "halves":
        X[:1500, :2] = X[1500:, 2:] = np.nan
    assert fitted(X if gaps == "halves" else hide(X, gaps, 0)).n_clusters_ == 1


@pytest.mark.parametrize("n", [1000, 8000])
@pytest.mark.parametrize("shape", ["moons", "rings"])
def test_bent_clusters_survive(shape, n):
    make, options = (make_moons, {}) if shape == "moons" else (make_circles, {"factor": 0.5})
    points, truth = make(n, noise=0.05, random_state=n, **options)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]
    assert agreement(truth, fitted(with_gaps(points @ rotation[:2], 0.25)).labels_) >= 0.9


@pytest.mark.parametrize("n", [600, 50_000])
def test_planted_outliers_and_hardly_any_others_get_minus_one(n):
    rng, planted = np.random.default_rng(0), n // 100
    X = rng.normal(size=(n, 10)) + 6 * rng.normal(size=(3, 10))[np.arange(n) % 3]
    X[:planted] = rng.uniform(-80, 80, (planted, 10))
    model = fitted(with_gaps(X, 0.25))
    assert model.n_clusters_ == 3
    assert np.mean(model.labels_[:planted] == -1) >= 0.98
    assert np.mean(model.labels_[planted:] == -1) <= 0.01


@pytest.mark.parametrize("seed", range(4, 8))
def test_a_tenth_of_scattered_rows_neither_joins_clusters_nor_makes_one(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 4)) + 7 * np.eye(4)[np.arange(2000) % 4]
    X[:200] = rng.uniform(-40, 40, (200, 4))
    assert fitted(with_gaps(X, 0.2)).n_clusters_ == 4


@pytest.mark.parametrize("seed", range(3))
def test_tight_clusters_beside_wide_ones(seed):
    rng, truth = np.random.default_rng(seed), np.arange(3000) % 4
    centres = 6 * rng.normal(size=(4, 10))
    centres[1] = centres[0] + 0.8
    X = centres[truth] + rng.normal(size=(3000, 10)) * np.array([0.1, 0.1, 2, 3])[truth, None]
    assert agreement(truth, fitted(with_gaps(X, 0.25)).labels_) >= 0.99


def three(n=900, d=10, noise=None):
    rng, truth = np.random.default_rng(0), np.arange(n) % 3
    spread = rng.normal(size=(n, d)) if noise is None else noise(rng, (n, d))
    return with_gaps(spread + 4 * rng.normal(size=(3, d))[truth], 0.25), truth


AWKWARD = {
    "wide": lambda: (Blobs(2000, 4, spread=0.5).rows(200), Blobs(2000, 4).truth(200)),
    "duplicates": lambda: tuple(np.repeat(part, 12, axis=0) for part in three(150)),
    "nearly constant": lambda: (
        np.c_[three()[0], np.eye(900)[:, :6], 1e-9 * (np.arange(900) < 9)],
        three()[1],
    ),
    "heavy tails": lambda: three(noise=lambda rng, shape: rng.standard_t(3, shape)),
    "float32 offset": lambda: (np.float32(three()[0] + 1e6), three()[1]),
    "tiny units": lambda: (three()[0] * 1e-100, three()[1]),
    "empty and constant columns": lambda: (
        np.c_[three()[0], np.full((900, 2), [np.nan, 7])],
        three()[1],
    ),
    "one column": lambda: (np.random.default_rng(0).normal(three()[1] * 12)[:, None], three()[1]),
    "six rows": lambda: (
        [[0, 0], [9, 9], [0, 1], [9, 10], [0.5, 0.2], [9.2, 9.5]],
        np.arange(6) % 2,
    ),
    "twenty rows": lambda: three(20),
    "very many clusters": lambda: (Blobs(32, 280).rows(40_000), Blobs(32, 280).truth(40_000)),
    "many clusters": lambda: (Blobs(16, 120).rows(30_000), Blobs(16, 120).truth(30_000)),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables(name):
    X, truth = AWKWARD[name]()
    model = fitted(X)
    assert model.n_clusters_ == truth.max() + 1
    assert agreement(truth, model.labels_) >= 0.95


@pytest.mark.parametrize("name", ["wine", "wisconsin", "wdbc", "hawks"])
def test_units_and_order_of_columns_do_not_matter(name):
    X, rng = hide(TUNING[name]()[0], "25%", 0), np.random.default_rng(0)
    changed = (X * 10 ** rng.uniform(-3, 3, X.shape[1]))[:, rng.permutation(X.shape[1])]
    assert_array_equal(fitted(changed).labels_, fitted(X).labels_)


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_a_given_number_of_clusters_is_kept(k):
    model = fitted(three()[0], n_clusters=k)
    assert model.n_clusters_ == len(set(model.labels_) - {-1, -2}) == k


def test_rows_with_several_gaps_cluster_through_deli():
    X, truth = three()
    assert agreement(truth, fitted(X, stage="deli").labels_) >= 0.99


def test_confidence_and_uncertainty_are_calibrated():
    blobs, n = Blobs(6, 3, missing=0.4, spread=2, seed=1), 60_000
    X, truth = blobs.rows(n), blobs.truth(n)
    model = fitted(X)
    names = np.array([np.bincount(truth[model.labels_ == k]).argmax() for k in range(3)])
    for low, high in [(0.6, 0.8), (0.85, 0.95), (0.99, 1)]:
        some = (low < model.confidence_) & (model.confidence_ <= high)
        right = names[model.labels_[some]] == truth[some]
        assert_allclose(right.mean(), model.confidence_[some].mean(), atol=0.04)
    mended, spread = model.mend(X, return_std=True)
    errors = (mended - Blobs(6, 3, 0, 2, 1).rows(n))[np.isnan(X)] / spread[np.isnan(X)]
    assert_allclose(errors.std(), 1, atol=0.1)

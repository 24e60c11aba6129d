"""The separation test's error rate and power, and the tree that it builds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.metrics import adjusted_rand_score

from flatdist.hierarchy import twins
from flatdist.hierarchy.segments import adjusted_rand
from flatdist.hierarchy.separation import separation
from flatdist.hierarchy.tree import Tree
from flatdist.mixture import em
from flatdist.geometry.kmeans import kmeans
from flatdist.mixture.sample import Family
from jobs.synthetic import class_gaussians, correlated, sample_of, with_gaps

CLOUDS = {
    "normal": lambda rng, n: rng.normal(size=(n, 6)) @ rng.normal(size=(6, 6)),
    "box": lambda rng, n: rng.random((n, 3)),
    "gamma": lambda rng, n: rng.gamma(3, size=(n, 4)),
    "heavy": lambda rng, n: rng.standard_t(4, (n, 4)),
}


def share_separated(draw, n_seeds=60):
    """Cut rows in two as well as k-means and EM can, and count how often a valley is found."""
    found = []
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        values = draw(rng)
        sample = sample_of(with_gaps(values - values.mean(axis=0), 0.2, seed))
        points = np.nan_to_num(sample.rows.values)
        first = em.start(sample, points, kmeans(points, 2, rng, 2), Family.POOLED)
        pair, posterior = em.fit(sample, first, Family.POOLED, 5)
        found.append(separation(sample, posterior.responsibilities, pair).margin > 0)
    return np.mean(found)


@pytest.mark.parametrize("n", [60, 300, 2000])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_halves_of_one_cloud_are_seldom_separated(cloud, n):
    assert share_separated(lambda rng: CLOUDS[cloud](rng, n)) <= (0.1 if n < 100 else 0.05)


@pytest.mark.parametrize(
    ("n", "distance", "power"), [(60, 7, 0.9), (300, 4.5, 0.9), (2000, 3.8, 0.9)]
)
def test_two_normals_are_separated(n, distance, power):
    def draw(rng):
        return rng.normal(size=(n, 6)) + distance / 6**0.5 * (np.arange(n) % 2)[:, None]

    assert share_separated(draw) >= power


@given(st.integers(0, 10**6))
def test_clusters_join_in_wards_order(seed):
    centres = np.float32(np.random.default_rng(seed).normal(size=(9, 3)))
    mixture = em.start(sample_of(centres), centres, np.arange(9), Family.INDEPENDENT)
    mixture.factors.noise[:], mixture.sizes[:] = 1, 1
    tree, expected = Tree.over(mixture).rooted(mixture), linkage(centres, "ward")
    for k in range(1, 10):
        assert adjusted_rand_score(tree.cut(k), cut_tree(expected, k)[:, 0]) == 1


@given(st.integers(0, 10**6))
def test_the_adjusted_rand_index_is_scikit_learns(seed):
    a, b = np.random.default_rng(seed).integers(4, size=(2, 30))
    assert_allclose(adjusted_rand(a, b), adjusted_rand_score(a, b), atol=1e-12)


@pytest.mark.parametrize("k", [1, 400, 3000])
def test_twins_tell_about_how_many_clusters_one_component_hides(k):
    for seed in range(5):
        values = correlated(12_000, 16, k, seed)[0]
        sample = sample_of((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
        one = em.start(
            sample, np.nan_to_num(sample.rows.values), np.zeros(12_000, int), Family.POOLED
        )
        found = twins.hidden_clusters(sample, one)
        assert found == 0 if k == 1 else k / 2 < found < 2.5 * k


@pytest.mark.parametrize("name", ["wdbc", "segment", "penbased"])
def test_a_few_thin_clusters_have_no_crisp_twins(name):
    for seed in range(3):
        values = class_gaussians(name, 12_000, seed)[0]
        sample = sample_of((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
        assert twins.hidden_clusters(sample, twins.as_one(sample), crisp_only=True) == 0

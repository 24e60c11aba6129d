"""What is measured of candidates, against naive formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score

from flatdist.density.hierarchy import CORE_NEIGHBOURS
from flatdist.selection import borders, judge
from flatdist.selection.agreement import PART, WITHIN, adjusted_rand, compared
from jobs.synthetic import graph_of

seeds = st.integers(0, 10**6)


@given(seeds)
def test_comparisons_are_those_of_the_contingency_tables(seed):
    rng = np.random.default_rng(seed)
    fine = rng.permutation(np.arange(120) % 12)
    noisy = np.where(rng.random(120) < 0.1, rng.integers(12, size=120), fine)
    candidates = np.int32([fine, fine // 2, fine // 6, fine % 3, noisy])
    sizes = [np.bincount(own) * 1.0 for own in candidates]
    values = [rng.random(len(own)) for own in sizes]
    for labels, found in zip(
        candidates, compared(candidates, sizes, values, range(5)), strict=True
    ):
        expected = [adjusted_rand_score(labels, other) for other in candidates]
        assert_allclose(found.agreement, expected, atol=1e-12)
        assert_allclose(
            [adjusted_rand(labels, other) for other in candidates], expected, atol=1e-12
        )
        inner = []
        for other, own in zip(candidates, values, strict=True):
            table = np.histogram2d(labels, other, (labels.max() + 1, other.max() + 1))[0]
            rows = table.sum(axis=1, keepdims=True)
            parts = (table >= WITHIN * table.sum(axis=0)) & (table <= PART * rows)
            inner.append(table * parts / rows @ own)
        assert_allclose(found.inner, np.max(inner, axis=0))


@given(seeds)
def test_the_cut_the_roundness_and_the_saddles_follow_their_formulas(seed):
    points = np.random.default_rng(seed).normal(size=(150, 3))
    graph, labels = graph_of(points), np.digitize(points[:, 0], [-0.5, 0.7])
    (found,) = borders.measured(graph, labels[None])
    links, across = graph.links.toarray(), labels[:, None] != labels
    shares = np.bincount(labels, links.sum(axis=1)) / links.sum()
    assert_allclose(found.cut, links[across].sum() / links.sum() / (1 - shares @ shares), 1e-4)
    assert_allclose(150 * np.exp(found.roundness), calinski_harabasz_score(points, labels), 1e-3)
    radii, others = graph.radii(2 * CORE_NEIGHBOURS), labels[graph.partners]
    reach = np.maximum(graph.lengths, np.maximum(radii[:, None], radii[graph.partners]))
    for c in range(3):
        third = np.sort(reach[(labels[:, None] == c) != (others == c)])[2]
        ratio = np.log(third) - np.log(radii[labels == c]).mean()
        assert_allclose(found.saddles[c], max(ratio + borders.SADDLE_START, 0), atol=1e-5)


CLOUDS = {
    "normal": lambda rng, n: rng.normal(size=(n, 6)) @ rng.normal(size=(6, 6)),
    "box": lambda rng, n: rng.random((n, 3)),
    "gamma": lambda rng, n: rng.gamma(3, size=(n, 4)),
    "heavy": lambda rng, n: rng.standard_t(4, (n, 4)),
}


def share_separated(draw):
    """Cut rows in two along their main axis, and count how often a valley parts the halves."""
    found = []
    for seed in range(60):
        points = draw(np.random.default_rng(seed))
        along = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0][:, 0]
        (own,) = borders.measured(graph_of(points), np.int32([along > np.median(along)]))
        found.append(judge.is_separated(own))
    return np.mean(found)


@pytest.mark.parametrize("n", [60, 300, 2000])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_halves_of_one_cloud_are_seldom_separated(cloud, n):
    assert share_separated(lambda rng: CLOUDS[cloud](rng, n)) <= (0.1 if n < 100 else 0.05)


@pytest.mark.parametrize(("n", "distance"), [(60, 7), (300, 4.5), (2000, 3.8)])
def test_two_normals_are_separated(n, distance):
    def draw(rng):
        return rng.normal(size=(n, 6)) + distance / 6**0.5 * (np.arange(n) % 2)[:, None]

    assert share_separated(draw) >= 0.9

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from flatdist.density.hierarchy import leaves
from flatdist.pairs import partners, votes
from jobs.synthetic import with_gaps

seeds = st.integers(0, 10**6)


def assert_nearest(found, distances):
    np.fill_diagonal(distances, np.inf)
    expected = np.sort(distances, axis=1)[:, : found.shape[1]]
    assert_allclose(np.take_along_axis(distances, found, 1), expected, atol=1e-4)


@given(seeds, st.sampled_from([2, 7, 200]))
def test_partners_are_the_nearest_by_shared_columns(seed, n):
    points = np.random.default_rng(seed).standard_normal((n, 4), np.float32)
    assert_nearest(partners.nearest_points(points, 0, n), cdist(points, points) ** 2)
    rows, prior = with_gaps(points, 0.3), partners.PRIOR_COLUMNS
    squares = (rows[:, None] - rows) ** 2
    distances = (np.nansum(squares, axis=2) + 2 * prior) / ((squares >= 0).sum(axis=2) + prior)
    assert_nearest(partners.nearest_flats(rows, 0, n), distances)


@given(seeds)
def test_positions_are_means_of_midpoints(seed):
    rng = np.random.default_rng(seed)
    pairs, points = rng.integers(6, size=(20, 2)), with_gaps(rng.random((20, 3), np.float32), 0.4)
    expected = pd.DataFrame(points).groupby(pairs[:, 0]).mean().reindex(range(6))
    assert_allclose(partners.mean_midpoints(pairs, points, 6), expected, atol=1e-6)
    whole, graph = rng.random((6, 3), np.float32), rng.integers(6, size=(6, 2))
    assert_allclose(partners.smooth(whole, graph, 1), (whole + whole[graph].mean(1)) / 2, atol=1e-6)


@given(seeds)
def test_no_leaf_spans_two_clouds_even_if_one_is_small(seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat([0, 1, 2], [200, 100, 6])
    points = np.float32(rng.normal(size=(306, 8)) + 30 * truth[:, None])
    graph = partners.nearest_points(points, 0, 306)
    labels = leaves(graph, np.linalg.norm(points[graph] - points[:, None], axis=2), 20, 306)
    assert pd.Series(truth).groupby(labels).nunique().max() == 1
    assert np.bincount(labels).min() >= 6


def test_flats_follow_most_of_their_midpoints():
    pairs = np.array([[0, 1], [0, 2], [0, 3], [3, 4], [3, 5], [5, 6]])
    assert_array_equal(
        votes.vote(pairs, np.array([7, 7, 2, 2, 2, -1]), 8), [7, 7, 7, 2, 2, 2, -1, -1]
    )

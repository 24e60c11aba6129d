import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from flatdist.pairs import partners, votes
from flatdist.pairs.nearest import PRIOR_COLUMNS, RowIndex
from jobs.synthetic import correlated, with_gaps

seeds = st.integers(0, 10**6)


def assert_nearest(found, distances):
    np.fill_diagonal(distances, np.inf)
    expected = np.sort(distances, axis=1)[:, : found.partners.shape[1]]
    assert_allclose(np.take_along_axis(distances, found.partners, 1), expected, atol=1e-4)
    assert_allclose(found.lengths**2, expected, atol=1e-4)


@given(seeds, st.sampled_from([2, 7, 200, 1100]))
def test_partners_are_the_nearest_by_shared_columns(seed, n):
    points = np.random.default_rng(seed).standard_normal((n, 4), np.float32)
    assert_nearest(partners.nearest_points(points), cdist(points, points) ** 2 / 4)
    rows, prior = with_gaps(points, 0.3), PRIOR_COLUMNS
    rows[0, 1:] = points[0, 1], np.nan, np.nan
    squares = (rows[:, None] - rows) ** 2
    distances = (np.nansum(squares, axis=2) + 2 * prior) / ((squares >= 0).sum(axis=2) + prior)
    assert_nearest(partners.nearest_flats(rows, RowIndex.of(rows), range(n)), distances)


def test_in_a_large_sample_the_nearest_pivots_hold_most_partners():
    rows = correlated(60_000, 16, 500)[0]
    rows /= np.nanstd(rows, axis=0)
    found = partners.nearest_flats(rows, RowIndex.of(rows), range(100)).partners
    for i, own in enumerate(found):
        squares = (rows - rows[i]) ** 2
        distances = (np.nansum(squares, axis=1) + 1) / ((squares >= 0).sum(axis=1) + 0.5)
        found[i] = np.isin(own, distances.argsort()[:16])
    assert found.mean() > 0.8


@given(seeds)
def test_positions_are_means_of_midpoints(seed):
    rng = np.random.default_rng(seed)
    pairs, points = rng.integers(6, size=(20, 2)), with_gaps(rng.random((20, 3), np.float32), 0.4)
    expected = pd.DataFrame(points).groupby(pairs[:, 0]).mean().reindex(range(6))
    assert_allclose(partners.mean_midpoints(pairs, points, 6), expected, atol=1e-6)


def test_flats_follow_most_of_their_midpoints():
    pairs = np.array([[0, 1], [0, 2], [0, 3], [3, 4], [3, 5], [5, 6]])
    assert_array_equal(
        votes.vote(pairs, np.array([7, 7, 2, 2, 2, -1]), 8), [7, 7, 7, 2, 2, 2, -1, -1]
    )

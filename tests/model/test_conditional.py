"""The kernels for gaps, against the dense formulas for a normal distribution."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from flatdist.mixture.solver import Factors
from flatdist.model.mending.conditional import Domain, draw_gaps, gap_moments


def component(rng, d, rank):
    parts = rng.normal(size=(1, d)), rng.uniform(0.3, 1, (1, d)), rng.normal(size=(1, rank, d))
    return Factors(*(np.float32(part) for part in parts), np.array([rank]))


def conditional(row, factors):
    loadings, centre, gaps = factors.loadings[0].astype(float), factors.centres[0], np.isnan(row)
    matrix = loadings.T @ loadings + np.diag(factors.noise[0])
    slopes = matrix[gaps][:, ~gaps] @ np.linalg.inv(matrix[~gaps][:, ~gaps])
    mean = centre[gaps] + slopes @ (row - centre)[~gaps]
    return mean, matrix[gaps][:, gaps] - slopes @ matrix[~gaps][:, gaps]


def moments(values, factors, warps, n_moments=2):
    out, ones = np.zeros((n_moments, *values.shape)), np.ones((1, len(values)), np.float32)
    gap_moments(values, np.zeros(ones.shape, np.int32), ones, ones, factors, warps, out)
    return out


def draws(row, factors, n, limits=(-1e4, 1e4), points=(), rows=1e12, seed=0):
    d, rng = len(row), np.random.default_rng(seed)
    ends, starts = np.outer(limits, np.ones(d)), np.arange(d + 1) * len(points)
    domain = Domain(ends, starts, np.tile(np.float64(points), d), np.arange(d), np.ones(d, int))
    errors = np.full((1, d), rows), rng.normal(size=999)
    values, chosen = np.tile(np.float32(row), (n, 1)), np.zeros(n, np.int32)
    return draw_gaps(values, chosen, np.ones(n, np.float32), factors, domain, errors, rng)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 5))
def test_moments_are_those_of_the_conditional_normal(seed, d, rank):
    rng = np.random.default_rng(seed)
    factors, values = component(rng, d, rank), np.float32(rng.normal(size=(200, d)))
    values[rng.random(values.shape) < 0.4] = np.nan
    means, squares = moments(values, factors, np.zeros((2, d)))
    alone = moments(values, factors, np.zeros((2, d)), n_moments=1)[0]
    for i in range(0, 200, 22):
        (mean, matrix), gaps = conditional(values[i], factors), np.isnan(values[i])
        assert_allclose([means[i, gaps], alone[i, gaps]], [mean, mean], atol=1e-3)
        assert_allclose(squares[i, gaps], mean**2 + matrix.diagonal(), rtol=1e-3)


def test_a_log_scale_gives_the_moments_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    factors, row = component(rng, 3, 1), np.float32([np.nan, 1, 0])
    mean, matrix = conditional(row, factors)
    own = np.sinh(0.5 * rng.normal(mean[0], matrix[0, 0] ** 0.5, 10**6) + 2)
    found = moments(row[None], factors, np.outer([0.5, 2], [1, 0, 0]))[:, 0, 0]
    assert_allclose(found, [own.mean(), np.mean(own**2)], rtol=0.01)


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_draws_have_the_conditional_mean_and_covariance(rank):
    factors, row = (
        component(np.random.default_rng(rank), 5, rank),
        np.r_[np.nan, 1, np.nan, -1, np.nan],
    )
    drawn, (mean, matrix) = draws(row, factors, 40_000), conditional(row, factors)
    assert (drawn[:, 1::2] == [1, -1]).all()
    assert_allclose(drawn[:, ::2].mean(axis=0), mean, atol=0.04)
    assert_allclose(np.cov(drawn[:, ::2].T), matrix, atol=0.03 * matrix.max())


@pytest.mark.parametrize("points", [(), (0, 1, 2, 3, 4, 5)])
def test_bounded_and_stepped_draws_keep_the_moments(points):
    factors = Factors(*map(np.float32, ([[0.9]], [[1.0]], np.empty((1, 0, 1)))), np.array([0]))
    drawn = draws([np.nan], factors, 40_000, (0, 5), points)
    assert 0 <= drawn.min() < drawn.max() <= 5
    assert not points or set(drawn.ravel()) <= set(points)
    assert_allclose([drawn.mean(), drawn.var()], [0.9, 1], atol=0.04)


def test_a_tables_draws_share_the_error_of_a_regression():
    factors, row = component(np.random.default_rng(0), 3, 2), np.r_[np.nan, 2, -1]
    means = [draws(row, factors, 300, rows=20.0, seed=seed)[:, 0].mean() for seed in range(600)]
    loadings, step = factors.loadings[0, :, 1:], (row - factors.centres[0])[1:]
    leverage = 1 + step @ np.linalg.solve(
        loadings.T @ loadings + np.diag(factors.noise[0, 1:]), step
    )
    expected = conditional(row, factors)[1][0, 0] * (leverage / 20 + 1 / 300)
    assert np.var(means) == pytest.approx(expected, rel=0.2)

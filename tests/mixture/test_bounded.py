"""Bounded gaps under a factor analyser, against sampling from the same normal."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from flatdist.mixture import em
from flatdist.mixture.bounded import BoundedRows, truncated
from flatdist.mixture.sample import Family
from flatdist.mixture.solver import Factors
from jobs.synthetic import sample_of


@given(st.floats(-20, 20), st.floats(0.01, 5) | st.just(np.inf), st.booleans())
def test_a_truncated_normal_is_scipys(low, width, mirrored):
    low, high = (-low - width, -low) if mirrored else (low, low + width)
    chance, mean, variance = truncated(low, high)
    expected = stats.truncnorm(low, high)
    assert_allclose(chance, stats.norm.logpdf(mean) - expected.logpdf(mean), 1e-6, 1e-6)
    assert_allclose([mean, variance], expected.stats(), 1e-3, 1e-4)


@pytest.mark.parametrize("limits", [(-np.inf, -1e9), (40.0, np.inf), (3.0, 3.0), (-1e9, 1e9)])
def test_limits_that_are_far_or_narrow_give_finite_moments_within_them(limits):
    chance, mean, variance = truncated(*limits)
    assert np.isfinite(chance) and chance <= 0 < variance <= 1  # noqa: PT018
    assert limits[0] <= mean <= limits[1]


@given(st.integers(0, 10**6))
def test_chances_and_means_are_near_those_of_the_draws_within_the_limits(seed):
    rng = np.random.default_rng(seed)
    loadings, noise, centre = rng.normal(0, 0.6, (2, 6)), rng.uniform(0.4, 1, 6), rng.normal(size=6)
    full, known = loadings.T @ loadings + np.diag(noise), centre[:2] + rng.normal(size=2)
    slopes = np.linalg.solve(full[:2, :2], full[:2, 2:])
    middle, spread = (
        centre[2:] + (known - centre[:2]) @ slopes,
        full[2:, 2:] - full[2:, :2] @ slopes,
    )
    limits = np.tile([[-np.inf], [np.inf]], 6)
    limits[1, 2], limits[0, 3], limits[:, 4] = *middle[:2], middle[2] + np.array([-0.5, 1.5])
    drawn = rng.multivariate_normal(middle, spread, 100_000)
    within = ((limits[0, 2:] < drawn) & (drawn < limits[1, 2:])).all(axis=1)
    values = np.float32([np.r_[known, [np.nan] * 4]])
    rows = BoundedRows(values, np.empty((1, 0), np.int32), np.float32([limits]))
    factors = Factors(*(np.float32([own]) for own in (centre, noise, loadings)), np.array([2]))
    solved = rows.solved(np.zeros(1), factors)
    assert_allclose(solved.chances, np.log(within.mean()), atol=0.08)
    assert_allclose(solved.within[1, 0, 2:5], drawn[within].var(axis=0)[:3], atol=0.06)
    points = centre + rows.offsets(np.zeros(1), factors)[0]
    assert_allclose(points, np.r_[known, drawn[within].mean(axis=0)], atol=0.08)


@pytest.mark.parametrize("family", [Family.INDEPENDENT, Family.FREE])
def test_em_recovers_a_normal_whose_lower_two_fifths_are_hidden(family):
    rng = np.random.default_rng(0)
    points = np.float32(rng.normal(size=(4000, 4)) + rng.normal(size=(4000, 1)))
    hidden, limits = points < -0.35, np.tile(np.float32([[-np.inf], [np.inf]]), (4000, 1, 4))
    limits[:, 1][hidden] = -0.35
    sample = sample_of(points)
    rows = BoundedRows(np.where(hidden, np.nan, points), sample.rows.codes, limits)
    found = em.of_labels(replace(sample, rows=rows), np.zeros(4000), family, 30)
    assert_allclose(found.factors.centres, 0, atol=0.08)
    assert_allclose(found.variances, 2, 0.15)

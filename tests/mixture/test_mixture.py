import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_t

from flatdist import Flats
from flatdist.geometry.flats import generalised
from flatdist.geometry.lanes import masked_distances, standardise
from flatdist.mixture.component import Component, Scatter, fit
from flatdist.mixture.mixture import TAILS, Mixture
from flatdist.mixture.rows import Conditional, General, Incomplete
from jobs.synthetic import with_gaps

seeds = st.integers(0, 10**6)


def component(rng, d, rank, spread=1.0):
    parts = spread * rng.normal(size=d), rng.uniform(0.2, 2, d), rng.normal(size=(d, rank))
    return Component(*map(np.float32, parts), rng.uniform(5, 50))


def covariance(part):
    return np.diag(part.noise) + np.float64(part.loadings) @ part.loadings.T


def table(rng, n, d):
    values = with_gaps(np.float32(2 * rng.normal(size=(n, d))), 0.3)
    values[:, 0] = rng.normal(size=n)
    return values, Incomplete(values.T.copy())


@given(seeds, st.integers(1, 7), st.sampled_from([1, 255, 600]))
def test_row_kernels_agree_with_numpy(seed, d, n):
    rng = np.random.default_rng(seed)
    raw, columns = with_gaps(1e6 + rng.normal(size=(n, d)), 0.3), rng.permutation(d)
    offset, scale, out = 1e6 + rng.random(d), rng.uniform(1, 2, d), np.empty((d, n), np.float32)
    assert standardise(raw, columns, offset, scale, out)
    assert_allclose(out.T, (raw[:, columns] - offset) / scale, atol=1e-6)
    centres, weights = rng.random((2, 3, d), np.float32)
    expected = np.nansum((out - centres[..., None]) ** 2 * weights[..., None], axis=1)
    assert_allclose(masked_distances(out, centres, weights), expected, rtol=1e-5, atol=1e-6)


@given(seeds, st.integers(1, 5))
def test_a_conditional_agrees_with_the_dense_formulas(seed, rank):
    rng = np.random.default_rng(seed)
    part, (values, rows) = component(rng, 8, rank), table(rng, 12, 8)
    seen, full = Conditional(rows, part), covariance(part)
    variances = sum(map(np.square, seen.wobbles())) + part.noise[:, None]
    for i, row in enumerate(values):
        known = ~np.isnan(row)
        block, step = full[known][:, known], (row - part.centre)[known]
        gain = np.linalg.solve(block, full[known]).T
        assert_allclose(
            seen.distances(part.centre)[i],
            step @ np.linalg.solve(block, step),
            rtol=1e-3,
            atol=1e-4,
        )
        volume = np.linalg.slogdet(block)[1] - np.log(part.noise[known]).sum()
        assert_allclose(seen.log_volumes()[i], volume, atol=1e-3)
        assert_allclose(seen.expected_offsets()[:, i], gain @ step, atol=1e-3)
        assert_allclose(variances[~known, i], np.diag(full - gain @ full[known])[~known], rtol=1e-3)


@given(seeds, st.sampled_from([1.0, 8.0]))
def test_screening_loses_no_probability_that_matters(seed, spread):
    rng = np.random.default_rng(seed)
    parts = [component(rng, 6, rank, spread) for rank in (0, 0, 1, 3)]
    values = table(rng, 10, 6)[0] / 2 + np.array(
        [parts[c].centre for c in rng.integers(4, size=10)]
    )
    shares = Mixture.of(parts, range(4)).weigh(Incomplete(values.T.copy())).shares
    for row, ours in zip(values, shares.T, strict=True):
        o = ~np.isnan(row)
        bells = [multivariate_t(p.centre[o], covariance(p)[o][:, o], TAILS) for p in parts]
        scores = [
            bell.logpdf(row[o]) + np.log(p.size) for bell, p in zip(bells, parts, strict=True)
        ]
        assert_allclose(ours, softmax(scores), atol=1e-3)


@given(seeds)
def test_general_flats_weigh_like_the_rows_that_they_equal(seed):
    rng = np.random.default_rng(seed)
    parts = [component(rng, 5, 0)._replace(noise=np.full(5, s, np.float32)) for s in (0.5, 2)]
    (values, rows), mixture = table(rng, 20, 5), Mixture.of(parts, [0, 1])
    general = General(generalised(Flats.from_incomplete(values).array))
    assert_allclose(mixture.weigh(general).shares, mixture.weigh(rows).shares, atol=1e-4)


@given(seeds, st.sampled_from([12, 80]))
def test_a_fit_finds_planted_factors_and_none_in_noise(seed, d):
    rng = np.random.default_rng(seed)
    part, zeros = component(rng, d, 2), np.zeros(d, np.float32)
    noise = np.sqrt(part.noise)[:, None] * rng.standard_normal((d, 4000), np.float32)
    rows = part.loadings @ rng.standard_normal((2, 4000), np.float32) + noise
    fitted = covariance(fit(zeros, Scatter(rows, zeros, 4000), 0.0, False))
    assert np.linalg.norm(fitted - covariance(part)) < 0.2 * np.linalg.norm(covariance(part))
    assert not fit(zeros, Scatter(noise, zeros, 4000), 0.0, False).loadings.size


def test_a_mixture_survives_packing():
    rng = np.random.default_rng(0)
    mixture = Mixture.of([component(rng, 4, rank) for rank in (0, 3, 1)], [0, 1, 0])
    again = Mixture.from_array(mixture.to_array(), 4)
    assert_array_equal(again.clusters, mixture.clusters)
    for before, after in zip(mixture.components, again.components, strict=True):
        for old, new in zip(before, after, strict=True):
            assert_array_equal(old, new)

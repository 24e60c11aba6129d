"""The E-step and its kernels against dense linear algebra."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from flatdist import Flats
from flatdist.geometry.flats import generalised
from flatdist.geometry.select import least_columns
from flatdist.mixture import em, levels
from flatdist.mixture.covariance import factorise
from flatdist.mixture.factors import Factors
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family
from jobs.synthetic import sample_of, with_gaps

seeds = st.integers(0, 10**6)


def random_mixture(rng, d, rank, k=3, n_levels=0):
    shapes = rng.normal(size=(k, d)), rng.uniform(0.2, 2, (k, d)), rng.normal(size=(k, rank, d))
    factors = Factors(*(np.float32(part) for part in shapes), np.full(k, rank))
    table = np.log(rng.dirichlet(np.ones(n_levels), k)) if n_levels else np.empty((k, 0))
    table, weights = np.float32(np.c_[table, np.zeros(k)]), np.ones(d + n_levels + 1, np.float32)
    return Mixture(rng.uniform(1, 9, k), factors, table, np.arange(k), 7.0, weights)


@given(seeds, st.integers(1, 9), st.integers(0, 4))
def test_the_density_is_that_of_the_known_columns(seed, d, rank):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(rng, d, rank, n_levels=3)
    rows = Rows(
        with_gaps(rng.standard_normal((12, d), np.float32), 0.3, seed),
        rng.integers(4, size=(12, 1), dtype="i4"),
    )
    scores = (
        np.log(mixture.sizes / mixture.sizes.sum())[:, None] + mixture.levels[:, rows.codes[:, 0]]
    )
    for c, (centre, matrix) in enumerate(
        zip(mixture.factors.centres, mixture.scale_matrices(), strict=True)
    ):
        for i, row in enumerate(rows.values):
            if (own := row == row).any():
                scores[c, i] += stats.multivariate_t(
                    centre[own], matrix[np.ix_(own, own)], df=7
                ).logpdf(row[own])
    posterior = mixture.e_step(rows)
    assert_allclose(posterior.log_density, special.logsumexp(scores, axis=0), atol=2e-3)
    assert_allclose(posterior.responsibilities, special.softmax(scores, axis=0), atol=2e-3)
    assert_array_equal(posterior.likeliest, scores.argmax(axis=0))


@given(seeds, st.integers(1, 3))
def test_conditional_means_and_covariances(seed, rank):
    rng = np.random.default_rng(seed)
    mixture, row = random_mixture(rng, 6, rank), rng.standard_normal(6, np.float32)
    own, row[3:] = np.arange(6) < 3, np.nan
    rows, units = Rows.of(np.tile(row, (rank, 1))), np.eye(rank, dtype=np.float32)
    offsets, steps, _ = rows.conditional(np.arange(rank), mixture.factors, 1, units)
    matrix = mixture.scale_matrices()[1]
    slopes = matrix[3:, :3] @ np.linalg.inv(matrix[:3, :3])
    assert_allclose(offsets[0, 3:], slopes @ (row - mixture.factors.centres[1])[own], atol=1e-3)
    covariance = (steps.T @ steps + np.diag(mixture.factors.noise[1]))[3:, 3:]
    assert_allclose(covariance, matrix[3:, 3:] - slopes @ matrix[:3, 3:], atol=1e-3)


@given(seeds)
def test_a_column_with_the_weight_two_counts_as_two_copies(seed):
    rng = np.random.default_rng(seed)
    mixture, values = (
        random_mixture(rng, 3, 1),
        with_gaps(rng.standard_normal((9, 3), np.float32), 0.2, seed),
    )
    twice = [0, 0, 1, 2]
    factors = Factors(
        *(np.ascontiguousarray(f[..., twice]) for f in mixture.factors[:3]), mixture.factors.ranks
    )
    copied = replace(mixture, factors=factors, column_weights=np.ones(5, np.float32))
    weighted = replace(mixture, column_weights=np.float32([2, 1, 1, 1]))
    expected = copied.e_step(Rows.of(values[:, twice])).log_density
    assert_allclose(weighted.e_step(Rows.of(values)).log_density, expected, atol=1e-3)


@given(seeds)
def test_general_flats_agree_with_rows_that_have_gaps(seed):
    rng = np.random.default_rng(seed)
    mixture, values = random_mixture(rng, 5, 0), with_gaps(rng.normal(size=(20, 5)), 0.3, seed)
    mixture.factors.noise[:] = mixture.factors.noise[:, :1]
    rows, flats = Rows.of(values), Rows.of(generalised(Flats.from_incomplete(values).array))
    assert_allclose(mixture.e_step(flats).log_density, mixture.e_step(rows).log_density, atol=1e-3)
    assert_allclose(mixture.naive_costs(flats), mixture.naive_costs(rows), atol=1e-3)


@given(seeds)
def test_statistics_of_blocks_add_up_and_weights_count_as_copies(seed):
    rng = np.random.default_rng(seed)
    mixture, copies = random_mixture(rng, 4, 2), rng.integers(1, 4, 300)
    sample = sample_of(rng.normal(size=(300, 4)))

    def totals(own):
        return em.statistics(own, mixture, mixture.e_step(own.rows), Family.FREE)

    weighted = replace(sample, weights=np.float32(copies))
    in_blocks = em.add(totals(weighted[:70]), totals(weighted[70:]))
    for ours, expected in zip(
        in_blocks, totals(sample[np.arange(300).repeat(copies)]), strict=True
    ):
        assert_allclose(ours, expected, rtol=1e-3, atol=1e-2)


@given(seeds)
def test_levels_have_the_highest_posterior(seed):
    rng = np.random.default_rng(seed)
    codes = np.c_[rng.integers(3, size=50), 3 + rng.integers(4, size=50)].astype("i4")
    described = levels.Levels.of(codes, np.array([0, 3, 7]), np.array([False, True]))
    counts = np.c_[rng.integers(20, size=(1, 7)), 0.0]
    table, total = (
        levels.fit_levels(counts, described)[0],
        counts[0, :7] + levels.PRIOR_ROWS * described.shares,
    )
    assert_allclose(np.exp(table[:3]), total[:3] / total[:3].sum(), rtol=1e-4)

    def ordinal(tilt):
        return special.log_softmax(np.log(described.shares[3:]) + tilt * described.scores[3:])

    assert_allclose(
        table[3:7],
        ordinal(optimize.minimize_scalar(lambda t: -total[3:] @ ordinal(t)).x),
        atol=5e-3,
    )


@given(seeds, st.integers(2, 12))
def test_a_matrix_from_many_rows_is_factorised_whole(seed, d):
    roots = np.random.default_rng(seed).normal(size=(2 * d, d))
    noise, loadings, _ = factorise((roots.T @ roots)[None], np.array([np.inf]))
    assert_allclose(np.diag(noise[0]) + loadings[0].T @ loadings[0], roots.T @ roots, atol=0.06)


@given(seeds, st.sampled_from([3, 100, 700]), st.integers(1, 15), st.sampled_from([0.05, np.inf]))
def test_the_least_columns_are_those_of_a_sort(seed, n, k, reach):
    matrix = np.random.default_rng(seed).permutation(5 * n).reshape(5, n).astype("f4") / 64
    for row, found in zip(matrix, least_columns(matrix, k, reach), strict=True):
        expected = [j for j in np.argsort(row)[:k] if row[j] < row.min() + reach]
        assert found.tolist() == expected + [-1] * (k - len(expected))


@given(seeds)
def test_kmeans_parts_distant_clouds(seed):
    rng, truth = np.random.default_rng(seed), np.arange(200) % 4
    labels = kmeans(np.float32(rng.normal(size=(200, 4)) + 30 * np.eye(4)[truth]), 4, rng, 3)
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 4

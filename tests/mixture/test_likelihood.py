"""The E-step and its kernels against dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from flatdist import Flats
from flatdist.geometry.flats import generalised
from flatdist.geometry.kmeans import kmeans
from flatdist.mixture import em, levels
from flatdist.mixture.covariance import factorise
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family
from flatdist.mixture.solver import Factors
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


#: Columns, rank and the share of gaps. Rows take either route, and cross every width of vector.
shapes = st.sampled_from([1, 3, 4, 11, 16, 17, 33, 64, 65]), st.sampled_from([0, 2, 16])
shares_of_gaps = st.sampled_from([0, 0.2, 0.8])


def dense(row, mixture, c):
    """Return the squared distance, the log-determinant, E[x − μ] and its covariance."""
    own, matrix, step = row == row, mixture.scale_matrices()[c], row - mixture.factors.centres[c]
    inverse = np.linalg.inv(matrix[np.ix_(own, own)])
    slopes, distance = matrix[:, own] @ inverse, step[own] @ inverse @ step[own]
    volume = -np.linalg.slogdet(inverse)[1]
    return distance, volume, slopes @ step[own], matrix - slopes @ matrix[own]


@given(seeds, *shapes, shares_of_gaps)
def test_both_routes_solve_the_known_columns(seed, d, rank, share):
    rng = np.random.default_rng(seed)
    mixture, n = random_mixture(rng, d, rank), rng.integers(1, 40)
    rows = Rows.of(with_gaps(rng.normal(size=(n, d)), share, seed))
    candidates = rng.integers(-1, 3, (2, n), dtype="i4").clip([[0], [-1]]).astype("i4")
    found = mixture.mahalanobis(rows, candidates)
    offsets = rows.offsets(candidates[0], mixture.factors)
    assert not found[:, candidates < 0].any()
    for slot, i in np.argwhere(candidates >= 0):
        *expected, mean, _ = dense(rows.values[i], mixture, candidates[slot, i])
        assert_allclose(found[:, slot, i], expected, rtol=1e-3, atol=5e-3)
        if not slot:
            assert_allclose(offsets[i], mean, atol=5e-3)


@given(seeds, *shapes)
def test_a_row_gets_the_same_bits_among_any_other_rows(seed, d, rank):
    rng = np.random.default_rng(seed)
    mixture = replace(random_mixture(rng, d, rank), reach=20.0)
    rows = Rows.of(with_gaps(rng.normal(size=(70, d)), rng.random((70, 1)), seed))
    whole, some = mixture.near(rows), rng.permutation(70)[:5]
    assert_array_equal(mixture.near(rows[some]).log_density, whole.log_density[some])
    assert_array_equal(mixture.near(rows[some]).certainty, whole.certainty[some])


@pytest.mark.parametrize(("d", "rank", "error"), [(12, 10, 1e-4), (40, 16, 1e-4), (12, 1, 0.03)])
def test_moments_are_exact_by_the_gaps_and_unbiased_by_the_factors(d, rank, error):
    rng = np.random.default_rng(0)
    mixture, values = random_mixture(rng, d, rank, 1), with_gaps(rng.normal(size=(2000, d)), 0.1)
    values[np.isnan(values).sum(axis=1) > d // 4] = 0
    rows, (shares, pulls) = Rows.of(values), rng.random((2, 1, 2000), np.float32)
    sums, products = rows.moments(mixture.everyone(2000), shares, pulls, mixture.factors, True)
    _, _, means, matrices = map(np.array, zip(*(dense(r, mixture, 0) for r in values), strict=True))
    known = values == values
    expected = [pulls @ means, pulls @ means**2, shares @ known, pulls @ known]
    assert_allclose(sums, expected, rtol=1e-3, atol=0.05)
    expected = (pulls * means.T) @ means + np.tensordot(shares[0], matrices, 1)
    expected -= np.diag((shares @ ~known)[0] * mixture.factors.noise[0])
    assert abs(products[0] - expected).max() < error * expected.max()


def naive_costs(mixture, rows):
    squares = (rows.values[:, None] - mixture.factors.centres) ** 2 / mixture.variances
    costs = np.nansum((squares + np.log(mixture.variances)) * mixture.number_weights, axis=2)
    return costs - 2 * mixture.levels.T[rows.codes].sum(axis=1)


@given(seeds, shapes[0], st.sampled_from([3, 20]), st.sampled_from([1, 4]), st.booleans())
def test_the_shortlist_is_that_of_a_sort(seed, d, k, length, limited):
    rng, reach = np.random.default_rng(seed), 6.0 if limited else 1e9
    mixture, codes = random_mixture(rng, d, 0, k, 3), rng.integers(3, size=(37, 1), dtype="i4")
    mixture.column_weights[:d] = rng.integers(3, size=d)
    rows = Rows(with_gaps(rng.standard_normal((37, d), np.float32), 0.3, seed), codes)
    found, costs = mixture.shortlist(rows, length, reach), naive_costs(mixture, rows)
    ordered = np.sort(costs, axis=1).T[:length]
    kept = ordered < ordered[0] + reach
    assert_array_equal(found >= 0, kept[kept.any(axis=1)])
    assert_allclose(np.take_along_axis(costs.T, found, 0)[found >= 0], ordered[kept], atol=2e-3)


@given(seeds, st.sampled_from([1, 2, 7, 24]), st.sampled_from([60, 600]), shares_of_gaps)
def test_the_index_finds_what_trying_every_component_does(seed, d, k, share):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(rng, d, 0, k, 3)
    mixture.factors.centres[:] *= 8 * k ** (1 / d)
    values = mixture.factors.centres[rng.integers(k, size=90)] + 0.4 * rng.normal(size=(90, d))
    values[:9, 0] += 1e4  # outliers are in no box, and are tried against all
    rows = Rows(
        np.float32(with_gaps(values, share, seed)), rng.integers(4, size=(90, 1), dtype="i4")
    )
    found, costs = mixture.shortlist(rows, 4, 10.0, mixture.boxes), naive_costs(mixture, rows).T
    expected = mixture.shortlist(rows, 4, 10.0)
    assert mixture.boxes is not None
    assert_array_equal(found >= 0, expected >= 0)
    assert_allclose(*(np.take_along_axis(costs, own, 0) for own in (found, expected)), 1e-4, 1e-2)


@given(seeds, st.sampled_from([4, 17, 33]))
def test_crowded_components_are_screened_with_their_first_factor(seed, d):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(rng, d, 1, 9)
    rows = Rows.of(with_gaps(rng.normal(size=(37, d)), 0.3, seed))
    costs = mixture.mahalanobis(rows, mixture.everyone(37)).sum(axis=0)
    found = np.take_along_axis(costs, mixture.shortlist(rows, 3, 1e9), 0)
    assert_allclose(found, np.sort(costs, axis=0)[:3], atol=2e-3)


@given(seeds, st.sampled_from([1.0, 1.3, 3.0]))
def test_a_bound_changes_no_outlier_and_no_confidence(seed, width):
    rng = np.random.default_rng(seed)
    mixture = replace(random_mixture(rng, 150, 9), reach=50.0)
    mixture.factors.centres[2] += 9
    centres, noise, loadings, _ = (own[np.arange(99) // 33] for own in mixture.factors)
    steps = (rng.normal(size=(99, 1, 9)) @ loadings)[:, 0] + noise**0.5 * rng.normal(size=(99, 150))
    rows = Rows.of(with_gaps(centres + width * steps, 0.1, seed))
    rough, exact = mixture.near(rows, rough=True), mixture.near(rows)
    assert_array_equal(rough.beyond(5), exact.beyond(5))
    assert_array_equal([rough.likeliest, rough.certainty], [exact.likeliest, exact.certainty])


@given(seeds, st.floats(5, 30))
def test_rows_lie_beyond_a_score_if_theirs_is_higher(seed, score):
    rng = np.random.default_rng(seed)
    values = with_gaps(rng.normal(size=(50, 6)) * rng.uniform(0, 60, (50, 1)), 0.3, seed)
    posterior = random_mixture(rng, 6, 1).e_step(Rows.of(values))
    assert_array_equal(posterior.beyond(score), posterior.outlier_scores > score)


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
    told = rows.n_known > 0
    assert_array_equal(*(mixture.shortlist(own[told], 2, 3.0) for own in (flats, rows)))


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


@given(seeds)
def test_kmeans_parts_distant_clouds(seed):
    rng, truth = np.random.default_rng(seed), np.arange(200) % 4
    labels = kmeans(np.float32(rng.normal(size=(200, 4)) + 30 * np.eye(4)[truth]), 4, rng, 3)
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 4

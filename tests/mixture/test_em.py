from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from flatdist.mixture import em, polish
from flatdist.mixture.reduction import lifted, principal_scores
from flatdist.mixture.sample import Family
from jobs.synthetic import sample_of, with_gaps

CENTRES, SHARES = np.array([[0, 0, 0, 0], [3, -2, 1, 0]]), [0.7, 0.3]
CHANCES = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


def two_groups(seed, n, hidden):
    """Return a sample, its groups, and their covariances."""
    rng = np.random.default_rng(seed)
    truth, roots = rng.choice(2, n, p=SHARES), np.eye(4) + 0.4 * rng.normal(size=(2, 4, 4))
    values = CENTRES[truth] + np.einsum("ni,nij->nj", rng.normal(size=(n, 4)), roots[truth])
    codes = (rng.random((n, 1)) > CHANCES.cumsum(axis=1)[truth]).sum(axis=1)
    return sample_of(with_gaps(values, hidden, seed), codes[:, None]), truth, roots.mT @ roots


def poor_start(sample, truth, family):
    labels = np.where(np.random.default_rng(0).random(len(truth)) < 0.35, 1 - truth, truth)
    return em.start(sample, np.nan_to_num(sample.rows.values), labels, family)


@pytest.mark.parametrize("family", list(Family))
@pytest.mark.parametrize("hidden", [0, 0.3])
def test_each_step_raises_the_likelihood(family, hidden):
    """The priors and the choice of rank may cost a trace of it, once EM has converged."""
    for seed in range(20):
        sample, truth, _ = two_groups(seed, 1000, hidden)
        mixture, likelihoods = poor_start(sample, truth, family), []
        for _ in range(12):
            mixture, posterior = em.fit(sample, mixture, family, 1)
            likelihoods.append(posterior.log_density.mean())
        assert np.diff(likelihoods).min() > -0.005
        assert likelihoods[-1] > likelihoods[0] + 0.05


@pytest.mark.parametrize("seed", range(5))
def test_known_parameters_are_recovered_through_gaps(seed):
    sample, truth, covariances = two_groups(seed, 20_000, 0.3)
    mixture = replace(poor_start(sample, truth, Family.FREE), dof=200.0)
    for _ in range(60):
        mixture = em.fit(sample, mixture, Family.FREE, 1)[0]
    assert_allclose(mixture.sizes / len(sample), SHARES, atol=0.02)
    assert_allclose(mixture.factors.centres, CENTRES, atol=0.1)
    assert_allclose(mixture.scale_matrices(), covariances, atol=0.12, rtol=0.08)
    assert_allclose(np.exp(mixture.levels[:, :3]), CHANCES, atol=0.03)


@pytest.mark.parametrize(("dof", "chosen"), [(4, {4}), (1000, {30, 200})])
def test_the_tails_choose_the_degrees_of_freedom(dof, chosen):
    rng = np.random.default_rng(0)
    sample = sample_of(rng.normal(size=(5000, 8)) / np.sqrt(rng.chisquare(dof, (5000, 1)) / dof))
    mixture = em.start(sample, sample.rows.values, np.zeros(5000, int), Family.FREE)
    for _ in range(3):
        mixture = polish.finish(
            polish.on_block(sample, mixture, Family.FREE, np.inf), mixture, sample, Family.FREE
        )
    assert mixture.dof in chosen


def test_a_wide_table_is_fitted_in_few_columns_and_lifted_back():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    centres = rng.normal(size=(2, 300))
    sample = sample_of(with_gaps(centres[truth] + rng.normal(size=(400, 300)), 0.3))
    scores = principal_scores(sample.rows.values)
    reduced = sample.with_numbers(scores, np.zeros(scores.shape[1], np.float32))
    mixture = lifted(
        em.start(reduced, scores, truth, Family.POOLED), scores, sample, np.ones(300, bool)
    )
    assert reduced.rows.n_columns < 33
    assert np.abs(mixture.factors.centres - centres).mean() < 0.1
    assert_allclose(mixture.variances.mean(), 1, atol=0.1)
    assert (mixture.e_step(sample.rows).likeliest == truth).all()

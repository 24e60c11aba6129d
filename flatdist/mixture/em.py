"""Expectation–maximisation on what is known of each flat.

The objective is the weighted log-likelihood of the observed values, plus conjugate priors: each
scale matrix leans on the pooled one, and each column's levels on their shares in the table.
`statistics` works on any block of rows, `add` merges its results, and `m_step` finishes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.mixture.covariance import Moments, diagonals, factorise, shrunk
from flatdist.mixture.levels import count_levels, fit_levels
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.posterior import Posterior
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample
from flatdist.mixture.solver import Factors

#: ν during the search. Fewer degrees of freedom forgive outliers more, and blur clusters more.
DOF = 10.0
#: EM stops once a step changes the log-density of the mean row by less than this.
TOLERANCE = 1e-3
#: A component with a lower probability than this is not shaped by the row.
NEGLIGIBLE = 0.01


class Statistics(NamedTuple):
    """Expected sufficient statistics of K components, about their present centres."""

    sizes: np.ndarray  #: (K,), Σ responsibility
    pulls: np.ndarray  #: (K,), the same times the t weights
    sums: np.ndarray  #: see `factors.moments`
    products: np.ndarray
    counts: np.ndarray  #: (K, L + 1)


def statistics(
    sample: Sample, mixture: Mixture, posterior: Posterior, family: Family
) -> Statistics:
    responsibilities = posterior.responsibilities
    candidates = np.where(responsibilities > NEGLIGIBLE, posterior.candidates, np.int32(-1))
    shares, dof = responsibilities * sample.weights, np.float32(mixture.dof)
    pulls = shares * (dof + posterior.freedom) / (dof + posterior.distances)
    full = family is not Family.INDEPENDENT
    sums, products = sample.rows.moments(candidates, shares, pulls, mixture.factors, full)
    counts = np.zeros(mixture.levels.shape)
    count_levels(sample.rows.codes, candidates, shares, counts)
    places = candidates.ravel() + 1
    sizes, pulled = (np.bincount(places, w.ravel(), len(mixture) + 1)[1:] for w in (shares, pulls))
    return Statistics(sizes, pulled, sums, products, counts)


def add(*parts: Statistics) -> Statistics:
    return Statistics(*(sum(fields[1:], fields[0]) for fields in zip(*parts, strict=True)))


def moments(totals: Statistics, mixture: Mixture) -> Moments:
    """Centre the statistics on the new means."""
    (first, second, seen, pulled), noise = totals.sums.astype(float), mixture.factors.noise
    sizes = totals.sizes + 1e-9
    if totals.products.size:
        shifts = first / (totals.pulls[:, None] + 1e-9)
        scatters = totals.products - first[:, :, None] * shifts[:, None]
        hidden = np.maximum(sizes[:, None] - seen, 0) * noise
        diagonals(scatters)[:] = diagonals(scatters).clip(0) + hidden
    else:  # the gaps tell nothing, so go straight to the moments of what is known
        shifts = first / (pulled + 1e-3)
        squares = np.maximum(second - first * shifts, 0) + 1e-3 * noise
        scatters = squares / (seen + 1e-3) * sizes[:, None]
    return Moments(sizes, mixture.factors.centres + shifts, scatters, totals.counts)


def m_step(groups: Moments, sample: Sample, family: Family, dof: float = DOF) -> Mixture:
    """Give each group a component, and each component a cluster. The sample's rows are not read."""
    prior_rows = family.prior_rows(len(sample.floor), groups.sizes)
    matrices = shrunk(groups, prior_rows, sample.floor)
    if sample.rows.spherical:
        matrices[:] = matrices.mean(axis=1, keepdims=True)
    shapes = factorise(matrices, np.minimum(groups.sizes + prior_rows, groups.sizes.sum()))
    factors = Factors(groups.means.astype(np.float32), *shapes)
    levels, clusters = fit_levels(groups.counts, sample.levels), np.arange(len(groups.sizes))
    return Mixture(groups.sizes, factors, levels, clusters, dof, sample.column_weights)


def improved(mixture: Mixture, totals: Statistics, sample: Sample, family: Family) -> Mixture:
    """Take the M-step, and keep the components' clusters."""
    stepped = m_step(moments(totals, mixture), sample, family, mixture.dof)
    return replace(stepped, clusters=mixture.clusters)


def start(sample: Sample, points: np.ndarray, labels: np.ndarray, family: Family) -> Mixture:
    """Give each distinct label a component, from (n, d) completions of the rows' numbers."""
    labels = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    members = np.asarray(labels == np.arange(labels.max() + 1)[:, None], np.float32)
    sizes, d = members.sum(axis=1), points.shape[1]
    means = members @ points / sizes[:, None]
    spread = np.square(points - means[labels]).mean(axis=0) + sample.floor + 1e-6
    counts = np.zeros((len(sizes), len(sample.levels.shares) + 1))
    guess = Moments(sizes, means, np.outer(sizes, spread).reshape(len(sizes), d), counts)
    mixture = m_step(guess, sample, Family.INDEPENDENT)
    if family is not Family.INDEPENDENT and not sample.rows.spherical:
        sample = replace(sample, rows=Rows(np.ascontiguousarray(points), sample.rows.codes))
    posterior = mixture.e_step(sample.rows, labels[None])
    return improved(mixture, statistics(sample, mixture, posterior, family), sample, family)


def start_unsearched(sample: Sample, labels: np.ndarray, family: Family) -> Mixture:
    """`start` for rows that no midpoints have completed: gaps are 0, and a flat is its origin."""
    values = sample.rows.values
    points = values[:, 0] if sample.rows.spherical else np.nan_to_num(values)
    return start(sample, np.asarray(points, np.float32), labels, family)


def fit(
    sample: Sample,
    mixture: Mixture,
    family: Family,
    steps: int,
    candidates: np.ndarray | None = None,
) -> tuple[Mixture, Posterior]:
    """Take up to `steps` steps of EM."""
    posterior = mixture.e_step(sample.rows, candidates)
    for _ in range(steps):
        totals = statistics(sample, mixture, posterior, family)
        before, mixture = posterior, improved(mixture, totals, sample, family)
        posterior = mixture.e_step(sample.rows, candidates)
        if abs((posterior.log_density - before.log_density) @ sample.weights) < TOLERANCE * len(
            sample
        ):
            break
    return mixture, posterior


def n_parameters(mixture: Mixture, sample: Sample, family: Family) -> float:
    """Count the free parameters. A scale matrix counts by the share of it that is not pooled."""
    d, ranks = len(sample.floor), mixture.factors.ranks
    shapes = (
        np.ones(len(ranks)) if sample.rows.spherical else d + ranks * d - ranks * (ranks - 1) / 2
    )
    own = mixture.sizes / (mixture.sizes + family.prior_rows(d, mixture.sizes))
    places = len(mixture) * (1 + d + sample.levels.n_parameters) - 1
    return float(places + own @ shapes + shapes.mean() * (1 - own.mean()))


def penalised(
    mixture: Mixture, posterior: Posterior, sample: Sample, family: Family, price: float
) -> float:
    """Return (price × parameters − log-likelihood) / n. Lower is better.

    The price 1 gives AIC / 2n, and log(n) / 2 gives BIC / 2n.
    """
    penalty = price * n_parameters(mixture, sample, family)
    return float(penalty - posterior.log_density @ sample.weights) / len(sample)

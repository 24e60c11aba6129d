"""Expectation–maximisation on what is known of each flat.

The objective is the weighted log-likelihood of the observed values, plus conjugate priors: each
scale matrix leans on the pooled one, and each column's levels on their shares in the table.
`statistics` works on any block of rows, `add` merges its results, and `m_step` finishes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.mixture.covariance import Moments, factorise, shrunk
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
#: The most steps from one start, and the rows that a fit needs if it is only to be compared.
STEPS, ROWS = 15, 2048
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
    candidates, (shares, pulls), (sizes, pulled) = _weighed(
        *posterior[:4], sample.weights, len(mixture), max(float(mixture.dof), sample.rows.least_dof)
    )
    full, counts = family is not Family.INDEPENDENT, np.zeros(mixture.levels.shape)
    sums, products = sample.rows.moments(candidates, shares, pulls, mixture.factors, full)
    if sample.rows.codes.size:
        count_levels(sample.rows.codes, candidates, shares, counts)
    return Statistics(sizes, pulled, sums, products, counts)


@kernel
def _weighed(
    candidates: np.ndarray,
    responsibilities: np.ndarray,
    distances: np.ndarray,
    freedom: np.ndarray,
    weights: np.ndarray,
    k: int,
    dof: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the candidates that count; (2, C, n), their shares and pulls; and (2, K), the sums."""
    kept, weighed = np.empty_like(candidates), np.empty((2, *candidates.shape), np.float32)
    sums, nu = np.zeros((2, k + 1)), np.float32(dof)
    for slot in range(len(candidates)):
        for i in range(len(weights)):
            own = responsibilities[slot, i]
            kept[slot, i] = candidates[slot, i] if own > np.float32(NEGLIGIBLE) else -1
            weighed[0, slot, i] = share = own * weights[i]
            weighed[1, slot, i] = share * (nu + freedom[i]) / (nu + distances[slot, i])
        for i in range(len(weights)):
            sums[0, np.uint32(kept[slot, i] + 1)] += weighed[0, slot, i]
            sums[1, np.uint32(kept[slot, i] + 1)] += weighed[1, slot, i]
    return kept, weighed, sums[:, 1:]


def add(*parts: Statistics) -> Statistics:
    return Statistics(*(sum(fields[1:], fields[0]) for fields in zip(*parts, strict=True)))


def moments(totals: Statistics, mixture: Mixture) -> Moments:
    """Centre the statistics on the new means."""
    factors, sizes = mixture.factors, totals.sizes + 1e-9
    means, scatters = _centred(sizes, *totals[1:4], factors.centres, factors.noise)
    return Moments(
        sizes, means, scatters if totals.products.size else scatters[:, 0], totals.counts
    )


@kernel
def _centred(
    sizes: np.ndarray,
    pulls: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
    centres: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means, and the (K, d, d) scatters or their (K, 1, d) diagonals."""
    (k, d), full = centres.shape, products.size > 0
    means, scatters = np.empty((k, d)), np.empty((k, d if full else 1, d))
    for c in range(k):
        for i in range(d):
            first, second = np.float64(sums[0, c, i]), np.float64(sums[1, c, i])
            seen, pulled = np.float64(sums[2, c, i]), np.float64(sums[3, c, i])
            if full:
                shift = first / (pulls[c] + 1e-9)
                for j in range(d):
                    scatters[c, i, j] = products[c, i, j] - shift * sums[0, c, j]
                hidden = max(sizes[c] - seen, 0.0) * noise[c, i]
                scatters[c, i, i] = max(scatters[c, i, i] + hidden, 0.0)
            else:  # the gaps tell nothing, so go straight to the moments of what is known
                shift = first / (pulled + 1e-3)
                square = max(second - first * shift, 0.0) + 1e-3 * noise[c, i]
                scatters[c, 0, i] = square / (seen + 1e-3) * sizes[c]
            means[c, i] = centres[c, i] + shift
    return means, scatters


def m_step(
    groups: Moments,
    sample: Sample,
    family: Family,
    dof: float = DOF,
    clusters: np.ndarray | None = None,
) -> Mixture:
    """Give each group a component, by default a cluster too. The sample's rows are not read."""
    prior_rows = family.prior_rows(len(sample.floor), groups.sizes)
    matrices = shrunk(groups, prior_rows, sample.floor)
    if sample.rows.spherical:
        matrices[:] = matrices.mean(axis=1, keepdims=True)
    shapes = factorise(matrices, np.minimum(groups.sizes + prior_rows, groups.sizes.sum()))
    factors = Factors(groups.means.astype(np.float32), *shapes)
    levels = fit_levels(groups.counts, sample.levels)
    clusters = np.arange(len(groups.sizes)) if clusters is None else clusters
    return Mixture(groups.sizes, factors, levels, clusters, dof, sample.column_weights)


def improved(mixture: Mixture, totals: Statistics, sample: Sample, family: Family) -> Mixture:
    """Take the M-step, and keep the components' clusters."""
    return m_step(moments(totals, mixture), sample, family, mixture.dof, mixture.clusters)


def in_order(labels: np.ndarray) -> np.ndarray:
    """Number distinct labels from 0 without gaps, as int32."""
    labels = labels.astype(int) - int(labels.min())
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


def start(sample: Sample, points: np.ndarray, labels: np.ndarray, family: Family) -> Mixture:
    """Give each distinct label a component, from (n, d) completions of the rows' numbers."""
    labels, d = in_order(labels), points.shape[1]
    sizes, means, spread = _plain_moments(np.ascontiguousarray(points), labels)
    spread += sample.floor + 1e-6
    counts = np.zeros((len(sizes), len(sample.levels.shares) + 1))
    guess = Moments(sizes, means, np.outer(sizes, spread).reshape(len(sizes), d), counts)
    mixture = m_step(guess, sample, Family.INDEPENDENT)
    if family is not Family.INDEPENDENT and not sample.rows.spherical:
        sample = replace(sample, rows=Rows(np.ascontiguousarray(points), sample.rows.codes))
    posterior = mixture.e_step(sample.rows, labels[None])
    return improved(mixture, statistics(sample, mixture, posterior, family), sample, family)


@kernel
def _plain_moments(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each label's rows and mean, and the (d,) mean squares about those."""
    (n, d), k = points.shape, labels.max() + 1
    sizes, means, squares = np.zeros(k), np.zeros((k, d)), np.zeros(d)
    for label in labels:
        sizes[label] += 1
    for i, label in enumerate(labels):
        for j in range(d):
            means[label, j] += points[i, j] * (1 / sizes[label])
    for i, label in enumerate(labels):
        for j in range(d):
            squares[j] += (points[i, j] - means[label, j]) ** 2 * (1 / n)
    return sizes, means, squares


def start_unsearched(sample: Sample, labels: np.ndarray, family: Family) -> Mixture:
    """`start` for rows that no midpoints have completed: gaps are 0, and a flat is its origin."""
    values = sample.rows.rough.values
    points = values[:, 0] if sample.rows.spherical else np.nan_to_num(values)
    return start(sample, np.asarray(points, np.float32), labels, family)


def of_labels(sample: Sample, labels: np.ndarray, family: Family, steps: int) -> Mixture:
    """Fit a component to the rows of each distinct label."""
    labels = in_order(labels)
    first = start_unsearched(sample, labels, Family.INDEPENDENT)
    if family is Family.INDEPENDENT and sample.rows.rough is sample.rows:
        return first
    return fit(sample, first, family, steps, labels[None])[0]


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


def half_bic(mixture: Mixture, posterior: Posterior, sample: Sample, family: Family) -> float:
    """Return BIC / 2n, in nats a row. Lower is better."""
    penalty = np.log(len(sample)) / 2 * n_parameters(mixture, sample, family)
    return float(penalty - posterior.log_density @ sample.weights) / len(sample)

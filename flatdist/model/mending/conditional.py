"""Kernels for the distribution of a row's gaps, given its known numbers and a component.

With the factors' posterior N(f, M⁻¹), gap j has the mean μ_j + W_j f and the variance
s (Ψ_j + W_j M⁻¹ W_jᵀ), where s is the row's scale under the t distribution.
"""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.lanes import substitute
from flatdist.mixture.factors import TILE, Factors, by_component, solve, solver_of

#: A drawn error of the parameters has a slope on every factor, and on this many residuals.
MAX_SLOPES = 48
#: The most variance on a log scale. The mean of a log-normal grows too fast to trust beyond it.
MAX_LOG_VARIANCE = 2.0


class Domain(NamedTuple):
    """What d standardised numbers can be."""

    limits: np.ndarray  #: (2, d)
    #: Number j takes only `points[starts[j] : starts[j + 1]]`, ascending, if there are any.
    starts: np.ndarray
    points: np.ndarray
    #: (d,), the numbers with each category's indicators side by side
    order: np.ndarray
    #: (d,), by place in `order`, how many indicators of one category start there, or 1
    runs: np.ndarray


@kernel
def _posterior(
    values: np.ndarray, rows: np.ndarray, factors: Factors, c: int, spread: bool
) -> tuple[np.ndarray, ...]:
    """For m rows, return x − μ, (m, d); f, (m, r); and, if `spread`, L⁻¹, (r, r, m), M = L Lᵀ."""
    solver = solver_of(factors, c, np.ones(values.shape[1], np.float32))
    offsets, _, triangles, whitened, _ = solve(values, rows, solver)
    rank = len(solver.loadings)
    roots = np.zeros((rank * spread, rank, len(rows)), np.float32)
    if not rank:
        return offsets, np.zeros((len(rows), 0), np.float32), roots
    for a in range(len(roots)):
        roots[a, a] = 1
        substitute(triangles, roots[a], True)
    return offsets, np.ascontiguousarray(substitute(triangles, whitened, True).T), roots


@kernel
def gap_moments(
    values: np.ndarray,
    candidates: np.ndarray,
    shares: np.ndarray,
    scales: np.ndarray,
    factors: Factors,
    warps: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each gap's mean to out[0], (n, d), and its mean square to out[1] if there is one.

    `candidates`, `shares` and `scales` are (C, n). Where warps[0, j] is not 0, the moments are
    those of sinh(warps[0, j] x + warps[1, j]), which is in the column's own units.
    """
    d, squares = values.shape[1], len(out) > 1
    spread = squares or warps[0].any()
    slots, rows, starts = by_component(candidates, len(factors.ranks))
    for c in range(len(factors.ranks)):
        loadings = np.ascontiguousarray(factors.loadings[c, : factors.ranks[c]])
        centre = factors.centres[c]
        for start in range(starts[c], starts[c + 1], TILE):
            tile = rows[start : min(start + TILE, starts[c + 1])]
            means = np.zeros((len(tile), d), np.float32)
            variances = np.zeros_like(means)
            if len(loadings):
                _, scores, roots = _posterior(values, tile, factors, c, spread)
                means = np.dot(scores, loadings)
                for a in range(len(roots)):
                    variances += np.dot(roots[a].T, loadings) ** 2
            for t, i in enumerate(tile):
                share, scale = shares[slots[start + t], i], scales[slots[start + t], i]
                if not spread:
                    for j in range(d):
                        out[0, i, j] += share * (np.float64(centre[j]) + means[t, j])
                for j in range(d * spread):
                    if values[i, j] == values[i, j]:
                        continue
                    mean = np.float64(centre[j]) + means[t, j]
                    variance = np.float64(scale * (variances[t, j] + factors.noise[c, j]))
                    square = mean * mean + variance
                    if warps[0, j]:
                        mean = min(max(warps[0, j] * mean + warps[1, j], -100.0), 100.0)
                        growth = np.exp(min(variance * warps[0, j] ** 2, MAX_LOG_VARIANCE))
                        square = (np.cosh(2 * mean) * growth**2 - 1) / 2
                        mean = np.sinh(mean) * np.sqrt(growth)
                    out[0, i, j] += share * mean
                    if squares:
                        out[1, i, j] += share * square


@kernel
def _bounded(
    mean: float, variance: float, low: float, high: float, rng: np.random.Generator
) -> float:
    """Draw from the beta distribution on [low, high] with these moments, or the nearest ones."""
    if not low < mean < high or variance <= 0:
        return min(max(mean, low), high)
    size = min(max((mean - low) * (high - mean) / variance - 1, 1e-2), 1e14) / (high - low)
    return low + (high - low) * rng.beta(size * (mean - low), size * (high - mean))


@kernel
def _among(mean: float, variance: float, points: np.ndarray, rng: np.random.Generator) -> float:
    """Draw one of some points, by rounding at random, which keeps the mean and adds step² / 6."""
    if len(points) == 1:
        return points[0]
    above = 1 + np.searchsorted(points[1:-1], mean)
    step = points[above] - points[above - 1]
    value = _bounded(mean, variance - step**2 / 6, points[0], points[-1], rng)
    above = 1 + np.searchsorted(points[1:-1], value)
    low, high = points[above - 1], points[above]
    return high if rng.random() * (high - low) < value - low else low


@kernel
def _observe(
    surprise: float, weights: np.ndarray, noise: float, score: np.ndarray, covariance: np.ndarray
) -> None:
    """Update the factors' mean and covariance by Kalman's rule, for a number that is now known."""
    gain, variance = np.zeros(len(score)), noise
    for a in range(len(score)):
        for b in range(len(score)):
            gain[a] += covariance[a, b] * weights[b]
        variance += gain[a] * weights[a]
    for a in range(len(score)):
        score[a] += gain[a] * surprise / variance
        for b in range(len(score)):
            covariance[a, b] -= gain[a] * gain[b] / variance


@kernel
def _moments(weights: np.ndarray, score: np.ndarray, covariance: np.ndarray) -> tuple[float, float]:
    """Return the mean and the variance of the factors' part of one number."""
    mean = variance = 0.0
    for a in range(len(score)):
        mean += weights[a] * score[a]
        for b in range(len(score)):
            variance += weights[a] * covariance[a, b] * weights[b]
    return mean, max(variance, 0.0)


@kernel
def draw_gaps(
    values: np.ndarray,
    chosen: np.ndarray,
    scales: np.ndarray,
    factors: Factors,
    domain: Domain,
    errors: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the (n, d) values with each row's gaps drawn in turn from its `chosen` component.

    `errors` has the (K, d) rows that each regression rests on, and a ring of normal deviates that
    is the same for all rows of a table. Gap j's mean moves by √(variance / rows) δ·(1, u), where u
    whitens the known numbers, as under the posterior of a linear regression.
    """
    (counts, deviates), d, out = errors, values.shape[1], values.astype(np.float64)
    _, rows, starts = by_component(chosen.reshape(1, -1), len(factors.ranks))
    for c in range(len(factors.ranks)):
        rank, centre, noise = factors.ranks[c], factors.centres[c], factors.noise[c]
        weights = np.ascontiguousarray(factors.loadings[c, :rank].T).astype(np.float64)
        white, covariance = np.ones(1 + rank + min(d, MAX_SLOPES)), np.empty((rank, rank))
        means, variances = np.empty(d), np.empty(d)
        for start in range(starts[c], starts[c + 1], TILE):
            tile = rows[start : min(start + TILE, starts[c + 1])]
            offsets, scores, roots = _posterior(values, tile, factors, c, True)
            for t, i in enumerate(tile):
                score, row = scores[t].astype(np.float64), out[i]
                for a in range(rank):
                    white[1 + a] = score[a]
                    for b in range(rank):
                        covariance[a, b] = 0
                        for e in range(max(a, b), rank):
                            covariance[a, b] += np.float64(roots[e, a, t]) * roots[e, b, t]
                for j in range(min(d, MAX_SLOPES)):
                    residual = np.float64(offsets[t, j])
                    for a in range(rank):
                        residual -= weights[j, a] * score[a]
                    white[1 + rank + j] = residual / np.sqrt(noise[j]) if row[j] == row[j] else 0
                for place, first in enumerate(domain.order):
                    if row[first] == row[first]:
                        continue
                    run = domain.order[place : place + domain.runs[place]]
                    for j in run:
                        mean, variance = _moments(weights[j], score, covariance)
                        variance = (variance + noise[j]) * scales[i]
                        at = (c * d + j) * (len(white) + 1) % (len(deviates) - len(white))
                        shift = 0.0
                        for k in range(len(white)):
                            shift += deviates[at + 1 + k] * white[k]
                        means[j] = centre[j] + mean + shift * np.sqrt(variance / counts[c, j])
                        variances[j] = variance * np.exp(deviates[at] * np.sqrt(2 / counts[c, j]))
                    _draw_run(run, means, variances, domain, rng, row)
                    for j in run:
                        surprise = row[j] - centre[j] - _moments(weights[j], score, covariance)[0]
                        _observe(surprise, weights[j], noise[j], score, covariance)
    return out


@kernel
def _draw_run(
    run: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    domain: Domain,
    rng: np.random.Generator,
    row: np.ndarray,
) -> None:
    """Write one number into a row, or the indicators of one category, of which one is set."""
    low, high, j = domain.limits[0], domain.limits[1], run[0]
    points = domain.points[domain.starts[j] : domain.starts[j + 1]]
    if len(run) > 1:
        soonest, winner = np.inf, run[0]
        for k in run:  # a race of exponential clocks
            chance = max((means[k] - low[k]) / (high[k] - low[k]), 1e-12)
            wait, row[k] = rng.standard_exponential() / chance, low[k]
            if wait < soonest:
                soonest, winner = wait, k
        row[winner] = high[winner]
    elif len(points):
        row[j] = _among(means[j], variances[j], points, rng)
    else:
        row[j] = _bounded(means[j], variances[j], low[j], high[j], rng)

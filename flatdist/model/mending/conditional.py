"""Kernels for the distribution of a row's gaps, given its known numbers and a component.

With the factors' posterior N(f, M⁻¹), gap j has the mean μ_j + W_j f and the variance
s (Ψ_j + W_j M⁻¹ W_jᵀ), where s is the row's scale under the t distribution.
"""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import inner_kernel, kernel
from flatdist.geometry.lanes import invert, packed, substitute
from flatdist.geometry.simd import LANES, item, load, splat, store
from flatdist.mixture.bounded import along, update
from flatdist.mixture.solver import (
    BY_FACTORS,
    Factors,
    Solver,
    batch,
    complete,
    is_prepared,
    new_solver,
    plan,
    prepare,
    solve,
)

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


@inner_kernel
def _variances(solver: Solver, h: int) -> None:
    """After `complete`, leave in `pulls` the variance of each gap, in units of its noise."""
    system, d, rank = solver.system, len(solver.known), solver.state[1]
    invert(system, rank if h == BY_FACTORS else h)
    for a in range(h):
        for t in range(LANES):
            solver.pulls[solver.gaps[a, t], t] = system[packed(a) + a, t]
    store(solver.pulls, d * LANES, splat(0.0))
    for j in range(d * (h == BY_FACTORS)):
        variance = splat(1.0)
        for a in range(rank):
            part = load(system, (packed(a) + a) * LANES) * (solver.upright[j, a] / 2)
            for b in range(a):
                part += load(system, (packed(a) + b) * LANES) * solver.upright[j, b]
            variance += part * (2 * solver.upright[j, a])
        store(solver.pulls, j * LANES, variance)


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
    spread, ones = squares or warps[0].any(), np.ones(d, np.float32)
    pairs, solver = plan(values, candidates, factors, ones, d), new_solver(factors)
    for number in range(len(pairs.batches)):
        c, first, count, h = batch(pairs, number)
        if not is_prepared(solver, c, h):
            prepare(solver, factors, ones, c, h)
        solve(values, pairs, number, solver)
        complete(solver, h)
        if spread:
            _variances(solver, h)
        for t in range(count):
            place, i = pairs.pairs[first + t, 0], pairs.pairs[first + t, 1]
            share, scale = item(shares, place), item(scales, place)
            for a in range(d if h == BY_FACTORS else h):
                j = a if h == BY_FACTORS else solver.gaps[a, t]
                if j == d or solver.known[j, t]:
                    continue
                mean = np.float64(factors.centres[c, j]) + solver.offsets[j, t]
                if spread:
                    variance = np.float64(scale * solver.pulls[j, t] * factors.noise[c, j])
                    square = mean * mean + variance
                    if warps[0, j]:
                        mean = min(max(warps[0, j] * mean + warps[1, j], -100.0), 100.0)
                        growth = np.exp(min(variance * warps[0, j] ** 2, MAX_LOG_VARIANCE))
                        square = (np.cosh(2 * mean) * growth**2 - 1) / 2
                        mean = np.sinh(mean) * np.sqrt(growth)
                    if squares:
                        out[1, i, j] += share * square
                out[0, i, j] += share * mean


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
    ones, solver = np.ones(d, np.float32), new_solver(factors)
    pairs = plan(values, chosen.reshape(1, -1), factors, ones, BY_FACTORS)
    means, variances = np.empty(d), np.empty(d)
    for number in range(len(pairs.batches)):
        c, start, count, h = batch(pairs, number)
        if not is_prepared(solver, c, h):
            prepare(solver, factors, ones, c, h)
        solve(values, pairs, number, solver)
        rank, centre, noise = factors.ranks[c], factors.centres[c], factors.noise[c]
        substitute(solver.system, rank, solver.solution)
        invert(solver.system, rank)
        weights = np.ascontiguousarray(factors.loadings[c, :rank].T).astype(np.float64)
        white, covariance = np.ones(1 + rank + min(d, MAX_SLOPES)), np.empty((rank, rank))
        score, gain = np.empty(rank), np.empty(rank)
        for t in range(count):
            i = pairs.pairs[start + t, 1]
            row = out[i]
            for a in range(rank):
                white[1 + a] = score[a] = solver.solution[a, t]
                for b in range(a + 1):
                    covariance[a, b] = covariance[b, a] = solver.system[packed(a) + b, t]
            for j in range(min(d, MAX_SLOPES)):
                residual = row[j] - centre[j]
                for a in range(rank):
                    residual -= weights[j, a] * score[a]
                white[1 + rank + j] = residual / np.sqrt(noise[j]) if row[j] == row[j] else 0
            for place, first in enumerate(domain.order):
                if row[first] == row[first]:
                    continue
                run = domain.order[place : place + domain.runs[place]]
                for j in run:
                    mean, variance = along(weights[j], score, covariance, gain)
                    variance = (variance + noise[j]) * scales[i]
                    at = (c * d + j) * (len(white) + 1) % (len(deviates) - len(white))
                    shift = 0.0
                    for k in range(len(white)):
                        shift += deviates[at + 1 + k] * white[k]
                    means[j] = centre[j] + mean + shift * np.sqrt(variance / counts[c, j])
                    variances[j] = variance * np.exp(deviates[at] * np.sqrt(2 / counts[c, j]))
                _draw_run(run, means, variances, domain, rng, row)
                for j in run:
                    mean, variance = along(weights[j], score, covariance, gain)
                    precision = 1 / (variance + noise[j])
                    pull = (row[j] - centre[j] - mean) * precision
                    update(score, covariance, gain, pull, precision)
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

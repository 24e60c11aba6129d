"""What EM asks of factor analysers and rows with gaps: distances, completions and moments."""

from typing import Any

import numpy as np

from flatdist.geometry.jit import inner_kernel, kernel
from flatdist.geometry.lanes import add_products, empty_lanes, invert, multiply, packed, substitute
from flatdist.geometry.simd import LANES, bits, item, load, maximum, splat, sqrt, store, total
from flatdist.mixture.solver import (
    BY_FACTORS,
    Factors,
    Solver,
    batch,
    complete,
    is_prepared,
    load_batch,
    new_solver,
    plan,
    prepare,
    solve,
    solve_loaded,
)

#: From this rank on, a bound takes less than half the time of the route by factors.
BOUNDED_RANK = 8


@kernel
def mahalanobis(
    values: np.ndarray, candidates: np.ndarray, factors: Factors, weights: np.ndarray, usual: float
) -> np.ndarray:
    """Return (2, C, n): squared distances from the rows to their (C, n) candidate components, and
    the log-determinants of those on the rows' known columns. Both are 0 for the candidate −1.

    A row with one candidate and an outlier score surely below `usual` may get the distance 0.
    """
    out, found = np.zeros((2, candidates.size), np.float32), empty_lanes(2)
    pairs, solver = plan(values, candidates, factors, weights, len(weights)), new_solver(factors)
    for number in range(len(pairs.batches)):
        c, first, count, h = batch(pairs, number)
        if not is_prepared(solver, c, h):
            prepare(solver, factors, weights, c, h)
        distances, volumes = load_batch(values, pairs, number, solver)
        bounded = usual > 0 and h == BY_FACTORS and factors.ranks[c] >= BOUNDED_RANK
        for t in range(count * (bounded and len(candidates) > 1)):
            bounded &= candidates[1, pairs.pairs[first + t, 1]] < 0
        if bounded and not bits(splat(0.0) < _excess(solver, distances, weights, usual)):
            distances = splat(0.0)
        else:
            distances, volumes = solve_loaded(solver, h, distances, volumes)
        store(found, 0, maximum(distances, 0))
        store(found, LANES, volumes)
        for t in range(count):
            place = item(pairs.pairs, 2 * (first + t))
            out[0, place], out[1, place] = found[0, t], found[1, t]
    return out.reshape((2, *candidates.shape))


@inner_kernel
def _excess(solver: Solver, squares: Any, weights: np.ndarray, score: float) -> Any:
    """Return by how much a bound on a batch's squared distances passes that of an outlier score.

    Any factors f give the bound |f|² + |y − Uᵀ f|². These treat M as diagonal.
    """
    rank, d, freedom = solver.state[1], len(weights), splat(0.0)
    for j in range(d):
        freedom += load(solver.known, j * LANES) * weights[j]
    multiply(solver.loadings, rank, d, solver.offsets, solver.solution, 0)
    share = freedom * solver.strengths[rank]
    for a in range(rank):
        pull = load(solver.solution, a * LANES)
        factor = pull / (share * solver.strengths[a] + 1)
        squares += factor * (factor - pull * 2)
        store(solver.solution, a * LANES, factor)
    multiply(solver.upright, d, rank, solver.solution, solver.pulls, 0)
    for j in range(0, d * LANES, LANES):
        squares += load(solver.pulls, j) * load(solver.pulls, j) * load(solver.known, j)
    variance = splat(2 / 9) / maximum(freedom, 1)
    root = sqrt(variance) * score + 1 - variance
    return squares - freedom * root * root * root * 0.99


@kernel
def offsets(values: np.ndarray, components: np.ndarray, factors: Factors) -> np.ndarray:
    """Return the (n, d) expected steps from the centres of (1, n) components to the rows."""
    out, ones = np.empty(values.shape, np.float32), np.ones(values.shape[1], np.float32)
    pairs, solver = plan(values, components, factors, ones, len(ones)), new_solver(factors)
    for number in range(len(pairs.batches)):
        c, first, count, h = batch(pairs, number)
        if not is_prepared(solver, c, h):
            prepare(solver, factors, ones, c, h)
        solve(values, pairs, number, solver)
        complete(solver, h)
        for t in range(count):
            for j in range(values.shape[1]):
                out[pairs.pairs[first + t, 1], j] = solver.offsets[j, t]
    return out


@kernel
def moments(
    values: np.ndarray,
    candidates: np.ndarray,
    shares: np.ndarray,
    pulls: np.ndarray,
    factors: Factors,
    full: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Add up the expected moments about each centre, given (C, n) responsibilities and `pulls`,
    their products with the t weights.

    Returns (4, K, d): Σ pull E[x − μ], Σ pull E[x − μ]², and the known cells' shares and pulls.
    If `full`, also the (K, d, d) sums of products, with the gaps' conditional covariance less Ψ.
    """
    (k, d), ones = factors.centres.shape, np.ones(values.shape[1], np.float32)
    sums, products = np.zeros((4, k, d), np.float32), np.zeros((k, d * full, d * full), np.float32)
    pairs, solver = plan(values, candidates, factors, ones, len(ones)), new_solver(factors)
    plain, crossed, weights = empty_lanes(4 * d), empty_lanes(packed(d) * full), empty_lanes(2)
    covariance = np.empty(solver.precision.size, np.float32)
    for number in range(len(pairs.batches)):
        c, first, count, h = batch(pairs, number)
        if solver.state[0] != c:
            plain.fill(0)
            crossed.fill(0)
            covariance.fill(0)
        if not is_prepared(solver, c, h):
            prepare(solver, factors, ones, c, h)
        solve(values, pairs, number, solver)
        complete(solver, h)
        for t in range(LANES):
            place = item(pairs.pairs, 2 * (first + min(t, count - 1)))
            weights[0, t] = item(shares, place) if t < count else 0
            weights[1, t] = item(pulls, place) if t < count else 0
        share, pull = load(weights, 0), load(weights, LANES)
        for j in range(0, d * LANES, LANES):
            step, known = load(solver.offsets, j), load(solver.known, j)
            for part, term in enumerate(
                (pull * step, pull * step * step, share * known, pull * known)
            ):
                store(plain, 4 * j + part * LANES, load(plain, 4 * j + part * LANES) + term)
        if full:
            add_products(crossed, solver.offsets, d, pull)
            if h != BY_FACTORS:
                _add_gaps(solver, h, weights, covariance)
            elif factors.ranks[c]:
                _probe(solver)
                add_products(crossed, solver.pulls, d, share)
        if number + 1 == len(pairs.batches) or pairs.batches[number + 1, 0] != c:
            for j in range(4 * d):
                sums[j % 4, c, j // 4] = total(load(plain, j * LANES))
            for i in range(d * full):
                for j in range(i + 1):
                    gaps = covariance[i * (d + 1) + j] if covariance.size else 0
                    gaps *= solver.columns[3, i] * solver.columns[3, j]
                    both = total(load(crossed, (packed(i) + j) * LANES))
                    products[c, i, j] = products[c, j, i] = both + gaps
    return sums, products


@inner_kernel
def _add_gaps(solver: Solver, h: int, weights: np.ndarray, covariance: np.ndarray) -> None:
    """Add each lane's weights[0] × (P_HH⁻¹ − I) to the lower triangle of a flat (d + 1)² sum."""
    system = solver.system
    invert(system, h)
    for a in range(h):
        for b in range(a + 1):
            at = (packed(a) + b) * LANES
            store(system, at, (load(system, at) - np.float32(a == b)) * load(weights, 0))
    for at in range(packed(h) * LANES):
        covariance[np.uint32(item(solver.cells, at))] += item(system, at)


@inner_kernel
def _probe(solver: Solver) -> None:
    """Leave in `pulls` the step along each row's gaps that its factors take for random signs.

    Its square estimates their part of the covariance without bias. A row's place gives its signs.
    """
    rank, d = solver.state[1], len(solver.known)
    for t in range(LANES):
        mixed = np.uint64(solver.starts[t] // d + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        for a in range(rank):
            bit = (mixed >> np.uint64(63 - a % 48)) & np.uint64(1)
            solver.system[packed(rank) + a, t] = np.float32(2) * np.float32(bit) - np.float32(1)
    substitute(solver.system, rank, solver.solution)
    multiply(solver.upright, d, rank, solver.solution, solver.pulls, 0)
    for j in range(d):
        hidden = (load(solver.known, j * LANES) - 1) * -solver.columns[3, j]
        store(solver.pulls, j * LANES, load(solver.pulls, j * LANES) * hidden)

"""Kernels for factor analysers seen through each row's known columns, by Woodbury's identity.

A component has the centre μ and the scale matrix Ψ + WᵀW, with Ψ diagonal and W (r, d). On a row's
known columns, its factors have the precision M = I + W Ψ⁻¹ Wᵀ and the mean M⁻¹ W Ψ⁻¹ (x − μ). With
r = 0 the columns are independent. A column with the weight w counts as w copies, given the factors.
"""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.lanes import cholesky, substitute

#: Rows that are solved at a time, so that they stay in the nearest caches.
TILE = 192


class Factors(NamedTuple):
    """The numeric part of K components, in float32."""

    centres: np.ndarray  #: (K, d)
    noise: np.ndarray  #: (K, d), the diagonal of Ψ
    loadings: np.ndarray  #: (K, r, d), zero past each component's rank
    ranks: np.ndarray  #: (K,)


class Solver(NamedTuple):
    """What one component needs for any row."""

    centre: np.ndarray  #: (d,)
    precision: np.ndarray  #: (d,), w / Ψ
    log_noise: np.ndarray  #: (d,), w log Ψ
    loadings: np.ndarray  #: (r, d)
    weighted: np.ndarray  #: (r, d), W Ψ⁻¹
    products: np.ndarray  #: (r (r + 1) / 2, d), each column's term of M


@kernel
def solver_of(factors: Factors, c: int, weights: np.ndarray) -> Solver:
    rank, d = factors.ranks[c], len(weights)
    loadings, noise = factors.loadings[c, :rank], factors.noise[c]
    precision, log_noise = np.empty(d, np.float32), np.empty(d, np.float32)
    for j in range(d):
        precision[j], log_noise[j] = weights[j] / noise[j], weights[j] * np.log(noise[j])
    weighted = np.empty((rank, d), np.float32)
    products = np.empty((rank * (rank + 1) // 2, d), np.float32)
    for a in range(rank):
        for j in range(d):
            weighted[a, j] = loadings[a, j] * precision[j]
        for b in range(a + 1):
            for j in range(d):
                products[a * (a + 1) // 2 + b, j] = weighted[a, j] * loadings[b, j]
    return Solver(factors.centres[c], precision, log_noise, loadings, weighted, products)


@kernel
def solve(values: np.ndarray, rows: np.ndarray, solver: Solver) -> tuple[np.ndarray, ...]:
    """For m rows, return x − μ and the known cells, (m, d); the Cholesky factors L of M and
    L⁻¹ W Ψ⁻¹ (x − μ), in lanes; and the (2, m) squared distances and log-determinants under Ψ."""
    m, d, rank = len(rows), values.shape[1], len(solver.loadings)
    offsets, known = np.empty((m, d), np.float32), np.empty((m, d), np.float32)
    sums, zero, one = np.empty((2, m), np.float32), np.float32(0), np.float32(1)
    centre, precision, log_noise = solver.centre, solver.precision, solver.log_noise
    for t in range(m):
        i, distance, volume = np.uint64(rows[t]), zero, zero
        for j in range(d):
            step = values[i, j] - centre[j]
            seen = one if step == step else zero
            step = step if step == step else zero
            offsets[t, j], known[t, j] = step, seen
            distance += step * step * precision[j]
            volume += seen * log_noise[j]
        sums[0, t], sums[1, t] = distance, volume
    if not rank:
        return offsets, known, sums[:0], sums[:0], sums
    triangles = np.dot(solver.products, known.T)
    cholesky(triangles, rank)
    whitened = substitute(triangles, np.dot(solver.weighted, offsets.T), False)
    return offsets, known, triangles, whitened, sums


@kernel
def by_component(candidates: np.ndarray, n_components: int) -> tuple[np.ndarray, ...]:
    """Sort the (C, n) entries that are not −1: their slots, their rows, and each run's start."""
    starts = np.zeros(n_components + 2, np.int64)
    for named in candidates.ravel():
        starts[named + 2] += named >= 0
    for k in range(n_components):
        starts[k + 2] += starts[k + 1]
    slots, rows = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    for slot in range(len(candidates)):
        for i in range(candidates.shape[1]):
            c = candidates[slot, i]
            if c >= 0:
                slots[starts[c + 1]], rows[starts[c + 1]] = slot, i
                starts[c + 1] += 1
    return slots, rows, starts


@kernel
def mahalanobis(
    values: np.ndarray, candidates: np.ndarray, factors: Factors, weights: np.ndarray
) -> np.ndarray:
    """Return (2, C, n): squared distances from the rows to their (C, n) candidate components, and
    the log-determinants of those on the rows' known columns. Both are 0 for the candidate −1."""
    out = np.zeros((2, *candidates.shape), np.float32)
    slots, rows, starts = by_component(candidates, len(factors.ranks))
    for c in range(len(factors.ranks)):
        if starts[c] == starts[c + 1]:
            continue
        solver = solver_of(factors, c, weights)
        for start in range(starts[c], starts[c + 1], TILE):
            tile = rows[start : min(start + TILE, starts[c + 1])]
            _, _, triangles, whitened, sums = solve(values, tile, solver)
            pivots, distances = np.ones(len(tile)), sums[0]
            for a in range(len(whitened)):
                own, pivot = whitened[a], triangles[a * (a + 3) // 2]
                for t in range(len(tile)):
                    distances[t] -= own[t] * own[t]
                    pivots[t] *= pivot[t]
            for t in range(len(tile)):
                volume = sums[1, t] - 2 * np.log(pivots[t]) if len(whitened) else sums[1, t]
                out[0, slots[start + t], tile[t]] = max(distances[t], np.float32(0))
                out[1, slots[start + t], tile[t]] = volume
    return out


@kernel
def _complete(
    values: np.ndarray, rows: np.ndarray, solver: Solver, normals: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return three (m, d) arrays: E[x − μ]; the step along the gaps that the factors take for the
    (r, m) `normals`, which are overwritten; and the known cells."""
    offsets, known, triangles, whitened, _ = solve(values, rows, solver)
    if not len(whitened):
        return offsets, np.zeros_like(offsets), known
    expected = np.dot(substitute(triangles, whitened, True).T, solver.loadings)
    steps = np.dot(substitute(triangles, normals, True).T, solver.loadings)
    for t in range(len(rows)):
        for j in range(values.shape[1]):
            hidden = np.float32(1) - known[t, j]
            offsets[t, j] += hidden * expected[t, j]
            steps[t, j] *= hidden
    return offsets, steps, known


@kernel
def conditional(
    values: np.ndarray, rows: np.ndarray, factors: Factors, c: int, normals: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return `_complete` for some rows under component c."""
    solver = solver_of(factors, c, np.ones(values.shape[1], np.float32))
    return _complete(values, rows, solver, normals)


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
    If `full`, also the (K, d, d) sums of products with the factors' part of the conditional
    covariance, which one probe of signs for each row estimates without bias.
    """
    n_components, d = factors.centres.shape
    sums = np.zeros((4, n_components, d), np.float32)
    products = np.zeros((n_components, d * full, d * full), np.float32)
    slots, rows, starts = by_component(candidates, n_components)
    for c in range(n_components):
        if starts[c] == starts[c + 1]:
            continue
        solver = solver_of(factors, c, np.ones(d, np.float32))
        first, second, seen, pulled = sums[0, c], sums[1, c], sums[2, c], sums[3, c]
        for start in range(starts[c], starts[c + 1], TILE):
            tile = rows[start : min(start + TILE, starts[c + 1])]
            signs = _signs(tile, len(solver.loadings))
            offsets, steps, known = _complete(values, tile, solver, signs)
            for t in range(len(tile)):
                share, pull = shares[slots[start + t], tile[t]], pulls[slots[start + t], tile[t]]
                root_share, root_pull = np.sqrt(share), np.sqrt(pull)
                for j in range(d):
                    first[j] += pull * offsets[t, j]
                    second[j] += pull * offsets[t, j] * offsets[t, j]
                    seen[j] += share * known[t, j]
                    pulled[j] += pull * known[t, j]
                for j in range(d * full):
                    offsets[t, j] *= root_pull
                    steps[t, j] *= root_share
            if full:
                _add(products[c], np.dot(offsets.T, offsets))
                if len(signs):
                    _add(products[c], np.dot(steps.T, steps))
    return sums, products


@kernel
def _add(total: np.ndarray, term: np.ndarray) -> None:
    for a in range(len(total)):
        for b in range(len(total)):
            total[a, b] += term[a, b]


@kernel
def _signs(rows: np.ndarray, rank: int) -> np.ndarray:
    """Return (rank, m) values ±1 that follow from the rows' numbers."""
    signs = np.empty((rank, len(rows)), np.float32)
    for t in range(len(rows)):
        bits = np.uint64(rows[t] + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        for a in range(rank):
            signs[a, t] = 1 if (bits >> np.uint64(63 - a % 48)) & np.uint64(1) else -1
    return signs

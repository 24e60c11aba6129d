"""Solve a factor analyser for a batch of rows, each seen through its own known columns.

A component has the centre μ and the scale matrix Ψ + WᵀW, with Ψ diagonal and W (r, d). A column
with the weight w counts as w copies, given the factors. In units of √(Ψ / w), let y be x − μ with
0 in each gap, and U the loadings. A row takes the cheaper of two exact routes:

- By its factors, after Woodbury. With M = I + U Uᵀ on the known columns, the squared distance is
  |y|² − |M^−½ U y|², and the factors are N(M⁻¹ U y, M⁻¹).
- By its gaps H. With P = (I + Uᵀ U)⁻¹, it is yᵀ P y − |P_HH^−½ (P y)_H|², and the gaps are
  N(−P_HH⁻¹ (P y)_H, P_HH⁻¹).
"""

from typing import Any, NamedTuple

import numpy as np

from flatdist.geometry.jit import inner_kernel, kernel
from flatdist.geometry.lanes import eliminate, empty_lanes, lay_out, multiply, packed, substitute
from flatdist.geometry.simd import (
    LANES,
    bits,
    converted,
    count_bits,
    gather,
    item,
    load,
    load_some,
    lowest_bit,
    numbered,
    reinterpreted,
    splat,
    store,
    where,
)

#: The most columns of a row that is solved by its gaps: one for each bit of two int32.
MAX_COLUMNS = 64
#: Nor is it, if a column's factors have this many times its noise: P would lose too many digits.
MAX_SIGNAL = 2e4
#: In place of a batch's number of gaps, for the route by factors.
BY_FACTORS = -1


class Factors(NamedTuple):
    """The numeric part of K components, in float32."""

    centres: np.ndarray  #: (K, d)
    noise: np.ndarray  #: (K, d), the diagonal of Ψ
    loadings: np.ndarray  #: (K, r, d), zero past each component's rank
    ranks: np.ndarray  #: (K,)


class Plan(NamedTuple):
    """Pairs of a row and a component, in batches that share the component and the route."""

    #: (pairs, 2), each one's place in the (C, n) candidates, and its row
    pairs: np.ndarray
    #: (batches, 4): the component, the first pair, how many, and their most gaps or `BY_FACTORS`
    batches: np.ndarray


class Solver(NamedTuple):
    """Room for one component's matrices, and for one batch in lanes."""

    #: (5, d): μ, √(w / Ψ), w log Ψ and √(Ψ / w); and log det (I + U Uᵀ) first in the last row
    columns: np.ndarray
    loadings: np.ndarray  #: (r, d), U
    upright: np.ndarray  #: (d, r), Uᵀ
    strengths: np.ndarray  #: (r + 1,), each factor's Σ U², and after the last 1 / Σ w
    products: np.ndarray  #: (r (r + 1) / 2, d), each column's term of M
    precision: np.ndarray  #: (d + 1, d + 1), P − I, then zeros for lanes with fewer gaps
    #: (3,): the component, its rank, and a bit for each route that it is prepared for
    state: np.ndarray

    offsets: np.ndarray  #: (d + 1, LANES), y
    known: np.ndarray  #: (d, LANES)
    pulls: np.ndarray  #: (d + 1, LANES), (P − I) y, or any other product
    system: np.ndarray  #: M or P_HH, less I, for `lanes.eliminate`
    solution: np.ndarray  #: the means of the factors or of the gaps
    starts: np.ndarray  #: (LANES,), of the rows in their array
    gaps: np.ndarray  #: each gap's column, or d
    cells: np.ndarray  #: where the entries of `system` are in `precision` and in `pulls`


@kernel
def most_gaps(rank: int, d: int) -> int:
    """Return up to how many gaps a row is solved more cheaply by them, or −1 for never."""
    by_factors, h = d * rank * (rank + 3) / 2 + rank**3 / 3 + 40 * rank, -1
    while d <= MAX_COLUMNS and h < d and d * d + (h + 1) * (60 + h * (7 + h / 3)) < by_factors:
        h += 1
    return h


@kernel
def plan(
    values: np.ndarray, candidates: np.ndarray, factors: Factors, weights: np.ndarray, most: int
) -> Plan:
    """Sort the (C, n) candidates that are not −1 by component, and then by their number of gaps.

    Only rows with at most so many gaps may be solved by them.
    """
    (n, d), k = values.shape, len(factors.ranks)
    limits = np.empty(k, np.int64)
    for c in range(k):
        limits[c], signal = min(most, most_gaps(factors.ranks[c], d)), np.float32(0)
        for j in range(d * (limits[c] >= 0)):
            signal = max(signal, weights[j] * factors.loadings[c, 0, j] ** 2 / factors.noise[c, j])
        limits[c] = limits[c] if signal < MAX_SIGNAL else -1
    width, n_gaps = limits.max() + 2, np.zeros(n, np.uint8)
    for i in range(n * (width > 1)):
        known = 0
        for j in range(0, d, LANES):
            some = load_some(values, i * d + j, d - j)
            known |= bits(some == some) << j
        n_gaps[i] = d - count_bits(known << 64 - d)

    found, m = np.empty((candidates.size, 3), np.uint32), np.uint64(0)
    ends = np.zeros(k * width + 1, np.uint32)
    for slot in range(len(candidates)):
        for start in range(0, n, LANES):
            named = load_some(candidates, slot * n + start, n - start)
            left = bits((named > -1) & (numbered() < n - start))
            while left:
                i, left = start + lowest_bit(left), left & left - 1
                c = item(candidates, slot * n + i)
                found[m, 0], found[m, 1] = slot * n + i, i
                found[m, 2] = c * width + min(item(n_gaps, i), item(limits, c) + 1)
                m += np.uint64(1)
    for p in range(m):
        ends[found[p, 2] + np.uint32(1)] += 1
    for key in range(k * width):
        ends[key + 1] += ends[key]
    batches, n_batches = np.empty((np.int64(m) // LANES + 2 * k, 4), np.int64), 0
    for c in range(k):
        first, middle, last = (
            ends[c * width],
            ends[c * width + limits[c] + 1],
            ends[(c + 1) * width],
        )
        h = 0
        for low, high, by_gaps in ((first, middle, True), (middle, last, False)):
            for start in range(low, high, LANES):
                count = min(LANES, high - start)
                while by_gaps and ends[c * width + h + 1] < start + count:
                    h += 1
                batches[n_batches, 0], batches[n_batches, 1] = c, start
                batches[n_batches, 2], batches[n_batches, 3] = count, h if by_gaps else BY_FACTORS
                n_batches += 1
    pairs = np.empty((m, 2), np.uint32)
    for p in range(m):
        place, row, key = found[p, 0], found[p, 1], found[p, 2]
        at = ends[key]
        ends[key], pairs[at, 0], pairs[at, 1] = at + 1, place, row
    return Plan(pairs, batches[:n_batches])


@kernel
def new_solver(factors: Factors) -> Solver:
    _, r, d = factors.loadings.shape
    h = max(0, most_gaps(r, d))
    side, size = (d + 1) * (d <= MAX_COLUMNS), max(r, h)
    offsets, pulls = empty_lanes(d + 1), empty_lanes(d + 1)
    pulls[d] = 0
    return Solver(
        np.empty((5, max(d, 1)), np.float32),
        np.empty((r, d), np.float32),
        np.empty((d, r), np.float32),
        np.empty(r + 1, np.float32),
        np.empty((packed(r), d), np.float32),
        np.zeros((side, side), np.float32),
        np.full(3, -1),
        offsets,
        empty_lanes(d),
        pulls,
        empty_lanes(packed(size + 1)),
        empty_lanes(size),
        np.empty(LANES, np.int64),
        empty_lanes(h).view(np.int32),
        empty_lanes(packed(h + 1)).view(np.int32),
    )


@kernel
def prepare(solver: Solver, factors: Factors, weights: np.ndarray, c: int, h: int) -> None:
    """Compute what component c needs for a batch with h gaps, or for one `BY_FACTORS`."""
    d, rank, columns, loadings = len(weights), factors.ranks[c], solver.columns, solver.loadings
    if solver.state[0] != c:
        solver.state[0], solver.state[1], solver.state[2] = c, rank, 0
        for j in range(d):
            noise = factors.noise[c, j]
            columns[0, j], columns[1, j] = factors.centres[c, j], np.sqrt(weights[j] / noise)
            columns[2, j], columns[3, j] = weights[j] * np.log(noise), np.sqrt(noise / weights[j])
        for a in range(rank):
            for j in range(d):
                solver.upright[j, a] = loadings[a, j] = factors.loadings[c, a, j] * columns[1, j]
    solver.state[2] |= 1 if h == BY_FACTORS else 2
    if h == BY_FACTORS:
        for a in range(rank):
            for b in range(a + 1):
                for j in range(d):
                    solver.products[packed(a) + b, j] = loadings[a, j] * loadings[b, j]
            solver.strengths[a] = solver.products[packed(a) + a].sum()
        solver.strengths[rank] = 1 / weights.sum()
        return
    # Each factor is one update of Sherman and Morrison's. In float32 they would drift.
    whitened, volume = np.empty((rank, d)), 0.0
    for a in range(rank):
        own, size = whitened[a], 1.0
        for j in range(d):
            own[j] = loadings[a, j]
        for b in range(a):
            share = 0.0
            for j in range(d):
                share += whitened[b, j] * loadings[a, j]
            for j in range(d):
                own[j] -= share * whitened[b, j]
        for j in range(d):
            size += own[j] * loadings[a, j]
        for j in range(d):
            own[j] *= 1 / np.sqrt(size)
        volume += np.log(size)
    products, columns[4, 0] = np.dot(whitened.T, whitened), volume
    for i in range(d):
        for j in range(d):
            solver.precision[i, j] = -products[i, j]


@inner_kernel
def is_prepared(solver: Solver, c: int, h: int) -> bool:
    return solver.state[0] == c and solver.state[2] & (1 if h == BY_FACTORS else 2) != 0


@inner_kernel
def batch(plan: Plan, number: int) -> tuple[int, int, int, int]:
    own = plan.batches
    return own[number, 0], own[number, 1], own[number, 2], own[number, 3]


@inner_kernel
def solve(values: np.ndarray, plan: Plan, number: int, solver: Solver) -> tuple[Any, Any]:
    """Return the squared distances of a batch, and the log-determinants on its known columns.

    Leaves its system factorised.
    """
    distance, volume = load_batch(values, plan, number, solver)
    return solve_loaded(solver, plan.batches[number, 3], distance, volume)


@inner_kernel
def load_batch(values: np.ndarray, plan: Plan, number: int, solver: Solver) -> tuple[Any, Any]:
    """Fill in `offsets` and `known`, and return what `solve` would without any factor.

    Spare lanes repeat the last row.
    """
    d, offsets, columns = values.shape[1], solver.offsets, solver.columns
    _, first, count, _ = batch(plan, number)
    for t in range(LANES):
        solver.starts[t] = np.int64(item(plan.pairs, 2 * (first + min(t, count - 1)) + 1)) * d
    lay_out(values, solver.starts, offsets)
    distance = volume = splat(0.0)
    for j in range(d):
        step = (load(offsets, j * LANES) - columns[0, j]) * columns[1, j]
        known = where(step == step, splat(1.0), 0)
        step = where(step == step, step, 0)
        store(offsets, j * LANES, step)
        store(solver.known, j * LANES, known)
        distance += step * step
        volume += known * columns[2, j]
    return distance, volume


@inner_kernel
def solve_loaded(solver: Solver, h: int, distance: Any, volume: Any) -> tuple[Any, Any]:
    d, offsets, system, columns = len(solver.known), solver.offsets, solver.system, solver.columns
    if h == BY_FACTORS:
        rank = solver.state[1]
        multiply(solver.products, packed(rank), d, solver.known, system, 0)
        multiply(solver.loadings, rank, d, offsets, system, packed(rank))
        explained, more = eliminate(system, rank, 1.0)
        return distance - explained, volume + more

    _find_gaps(solver, h)
    multiply(solver.precision, d, d, offsets, solver.pulls, 0)
    for j in range(d):
        distance += load(offsets, j * LANES) * load(solver.pulls, j * LANES)
    for at in range(0, packed(h) * LANES, LANES):
        store(system, at, gather(solver.precision, 0, solver.cells, at))
    for at in range(packed(h) * LANES, (packed(h) + h) * LANES, LANES):
        store(system, at, gather(solver.pulls, 0, solver.cells, at))
    explained, more = eliminate(system, h, 1e-6)
    return distance - explained, volume + more + columns[4, 0]


@inner_kernel
def _find_gaps(solver: Solver, h: int) -> None:
    """Fill in `gaps` and `cells`. Each gap is a bit, whose place is its exponent as a float."""
    d, low, high = len(solver.known), splat(0), splat(0)
    for j in range(min(d, 32) - 1, -1, -1):
        low = (low << 1) - where(load(solver.known, j * LANES) < 1, splat(-1), 0)
    for j in range(d - 1, 31, -1):
        high = (high << 1) - where(load(solver.known, j * LANES) < 1, splat(-1), 0)
    for a in range(h):
        beyond = low == 0
        left = where(beyond, high, low)
        bit = left & (splat(0) - left)
        gap = ((reinterpreted(converted(bit)) >> 23) & 255) + where(beyond, splat(32 - 127), -127)
        gap = where(left == 0, d, gap)
        low, high = low & (low - 1), where(beyond, high - bit, high)
        store(solver.gaps, a * LANES, gap)
        store(solver.cells, (packed(h) + a) * LANES, gap * LANES + numbered())
        for b in range(a + 1):
            cell = gap * (d + 1) + load(solver.gaps, b * LANES)
            store(solver.cells, (packed(a) + b) * LANES, cell)


@inner_kernel
def complete(solver: Solver, h: int) -> None:
    """After `solve`, turn the offsets into E[x − μ], in the rows' own units."""
    offsets, d, rank = solver.offsets, len(solver.known), solver.state[1]
    substitute(solver.system, rank if h == BY_FACTORS else h, solver.solution)
    if h == BY_FACTORS:
        multiply(solver.upright, d, rank, solver.solution, solver.pulls, 0)
    for a in range(h):
        for t in range(LANES):
            offsets.flat[solver.gaps[a, t] * LANES + t] = -solver.solution[a, t]
    for j in range(d):
        step = load(offsets, j * LANES)
        if h == BY_FACTORS:
            step = where(load(solver.known, j * LANES) > 0, step, load(solver.pulls, j * LANES))
        store(offsets, j * LANES, step * solver.columns[3, j])

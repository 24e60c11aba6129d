"""DBSCAN's neighbour test: points within `eps` of each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flatdist.density.cells import (
    HINTS,
    WIDE_DIMENSIONS,
    WIDE_LEAF_SIZE,
    Cells,
    gap,
    index,
    near_cells,
)
from flatdist.density.neighbourhood import Boxes
from flatdist.density.union_find import find, union
from flatdist.geometry.jit import exact_kernel, kernel

#: Shrinks the norms in a float32 matrix product, by far more than its rounding, to a lower bound.
SLACK = 1 - 1e-4
#: With fewer points to test than this, a matrix product is not worth setting up.
MIN_PRODUCT_ROWS = 3


@dataclass(frozen=True)
class EpsilonNeighbourhood:
    """Items are (n, d) float64 points. A border point joins the lowest cluster that reaches it."""

    eps: float
    symmetric = True

    def boxes(self, items: np.ndarray) -> Boxes:
        return Boxes(items, items, np.full(len(items), self.eps * (1 + 1e-9)))

    def join(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(blocks)

    def index(self, items: np.ndarray) -> tuple[Cells, np.ndarray]:
        return index(items, self.eps)

    def count(self, a: Cells, b: Cells, need: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _count(a, b, a is b, self.eps, need, weights)

    def link(
        self, a: Cells, b: Cells, nodes_a: np.ndarray, nodes_b: np.ndarray, parent: np.ndarray
    ) -> None:
        _link(a, b, a is b, self.eps, nodes_a, nodes_b, parent)

    def claim(
        self, a: Cells, b: Cells, wanted: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return _claim(a, b, self.eps, wanted, labels), np.empty((len(wanted), 0))


@exact_kernel
def _within(a: np.ndarray, i: int, b: np.ndarray, j: int, eps: float) -> bool:
    total = 0.0
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) ** 2
    return total <= eps * eps


@kernel
def _bounds(
    a: np.ndarray,
    rows: np.ndarray,
    b: np.ndarray,
    start: int,
    stop: int,
    eps: float,
    work: np.ndarray,
) -> np.ndarray:
    """Bound from below the squared distances, over eps², from some points to a leaf's points."""
    m, n, d = len(rows), stop - start, a.shape[1]
    left = work[0, : m * (d + 2)].reshape(m, d + 2)
    right = work[1, : n * (d + 2)].reshape(n, d + 2)
    origin, scale = b[start], 1 / eps
    for r in range(m + n):
        point, out = (a[rows[r]], left[r]) if r < m else (b[start + r - m], right[r - m])
        total, factor = 0.0, -2 * scale if r < m else scale
        for k in range(d):
            out[k] = (point[k] - origin[k]) * factor
            total += (point[k] - origin[k]) ** 2
        out[d + (r < m)], out[d + (r >= m)] = 1, total * scale * scale * SLACK
    return np.dot(left, right.T, work[2, : m * n].reshape(m, n))


@kernel
def _any_close(bounds: np.ndarray) -> bool:
    n_far = np.int32(0)
    for j in range(len(bounds)):
        n_far += np.int32(bounds[j] > np.float32(1))
    return bool(n_far < len(bounds))


@exact_kernel
def _scratch(a: Cells, b: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Room for a list of b's cells, a list of a cell's points, and the matrix products."""
    room = WIDE_LEAF_SIZE * max(WIDE_LEAF_SIZE, a.points.shape[1] + 2)
    lists = np.zeros(len(b.starts) + HINTS, np.int64), np.empty(len(a.points), np.int64)
    return *lists, np.empty((3, room), np.float32)


@exact_kernel
def _count(
    a: Cells, b: Cells, same: bool, eps: float, need: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    points, others, starts, other_starts = a.points, b.points, a.starts, b.starts
    low, high, other_low, other_high = a.low, a.high, b.low, b.high
    near, active, work = _scratch(a, b)
    sums, wide = np.zeros(len(points)), points.shape[1] >= WIDE_DIMENSIONS
    bounds = work[:0]
    for cell in range(len(starts) - 1):
        box, own, m = a.n_inner + cell, 0.0, 0
        tight = same and _within(low, box, high, box, eps)
        for i in range(starts[cell], starts[cell + 1] if tight else 0):
            own += weights[i]
        for i in range(starts[cell], starts[cell + 1]):
            sums[i], active[m] = own, i
            m += own < need[i]
        if not m:
            continue
        n_near = near_cells(low, high, box, b, eps, 0, near)
        # Start at the cell itself: those next to it in order are the likeliest to settle it.
        first = 0
        while same and near[first] != cell:
            first += 1
        for turn in range(int(tight), n_near):
            other = near[first + turn - n_near * (first + turn >= n_near)]
            start, stop, left = other_starts[other], other_starts[other + 1], 0
            filtered = wide and m >= MIN_PRODUCT_ROWS
            if filtered:
                bounds = _bounds(points, active[:m], others, start, stop, eps, work)
            for r in range(m):
                i = active[r]
                if filtered:
                    possible = _any_close(bounds[r])
                else:
                    possible = stop - start < 4 or (
                        gap(points, points, i, other_low, other_high, b.n_inner + other)
                        <= eps * eps
                    )
                total = sums[i]
                for j in range(start, stop if possible else start):
                    if not (filtered and bounds[r, j - start] > 1):
                        total += weights[j] * _within(points, i, others, j, eps)
                        if total >= need[i]:
                            break
                sums[i], active[left] = total, i
                left += total < need[i]
            if not (m := left):
                break
    return sums


@exact_kernel
def _one_set(nodes: np.ndarray, start: int, stop: int, parent: np.ndarray) -> int:
    """Return a node of the one set that holds all these cores, −1 if none is core, or else −2."""
    root = -1
    for i in range(start, stop):
        if nodes[i] >= 0:
            if root >= 0 and find(parent, nodes[i]) != root:
                return -2
            root = find(parent, nodes[i])
    return root


@exact_kernel
def _unite_tight(cells: Cells, nodes: np.ndarray, eps: float, parent: np.ndarray) -> np.ndarray:
    """Join the cores of each cell that is no wider than eps, and return `_one_set` of each."""
    starts, low, high = cells.starts, cells.low, cells.high
    sets = np.full(len(starts) - 1, -1)
    for cell in range(len(sets)):
        box = cells.n_inner + cell
        if not _within(low, box, high, box, eps):
            sets[cell] = _one_set(nodes, starts[cell], starts[cell + 1], parent)
            continue
        for i in range(starts[cell], starts[cell + 1]):
            if nodes[i] >= 0:
                sets[cell] = nodes[i] if sets[cell] < 0 else union(parent, sets[cell], nodes[i])
    return sets


@exact_kernel
def _link(
    a: Cells,
    b: Cells,
    same: bool,
    eps: float,
    nodes: np.ndarray,
    other_nodes: np.ndarray,
    parent: np.ndarray,
) -> None:
    points, others, starts, other_starts = a.points, b.points, a.starts, b.starts
    low, high, other_low, other_high = a.low, a.high, b.low, b.high
    near, active, work = _scratch(a, b)
    sets = _unite_tight(a, nodes, eps, parent)
    other_sets = sets if same else _unite_tight(b, other_nodes, eps, parent)
    wide, bounds = points.shape[1] >= WIDE_DIMENSIONS, work[:0]
    # Backwards, so that the cells that each one meets are mostly single sets already.
    for cell in range(len(sets) - 1, -1, -1):
        if sets[cell] == -1:
            continue
        for other in near[: near_cells(low, high, a.n_inner + cell, b, eps, cell * same, near)]:
            mine, theirs, box = sets[cell], other_sets[other], b.n_inner + other
            if theirs == -1 or (
                min(mine, theirs) >= 0 and find(parent, mine) == find(parent, theirs)
            ):
                continue
            start, stop, m = other_starts[other], other_starts[other + 1], 0
            for i in range(starts[cell], starts[cell + 1]):
                active[m] = i
                m += nodes[i] >= 0 and (
                    theirs < 0 or find(parent, nodes[i]) != find(parent, theirs)
                )
            filtered = wide and m >= MIN_PRODUCT_ROWS
            if filtered:
                bounds = _bounds(points, active[:m], others, start, stop, eps, work)
            joined = False
            for r in range(m):
                i = active[r]
                if filtered and not _any_close(bounds[r]):
                    continue
                if not filtered and gap(points, points, i, other_low, other_high, box) > eps * eps:
                    continue
                for j in range(start, stop):
                    if other_nodes[j] < 0 or (filtered and bounds[r, j - start] > 1):
                        continue
                    if wide and find(parent, nodes[i]) == find(parent, other_nodes[j]):
                        continue
                    if _within(points, i, others, j, eps):
                        union(parent, nodes[i], other_nodes[j])
                        joined = True
                        if theirs >= 0:
                            break
                if joined and min(mine, theirs) >= 0:
                    break
            if mine < 0:
                sets[cell] = _one_set(nodes, starts[cell], starts[cell + 1], parent)
            if theirs < 0:
                other_sets[other] = _one_set(other_nodes, start, stop, parent)


@exact_kernel
def _claim(a: Cells, b: Cells, eps: float, wanted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    points, others, starts, other_starts = a.points, b.points, a.starts, b.starts
    low, high = a.low, a.high
    near, active, work = _scratch(a, b)
    none, wide, bounds = 2**62, points.shape[1] >= WIDE_DIMENSIONS, work[:0]
    lowest, claims = np.full(len(other_starts) - 1, none), np.full(len(points), -1)
    for other in range(len(lowest)):
        for j in range(other_starts[other], other_starts[other + 1]):
            lowest[other] = min(lowest[other], labels[j] if labels[j] >= 0 else none)
    for cell in range(len(starts) - 1):
        n_wanted = 0
        for i in range(starts[cell], starts[cell + 1]):
            n_wanted += wanted[i]
        if not n_wanted:
            continue
        for other in near[: near_cells(low, high, a.n_inner + cell, b, eps, 0, near)]:
            start, stop, m = other_starts[other], other_starts[other + 1], 0
            for i in range(starts[cell], starts[cell + 1] if lowest[other] < none else 0):
                active[m] = i
                m += wanted[i] and not 0 <= claims[i] <= lowest[other]
            filtered = wide and m >= MIN_PRODUCT_ROWS
            if filtered:
                bounds = _bounds(points, active[:m], others, start, stop, eps, work)
            for r in range(m):
                i = active[r]
                for j in range(start, start if filtered and not _any_close(bounds[r]) else stop):
                    if labels[j] < 0 or 0 <= claims[i] <= labels[j]:
                        continue
                    if not (filtered and bounds[r, j - start] > 1) and _within(
                        points, i, others, j, eps
                    ):
                        claims[i] = labels[j]
    return claims

"""DBSCAN's neighbour test: points within `eps` of each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flatdist.density.cells import (
    HINTS,
    WIDE_DIMENSIONS,
    WIDE_LEAF_SIZE,
    Cells,
    farthest,
    first_nodes,
    gap,
    index,
    index_by_tree,
    within,
)
from flatdist.density.grid import count_in_grid, link_in_grid
from flatdist.density.neighbourhood import Boxes
from flatdist.density.union_find import MIXED, common_set, find, union
from flatdist.geometry.jit import exact_kernel, kernel

#: Shrinks the norms in a float32 matrix product, by far more than its rounding, to a lower bound.
SLACK = 1 - 1e-4
#: With fewer points to test than this, a matrix product is not worth setting up.
MIN_PRODUCT_ROWS = 3
#: Offsets in that product are cut to this many eps, so that their squares stay finite.
MAX_OFFSET = 1e15
#: A grid compares two cells pair by pair. After this many tests for each point, its cells are too
#: crowded for that, and a tree takes over.
GRID_TESTS = 256
_NO_LABEL = 2**62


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
        sums = np.zeros(len(need))
        if a is b and not a.n_inner:
            done = count_in_grid(a, self.eps, need, weights, sums, GRID_TESTS * len(need))
        else:
            done = _count(a, b, a is b, self.eps, need, weights, sums)
        if not done:
            (a, mine), (b, theirs) = _trees(a, b)
            sums[mine] = self.count(a, b, need[mine], weights[theirs])
        return sums

    def link(
        self, a: Cells, b: Cells, nodes_a: np.ndarray, nodes_b: np.ndarray, parent: np.ndarray
    ) -> None:
        if a is b and not a.n_inner:
            sets = _unite_tight(a, nodes_a, self.eps, parent)
            done = link_in_grid(a, self.eps, nodes_a, sets, parent, GRID_TESTS * len(nodes_a))
        else:
            done = _link(a, b, a is b, self.eps, nodes_a, nodes_b, parent)
        if not done:
            (a, mine), (b, theirs) = _trees(a, b)
            self.link(a, b, nodes_a[mine], nodes_b[theirs], parent)

    def claim(
        self, a: Cells, b: Cells, wanted: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        claims = np.full(len(wanted), -1)
        if wanted.any() and not _claim(a, b, self.eps, wanted, labels, claims):
            (a, mine), (b, theirs) = _trees(a, b)
            claims[mine] = self.claim(a, b, wanted[mine], labels[theirs])[0]
        return claims, np.empty((len(wanted), 0))


def _trees(a: Cells, b: Cells) -> tuple[tuple[Cells, np.ndarray], tuple[Cells, np.ndarray]]:
    first = index_by_tree(a.points)
    return first, first if a is b else index_by_tree(b.points)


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
        total, factor = 0.0, -2.0 if r < m else 1.0
        for k in range(d):
            offset = min(max((point[k] - origin[k]) * scale, -MAX_OFFSET), MAX_OFFSET)
            out[k] = offset * factor
            total += offset * offset
        out[d + (r < m)], out[d + (r >= m)] = 1, total * SLACK
    return np.dot(left, right.T, work[2, : m * n].reshape(m, n))


@kernel
def _any_close(bounds: np.ndarray) -> bool:
    n_far = np.int32(0)
    for j in range(len(bounds)):
        n_far += np.int32(bounds[j] > np.float32(1))
    return bool(n_far < len(bounds))


@exact_kernel
def _scratch(a: Cells, b: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Room for a stack of b's nodes, a cell's points and the products; and the tests allowed."""
    room = WIDE_LEAF_SIZE * max(WIDE_LEAF_SIZE, a.points.shape[1] + 2)
    stack = np.zeros(len(b.starts) + HINTS + 2, np.int64)
    tests = GRID_TESTS * (len(a.points) + len(b.points)) if not (a.n_inner and b.n_inner) else 2**62
    return stack, np.empty(len(a.points), np.int64), np.empty((3, room), np.float32), tests


@exact_kernel
def _descend(stack: np.ndarray, top: int, node: int) -> int:
    """Put a node's children on a stack, and return its new height."""
    stack[top], stack[top + 1] = 2 * node + 1, 2 * node
    return top + 2


@exact_kernel
def _node_weights(cells: Cells, weights: np.ndarray) -> np.ndarray:
    starts, n_inner = cells.starts, cells.n_inner
    totals = np.zeros(len(cells.low))
    for cell in range(len(starts) - 1):
        for j in range(starts[cell], starts[cell + 1]):
            totals[n_inner + cell] += weights[j]
    for node in range(n_inner - 1, 0, -1):
        totals[node] = totals[2 * node] + totals[2 * node + 1]
    return totals


@exact_kernel
def _count(
    a: Cells,
    b: Cells,
    same: bool,
    eps: float,
    need: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """Add to `sums`, taking a node whole if all of it is in reach. False if a grid gives up."""
    points, others, starts, other_starts = a.points, b.points, a.starts, b.starts
    low, high, other_low, other_high, n_inner = a.low, a.high, b.low, b.high, b.n_inner
    stack, active, work, tests = _scratch(a, b)
    totals, wide, bounds = _node_weights(b, weights), points.shape[1] >= WIDE_DIMENSIONS, work[:0]
    for cell in range(len(starts) - 1):
        box, m = a.n_inner + cell, 0
        tight = same and within(low, box, high, box, eps)
        own = totals[box] if tight else 0.0
        for i in range(starts[cell], starts[cell + 1]):
            sums[i], active[m] = own, i
            m += own < need[i]
        top = first_nodes(low, high, box, b, eps, same, False, stack) - tight if m else 0
        while top and m:
            top -= 1
            node = stack[top]
            if n_inner and gap(low, high, box, other_low, other_high, node) > eps * eps:
                continue
            whole = n_inner > 0 and (
                farthest(low, high, box, other_low, other_high, node) <= eps * eps
            )
            if node < n_inner and not whole:
                top = _descend(stack, top, node)
                continue
            leaf, left = max(node - n_inner, 0), 0
            start, stop = other_starts[leaf], other_starts[leaf + 1]
            filtered = wide and m >= MIN_PRODUCT_ROWS and not whole
            if filtered:
                bounds = _bounds(points, active[:m], others, start, stop, eps, work)
            for r in range(m):
                i = active[r]
                total = sums[i]
                if whole:
                    total, possible = total + totals[node], False
                elif filtered:
                    possible = _any_close(bounds[r])
                else:
                    possible = stop - start < 4 or (
                        gap(points, points, i, other_low, other_high, node) <= eps * eps
                    )
                for j in range(start, stop if possible else start):
                    tests -= 1
                    if not (filtered and bounds[r, j - start] > 1):
                        total += weights[j] * within(points, i, others, j, eps)
                        if total >= need[i]:
                            break
                if tests < 0:
                    return False
                sums[i], active[left] = total, i
                left += total < need[i]
            m = left
    return True


@exact_kernel
def _one_set(nodes: np.ndarray, start: int, stop: int, parent: np.ndarray) -> int:
    """Return the `common_set` of a run of points."""
    root = -1
    for i in range(start, stop):
        root = common_set(parent, root, nodes[i])
        if root == MIXED:
            break
    return root


@exact_kernel
def _unite_tight(cells: Cells, nodes: np.ndarray, eps: float, parent: np.ndarray) -> np.ndarray:
    """Join the cores of each cell that is no wider than eps, and return each node's set."""
    starts, low, high = cells.starts, cells.low, cells.high
    sets = np.full(len(low), -1)
    for cell in range(len(starts) - 1):
        box = cells.n_inner + cell
        if not within(low, box, high, box, eps):
            sets[box] = _one_set(nodes, starts[cell], starts[cell + 1], parent)
            continue
        for i in range(starts[cell], starts[cell + 1]):
            if nodes[i] >= 0:
                sets[box] = nodes[i] if sets[box] < 0 else union(parent, sets[box], nodes[i])
    for node in range(cells.n_inner - 1, 0, -1):
        sets[node] = common_set(parent, sets[2 * node], sets[2 * node + 1])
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
) -> bool:
    """Join cores, passing over the nodes that are in a cell's set. False if a grid gives up."""
    points, others, starts, other_starts = a.points, b.points, a.starts, b.starts
    low, high, other_low, other_high, n_inner = a.low, a.high, b.low, b.high, b.n_inner
    stack, active, work, tests = _scratch(a, b)
    sets = _unite_tight(a, nodes, eps, parent)
    other_sets = sets if same else _unite_tight(b, other_nodes, eps, parent)
    wide, bounds = points.shape[1] >= WIDE_DIMENSIONS, work[:0]
    # Backwards, so that the nodes that each cell meets are mostly single sets already.
    for cell in range(len(starts) - 2, -1, -1):
        box = a.n_inner + cell
        top = first_nodes(low, high, box, b, eps, same, same, stack) if sets[box] != -1 else 0
        while top:
            top -= 1
            node = stack[top]
            if n_inner and gap(low, high, box, other_low, other_high, node) > eps * eps:
                continue
            if node < n_inner and other_sets[node] == MIXED:
                first, second = other_sets[2 * node], other_sets[2 * node + 1]
                other_sets[node] = common_set(parent, first, second)
            mine, theirs = sets[box], other_sets[node]
            if theirs == -1 or (
                min(mine, theirs) >= 0 and find(parent, mine) == find(parent, theirs)
            ):
                continue
            if node < n_inner:
                top = _descend(stack, top, node)
                continue
            start, stop, m = other_starts[node - n_inner], other_starts[node - n_inner + 1], 0
            for i in range(starts[cell], starts[cell + 1]):
                active[m] = i
                m += nodes[i] >= 0 and (
                    min(mine, theirs) >= 0
                    or theirs < 0
                    or find(parent, nodes[i]) != find(parent, theirs)
                )
            filtered = wide and m >= MIN_PRODUCT_ROWS
            if filtered:
                bounds = _bounds(points, active[:m], others, start, stop, eps, work)
            joined = False
            for r in range(m):
                i = active[r]
                if filtered and not _any_close(bounds[r]):
                    continue
                if not filtered and gap(points, points, i, other_low, other_high, node) > eps * eps:
                    continue
                for j in range(start, stop):
                    tests -= 1
                    if other_nodes[j] < 0 or (filtered and bounds[r, j - start] > 1):
                        continue
                    if wide and find(parent, nodes[i]) == find(parent, other_nodes[j]):
                        continue
                    if within(points, i, others, j, eps):
                        union(parent, nodes[i], other_nodes[j])
                        joined = True
                        if theirs >= 0:
                            break
                if tests < 0:
                    return False
                if joined and min(mine, theirs) >= 0:
                    break
            if mine < 0:
                sets[box] = _one_set(nodes, starts[cell], starts[cell + 1], parent)
            if theirs < 0:
                other_sets[node] = _one_set(other_nodes, start, stop, parent)
    return True


@exact_kernel
def _lowest_labels(cells: Cells, labels: np.ndarray) -> np.ndarray:
    starts, n_inner = cells.starts, cells.n_inner
    lowest = np.full(len(cells.low), _NO_LABEL)
    for cell in range(len(starts) - 1):
        for j in range(starts[cell], starts[cell + 1]):
            if labels[j] >= 0:
                lowest[n_inner + cell] = min(lowest[n_inner + cell], labels[j])
    for node in range(n_inner - 1, 0, -1):
        lowest[node] = min(lowest[2 * node], lowest[2 * node + 1])
    return lowest


@exact_kernel
def _claim(
    a: Cells, b: Cells, eps: float, wanted: np.ndarray, labels: np.ndarray, claims: np.ndarray
) -> bool:
    """Fill `claims`, passing over the nodes with no lower label. False if a grid gives up."""
    points, others, starts, other_starts = a.points, b.points, a.starts, b.starts
    low, high, other_low, other_high, n_inner = a.low, a.high, b.low, b.high, b.n_inner
    stack, active, work, tests = _scratch(a, b)
    lowest, wide, bounds = _lowest_labels(b, labels), points.shape[1] >= WIDE_DIMENSIONS, work[:0]
    for cell in range(len(starts) - 1):
        box, n_wanted = a.n_inner + cell, 0
        for i in range(starts[cell], starts[cell + 1]):
            n_wanted += wanted[i]
        top = first_nodes(low, high, box, b, eps, False, False, stack) if n_wanted else 0
        while top:
            top -= 1
            node, m = stack[top], 0
            if lowest[node] == _NO_LABEL:
                continue
            if gap(low, high, box, other_low, other_high, node) > eps * eps:
                continue
            for i in range(starts[cell], starts[cell + 1]):
                if wanted[i] and not 0 <= claims[i] <= lowest[node]:
                    active[m] = i
                    m += wide or gap(points, points, i, other_low, other_high, node) <= eps * eps
            if node < n_inner:
                top = _descend(stack, top, node) if m else top
                continue
            start, stop = other_starts[node - n_inner], other_starts[node - n_inner + 1]
            filtered = wide and m >= MIN_PRODUCT_ROWS
            if filtered:
                bounds = _bounds(points, active[:m], others, start, stop, eps, work)
            for r in range(m):
                i = active[r]
                for j in range(start, start if filtered and not _any_close(bounds[r]) else stop):
                    tests -= 1
                    if labels[j] < 0 or 0 <= claims[i] <= labels[j]:
                        continue
                    if not (filtered and bounds[r, j - start] > 1) and within(
                        points, i, others, j, eps
                    ):
                        claims[i] = labels[j]
                if tests < 0:
                    return False
    return True

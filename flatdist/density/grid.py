"""Counting and linking within one grid, where most of the time goes in few dimensions.

A cell's points are all neighbours, and the points of a row of cells are consecutive. Both kernels
give up, and return False, once they have tested more than `tests` pairs of points.
"""

from itertools import product

import numpy as np

from flatdist.density.cells import REACH_SLACK, Cells, first_cell, gap, in_cells, row_keys, within
from flatdist.density.union_find import find, union
from flatdist.geometry.jit import exact_kernel

#: The steps from a row to the rows within reach, the nearest first; and those that go onward.
_ROWS = np.array(sorted(product(range(-2, 3), repeat=2), key=lambda step: abs(complex(*step))))
_ONWARD = _ROWS[_ROWS @ [5, 1] >= 0]
#: The most cells that one row has within reach.
_RUN = 5


@exact_kernel
def count_in_grid(
    cells: Cells, eps: float, need: np.ndarray, weights: np.ndarray, sums: np.ndarray, tests: int
) -> bool:
    """Put the weight near each point in `sums`. Rows are found only until each `need` is met."""
    points, starts, low, high, _, corner, side, shape, keys, firsts, shift = cells
    d, reach, hints = points.shape[1], eps / side + REACH_SLACK, np.zeros(len(_ROWS), np.int64)
    n_x, n_y, n_z = shape[0], shape[1], shape[2]
    for cell in range(len(starts) - 1):
        own, lacking = 0.0, False
        for i in range(starts[cell], starts[cell + 1]):
            own += weights[i]
        for i in range(starts[cell], starts[cell + 1]):
            lacking |= own < need[i]
        for i in range(starts[cell], starts[cell + 1]):
            sums[i] = 0.0 if lacking else own
        place = in_cells(low, high, cell, corner, side)
        for turn in range(len(_ROWS)):
            if not lacking:
                break
            x, y = int(place[0]) + _ROWS[turn, 0], int(place[2]) + _ROWS[turn, 1]
            first_key, stop_key = row_keys(place, reach, x, y, n_y, n_z)
            if first_key == stop_key or not (0 <= x < n_x and 0 <= y < n_y):
                continue
            hints[turn] = first = last = first_cell(keys, firsts, shift, first_key, hints[turn] - 1)
            for _ in range(_RUN):
                last += keys[last] < stop_key
            tests -= (starts[last] - starts[first]) * (starts[cell + 1] - starts[cell])
            if tests < 0:
                return False
            lacking = False
            for i in range(starts[cell], starts[cell + 1]):
                # `within`, unrolled, which takes half the time.
                total, a, b, c = sums[i], points[i, 0], points[i, min(1, d - 1)], points[i, d - 1]
                for j in range(np.uint64(starts[first]), np.uint64(starts[last])):
                    squared = (a - points[j, 0]) ** 2
                    if d > 1:
                        squared += (b - points[j, 1]) ** 2
                    if d > 2:
                        squared += (c - points[j, 2]) ** 2
                    total += weights[j] * (squared <= eps * eps)
                sums[i], lacking = total, lacking | (total < need[i])
    return True


@exact_kernel
def link_in_grid(
    cells: Cells, eps: float, nodes: np.ndarray, sets: np.ndarray, parent: np.ndarray, tests: int
) -> bool:
    """Join the `sets` of cells, −1 for one with no core, wherever two cores are neighbours."""
    points, starts, low, high, _, corner, side, shape, keys, firsts, shift = cells
    reach, hints = eps / side + REACH_SLACK, np.zeros(len(_ONWARD), np.int64)
    n_x, n_y, n_z = shape[0], shape[1], shape[2]
    for cell in range(len(sets) - 1, -1, -1):
        if sets[cell] < 0:
            continue
        place, root = in_cells(low, high, cell, corner, side), find(parent, sets[cell])
        for turn in range(len(_ONWARD)):
            x, y = int(place[0]) + _ONWARD[turn, 0], int(place[2]) + _ONWARD[turn, 1]
            first_key, stop_key = row_keys(place, reach, x, y, n_y, n_z)
            if first_key == stop_key or not (x < n_x and 0 <= y < n_y):
                continue
            hints[turn] = first_cell(keys, firsts, shift, first_key, hints[turn] - 3)
            other = max(hints[turn], cell + 1) - 1
            while keys[other + 1] < stop_key:
                other += 1
                if sets[other] < 0 or sets[other] == root:
                    continue
                sets[other] = find(parent, sets[other])
                for i in range(starts[cell], starts[cell + 1]):
                    if sets[other] == root:
                        break
                    if nodes[i] < 0 or gap(points, points, i, low, high, other) > eps * eps:
                        continue
                    for j in range(starts[other], starts[other + 1]):
                        tests -= 1
                        if nodes[j] >= 0 and within(points, i, points, j, eps):
                            sets[other] = root = union(parent, root, sets[other])
                            break
                    if tests < 0:
                        return False
        sets[cell] = root
    return True

"""Points sorted into cells: those of a grid in few dimensions, and a tree's leaves in more."""

from typing import NamedTuple

import numpy as np

from flatdist.density import tree
from flatdist.density.tree import bound, skip
from flatdist.geometry.jit import exact_kernel

#: Up to this many dimensions a grid has few enough neighbouring cells to beat a tree.
GRID_DIMENSIONS = 3
#: From this many dimensions, matrix products on larger leaves beat pair-by-pair tests.
WIDE_DIMENSIONS = 7
LEAF_SIZE, WIDE_LEAF_SIZE = 24, 128
HINTS = 64


class Cells(NamedTuple):
    points: np.ndarray
    #: Cell c holds the points from `starts[c]` to `starts[c + 1]`.
    starts: np.ndarray
    #: Cell c is bounded by row `n_inner + c`. A tree's inner nodes come first; a grid has none.
    low: np.ndarray
    high: np.ndarray
    n_inner: int
    #: A grid's corner, its cells' side, its extent in cells on three axes, and each cell's number.
    corner: np.ndarray
    side: float
    shape: np.ndarray
    keys: np.ndarray
    #: `firsts[key >> shift]` is the first cell whose key has at least those leading bits.
    firsts: np.ndarray
    shift: int


def index(points: np.ndarray, eps: float) -> tuple[Cells, np.ndarray]:
    """Sort points into cells. Any two in a cell of a grid are within `eps` of each other."""
    n, d = points.shape
    none = np.empty(0, np.int64)
    if d <= GRID_DIMENSIONS:
        (corner,), (far,) = bound(points, points, np.array([0, n]), 0)
        side, row_bits = eps / d**0.5 * (1 - 1e-6), n.bit_length()
        extent = np.r_[[1] * (3 - d), np.floor((far - corner) / side) + 1]
        if extent.prod() < 2.0 ** (62 - row_bits) and extent.max() < 2**28:
            shape = extent.astype(np.int64)
            packed = _pack(points, corner, side, shape, row_bits)
            packed.sort()
            shift = max(0, int(shape.prod()).bit_length() - row_bits - 1)
            order, starts, keys, firsts = _unpack(packed, row_bits, int(shape.prod()), shift)
            points = points.take(order, axis=0)
            low, high = bound(points, points, starts, 0)
            return Cells(
                points, starts, low, high, 0, corner, side, shape, keys, firsts, shift
            ), order
    size = WIDE_LEAF_SIZE if d >= WIDE_DIMENSIONS else LEAF_SIZE
    order = tree.spatial_order(points, size)
    points = points.take(order, axis=0)
    starts, low, high = tree.build(points, points, size)
    return Cells(
        points, starts, low, high, len(starts) - 1, points[0], 0.0, none, none, none, 0
    ), order


@exact_kernel
def _pack(
    points: np.ndarray, corner: np.ndarray, side: float, shape: np.ndarray, row_bits: int
) -> np.ndarray:
    """Put each point's cell above its row in one number, since plain numbers sort fastest."""
    n, d = points.shape
    packed = np.empty(n, np.int64)
    for i in range(n):
        key = 0
        for k in range(d):
            key = key * shape[3 - d + k] + int((points[i, k] - corner[k]) / side)
        packed[i] = key << row_bits | i
    return packed


@exact_kernel
def _unpack(
    packed: np.ndarray, row_bits: int, n_keys: int, shift: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n, n_cells, last = len(packed), 0, -1
    starts, keys = np.empty(n + 1, np.int64), np.empty(n + 1, np.int64)
    firsts = np.zeros((n_keys >> shift) + 2, np.int64)
    for i in range(n):
        key = packed[i] >> row_bits
        packed[i] -= key << row_bits
        starts[n_cells], keys[n_cells] = i, key
        firsts[(key >> shift) + 1] += key != last
        n_cells += key != last
        last = key
    starts[n_cells], keys[n_cells] = n, n_keys + 1
    for bucket in range(1, len(firsts)):
        firsts[bucket] += firsts[bucket - 1]
    return packed, starts[: n_cells + 1].copy(), keys[: n_cells + 1].copy(), firsts


@exact_kernel
def gap(
    low: np.ndarray, high: np.ndarray, i: int, lows: np.ndarray, highs: np.ndarray, j: int
) -> float:
    """Return the squared distance between box i of one set and box j of another."""
    total = 0.0
    for k in range(low.shape[1]):
        step = max(low[i, k] - highs[j, k], lows[j, k] - high[i, k], 0.0)
        total += step * step
    return total


@exact_kernel
def _first_cell(keys: np.ndarray, firsts: np.ndarray, shift: int, key: int, hint: int) -> int:
    """Find the first cell at or after a key. It is mostly a step or two from the `hint`."""
    cell, last = firsts[key >> shift], firsts[(key >> shift) + 1]
    if 0 < hint < len(keys) - 4 and keys[hint - 1] < key <= keys[hint + 4]:
        return (
            hint
            + (keys[hint] < key)
            + (keys[hint + 1] < key)
            + (keys[hint + 2] < key)
            + (keys[hint + 3] < key)
        )
    while shift and cell < last:
        middle = (cell + last) >> 1
        if keys[middle] < key:
            cell = middle + 1
        else:
            last = middle
    return cell


@exact_kernel
def near_cells(
    low: np.ndarray,
    high: np.ndarray,
    box: int,
    cells: Cells,
    eps: float,
    least: int,
    out: np.ndarray,
) -> int:
    """List the cells from `least` on that may come within `eps` of a box. Return how many.

    The last `HINTS` places of `out` remember where each nearby row of a grid was last entered.
    """
    _, _, lows, highs, n_inner, corner, side, shape, keys, firsts, shift = cells
    found, d, node = 0, low.shape[1], int(n_inner > 0)
    while node:
        if gap(low, high, box, lows, highs, node) > eps * eps:
            node = skip(node)
        elif node < n_inner:
            node *= 2
        else:
            out[found] = node - n_inner
            found += node - n_inner >= least
            node = skip(node)
    if n_inner:
        return found
    # The box and the reach in cells, on three axes, with room for rounding.
    x0 = x1 = y0 = y1 = z0 = z1 = 0.0
    for k in range(d):
        x0, x1, y0, y1 = y0, y1, z0, z1
        z0, z1 = (low[box, k] - corner[k]) / side, (high[box, k] - corner[k]) / side
    reach, first_key = eps / side + 1e-5, keys[least]
    xs, ys = _span(x0 - reach, x1 + reach, shape[0]), _span(y0 - reach, y1 + reach, shape[1])
    for x in range(xs[0], xs[1]):
        rest = reach**2 - max(x - x1, x0 - x - 1, 0.0) ** 2
        for y in range(ys[0], ys[1]):
            row, room = (x * shape[1] + y) * shape[2], rest - max(y - y1, y0 - y - 1, 0.0) ** 2
            if room < 0 or row + shape[2] <= first_key:
                continue
            start, stop = _span(z0 - np.sqrt(room), z1 + np.sqrt(room), shape[2])
            slot = len(out) - 1 - (x & 7) * 8 - (y & 7)
            out[slot] = _first_cell(keys, firsts, shift, row + start, out[slot] - 2)
            cell = max(least, out[slot])
            while keys[cell] < row + stop:
                out[found] = cell
                found += 1
                cell += 1
    return found


@exact_kernel
def _span(low: float, high: float, extent: int) -> tuple[int, int]:
    """Return the range of the cells on one axis that an interval touches."""
    return int(min(max(low, 0.0), extent)), int(min(max(high + 1, 0.0), extent))

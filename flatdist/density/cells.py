"""Points sorted into cells: those of a grid in few dimensions, and a tree's leaves in more."""

from typing import NamedTuple

import numpy as np

from flatdist.density import tree
from flatdist.density.tree import bound
from flatdist.geometry.jit import exact_kernel

#: Up to this many dimensions a grid has few enough neighbouring cells to beat a tree.
GRID_DIMENSIONS = 3
#: From this many dimensions, matrix products on larger leaves beat pair-by-pair tests.
WIDE_DIMENSIONS = 7
LEAF_SIZE, WIDE_LEAF_SIZE = 24, 128
HINTS = 64
#: Added to a reach in cells, for the rounding of a point's place in a grid.
REACH_SLACK = 1e-5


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
    if d > GRID_DIMENSIONS:
        return index_by_tree(points)
    (corner,), (far,) = bound(points, points, np.array([0, n]), 0)
    side, row_bits = eps / d**0.5 * (1 - 1e-6), n.bit_length()
    with np.errstate(over="ignore"):
        extent = np.r_[[1] * (3 - d), np.floor((far - corner) / side) + 1]
    if extent.max() >= 2**28 or extent.prod() >= 2.0 ** (62 - row_bits):
        return index_by_tree(points)
    shape = extent.astype(np.int64)
    packed = _pack(points, corner, side, shape, row_bits)
    packed.sort()
    shift = max(0, int(shape.prod()).bit_length() - row_bits - 1)
    order, starts, keys, firsts = _unpack(packed, row_bits, int(shape.prod()), shift)
    points = points.take(order, axis=0)
    low, high = bound(points, points, starts, 0)
    return Cells(points, starts, low, high, 0, corner, side, shape, keys, firsts, shift), order


def index_by_tree(points: np.ndarray) -> tuple[Cells, np.ndarray]:
    """Sort points into the leaves of a k-d tree."""
    n, d = points.shape
    starts = tree.halve(n, WIDE_LEAF_SIZE if d >= WIDE_DIMENSIONS else LEAF_SIZE)
    order, none = tree.spatial_order(points, starts), np.empty(0, np.int64)
    points = points.take(order, axis=0)
    built = tree.build(points, points, starts)
    return Cells(points, *built, len(starts) - 1, points[0], 0.0, none, none, none, 0), order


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
def within(a: np.ndarray, i: int, b: np.ndarray, j: int, eps: float) -> bool:
    """Tell whether point i of one set and point j of another are neighbours."""
    total = 0.0
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) ** 2
    return total <= eps * eps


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
def farthest(
    low: np.ndarray, high: np.ndarray, i: int, lows: np.ndarray, highs: np.ndarray, j: int
) -> float:
    """Return the greatest squared distance from a point of box i to a point of box j."""
    total = 0.0
    for k in range(low.shape[1]):
        step = max(high[i, k] - lows[j, k], highs[j, k] - low[i, k])
        total += step * step
    return total


@exact_kernel
def first_cell(keys: np.ndarray, firsts: np.ndarray, shift: int, key: int, hint: int) -> int:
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
def first_nodes(
    low: np.ndarray,
    high: np.ndarray,
    box: int,
    cells: Cells,
    eps: float,
    same: bool,
    onward: bool,
    out: np.ndarray,
) -> int:
    """Stack the nodes whose cells may come within `eps` of a box, and return how many.

    If the box is a leaf of the `same` tree, it is on top, and the nodes next to it follow: they are
    the likeliest to settle it. `onward` leaves out the leaves before it. The last `HINTS` places
    of `out` remember where each nearby row of a grid was last entered.
    """
    _, _, _, _, n_inner, corner, side, shape, keys, firsts, shift = cells
    found = 0
    if n_inner:
        for level in range(62 * same, -1, -1):
            node = box >> level
            out[found] = node ^ 1
            found += same and node > 1 and not (onward and node & 1)
        out[found] = box if same else 1
        return found + 1
    x0, x1, y0, y1, _, _ = place = in_cells(low, high, box, corner, side)
    reach = eps / side + REACH_SLACK
    xs, ys = _span(x0 - reach, x1 + reach, shape[0]), _span(y0 - reach, y1 + reach, shape[1])
    for x in range(xs[0], xs[1]):
        for y in range(ys[0], ys[1]):
            start, stop = row_keys(place, reach, x, y, shape[1], shape[2])
            if start == stop:
                continue
            slot = len(out) - 1 - (x & 7) * 8 - (y & 7)
            out[slot] = cell = first_cell(keys, firsts, shift, start, out[slot] - 2)
            while keys[cell] < stop:
                out[found] = cell
                found, cell = found + 1, cell + 1
    return found


@exact_kernel
def in_cells(
    low: np.ndarray, high: np.ndarray, box: int, corner: np.ndarray, side: float
) -> tuple[float, ...]:
    """Return the low and high ends of a box on a grid's three axes, counted in cells."""
    x0 = x1 = y0 = y1 = z0 = z1 = 0.0
    for k in range(low.shape[1]):
        x0, x1, y0, y1 = y0, y1, z0, z1
        z0, z1 = (low[box, k] - corner[k]) / side, (high[box, k] - corner[k]) / side
    return x0, x1, y0, y1, z0, z1


@exact_kernel
def row_keys(
    place: tuple[float, ...], reach: float, x: int, y: int, n_y: int, n_z: int
) -> tuple[int, int]:
    """Return the range of the keys in row (x, y) whose cells are within reach of a box's place."""
    x0, x1, y0, y1, z0, z1 = place
    room = reach**2 - max(x - x1, x0 - x - 1, 0.0) ** 2 - max(y - y1, y0 - y - 1, 0.0) ** 2
    if room < 0:
        return 0, 0
    start, stop = _span(z0 - np.sqrt(room), z1 + np.sqrt(room), n_z)
    return (x * n_y + y) * n_z + start, (x * n_y + y) * n_z + stop


@exact_kernel
def _span(low: float, high: float, extent: int) -> tuple[int, int]:
    """Return the range of the cells on one axis that an interval touches."""
    return int(min(max(low, 0.0), extent)), int(min(max(high + 1, 0.0), extent))

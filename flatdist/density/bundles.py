"""Keep long lines that run side by side together in a tree, and bound them by cylinders.

The box of a long diagonal line is nearly empty, so boxes alone would have every line of a bundle
tested against every other. Lines are rows, as `geometry.tubes` writes them.
"""

from typing import NamedTuple

import numpy as np

from flatdist.density.tree import SPLIT_SAMPLE, Tree, select, span
from flatdist.geometry.jit import exact_kernel
from flatdist.geometry.profiles import HUGE
from flatdist.geometry.tubes import HIGH, LOW, ORIGIN, REACH, ROUNDING, offsets

#: Lines this many times as long as their tubes are wide may be split along slanted planes.
SLENDER = 8.0
#: A slanted split must be this many times better than an upright one, which keeps boxes tight.
SLANT_PENALTY = 2.0
#: A node gets a cylinder whose radius is under this share of the second longest side of its box.
THIN = 0.25
#: Stands for the half-range of an endless line where it is squared.
_FAR = 1e30
#: Widens a cylinder by more than the rounding of the distance between nearly parallel lines.
_MARGIN = 1.001


class Cylinders(NamedTuple):
    """Node k's lines lie within `radii[k]`, which may be infinite, of line `axes[k]` extended."""

    axes: np.ndarray
    radii: np.ndarray


@exact_kernel
def centres_and_halves(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a central point of each line and the step from there to its end, both (n, d)."""
    n, d = len(lines), (lines.shape[1] - ORIGIN) // 2
    centres, halves = np.empty((n, d)), np.empty((n, d))
    for i in range(n):
        low, high = lines[i, LOW], lines[i, HIGH]
        endless = high - low >= HUGE / 2
        t, half = (min(max(0.0, low), high), _FAR) if endless else (low + high, high - low)
        for k in range(d):
            step = lines[i, ORIGIN + d + k]
            centres[i, k] = lines[i, ORIGIN + k] + step * (t if endless else t / 2)
            halves[i, k] = step * half / 2
    return centres, halves


@exact_kernel
def _dot(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[j, k]
    return total


@exact_kernel
def _key(
    centres: np.ndarray, halves: np.ndarray, i: int, normals: np.ndarray, k: int, turn: bool
) -> float:
    """Return line i's place along normal k or, for a `turn`, its sine towards that normal.

    The last of the `normals` is the bundle's direction, which gives that sine its sign.
    """
    if not turn:
        return _dot(centres, i, normals, k)
    length = np.sqrt(_dot(halves, i, halves, i))
    sign = -1.0 if _dot(halves, i, normals, len(normals) - 1) < 0 else 1.0
    return sign * _dot(halves, i, normals, k) / length if length else 0.0


@exact_kernel
def _best_split(
    centres: np.ndarray, halves: np.ndarray, sample: np.ndarray, reach: float, normals: np.ndarray
) -> tuple[int, bool]:
    """Choose the `_key` on which some lines are spread over the most of their own widths.

    The first d `normals` are the axes. The others are set here: the axes' parts across the longest
    line, and then its direction.
    """
    d, n, longest, squared = centres.shape[1], len(sample), 0, 0.0
    for i in sample:
        if _dot(halves, i, halves, i) > squared:
            longest, squared = i, _dot(halves, i, halves, i)
    length = np.sqrt(squared)
    slender = d > 1 and length > SLENDER * reach
    for k in range(d * slender):
        normals[2 * d, k] = halves[longest, k] / length
        for c in range(d):
            normals[d + k, c] = (c == k) - halves[longest, k] * halves[longest, c] / squared
    best, choice = -1.0, (0, False)
    for option in range(3 * d + 1 if slender else d):
        turn = option > 2 * d
        k = option - (d + 1) * turn
        first, total, squares, width = (
            _key(centres, halves, sample[0], normals, k, turn),
            0.0,
            0.0,
            0.0,
        )
        for i in sample:
            step = _key(centres, halves, i, normals, k, turn) - first
            total, squares = total + step, squares + step * step
            width += max(abs(_dot(halves, i, normals, k)) - ROUNDING * length, 0.0)
        spread = np.sqrt(max(squares - total * total / n, 0.0) / n)
        if turn:
            spread = max(spread - ROUNDING, 0.0) * length
        score = spread / (reach + width / n * slender) / (SLANT_PENALTY if option >= d else 1.0)
        if score > best:
            best, choice = score, (k, turn)
    return choice


@exact_kernel
def bundle_order(lines: np.ndarray, long: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Order lines as a tree with these leaves: by place, by place across a bundle, or by direction.

    Where `long` lines are mixed with others, the fewer kind all go to one side of each split, or
    the long ones would stretch the bounds of every node.
    """
    centres, halves = centres_and_halves(lines)
    n, d = centres.shape
    order, keys, normals = np.arange(n), np.empty(n), np.eye(2 * d + 1, d)
    sample, mixed = np.empty(2 * SPLIT_SAMPLE, np.int64), long.any()
    for node in range(1, len(starts) - 1):
        start, middle, stop = span(starts, node)
        n_long, m = 0, 0
        for i in range(start, stop if mixed else start):
            n_long += long[order[i]]
        usual = 2 * n_long > stop - start
        for i in order[start : stop : 1 + (stop - start) // SPLIT_SAMPLE]:
            sample[m] = i
            m += long[i] == usual
        k, turn = _best_split(
            centres, halves, sample[: max(m, 1)], lines[sample[0], REACH], normals
        )
        for place in range(start, stop):
            i = order[place]
            keys[place] = centres[i, k] if k < d else _key(centres, halves, i, normals, k, turn)
            if mixed and long[i] != usual:
                keys[place] = -np.inf if usual else np.inf
        select(keys, order, start, middle, stop)
    return order


@exact_kernel
def _slop(lines: np.ndarray, i: int) -> float:
    """Bound how far rounding, and taking nearly parallel lines for parallel, can move a line."""
    d, size = (lines.shape[1] - ORIGIN) // 2, 0.0
    low, high = abs(lines[i, LOW]), abs(lines[i, HIGH])
    t = max(low if low < HUGE else 0.0, high if high < HUGE else 0.0)
    for k in range(ORIGIN, ORIGIN + d):
        size += 0.01 * abs(lines[i, k]) + 10 * t * abs(lines[i, k + d])
    return ROUNDING * size


@exact_kernel
def cylinders(lines: np.ndarray, tree: Tree) -> Cylinders:
    """Put a cylinder around the longest central line of each node, if it beats the node's box."""
    starts, low, high = tree
    axes, radii = np.zeros(len(low), np.int64), np.full(len(low), np.inf)
    d = low.shape[1] - 1
    for node in range(1, len(low)):
        widest = second = squared = radius = 0.0
        for k in range(d):
            side = high[node, k] - low[node, k]
            widest, second = max(widest, side), max(second, min(widest, side))
        if second < SLENDER * high[node, d]:
            continue
        start, _, stop = span(starts, node)
        middle = (start + stop) // 2
        for j in range(max(start, middle - 4), min(stop, middle + 4)):
            own = 0.0
            for k in range(ORIGIN + d, ORIGIN + 2 * d):
                own += lines[j, k] ** 2
            if own >= squared:
                axes[node], squared = j, own
        for j in range(start, stop):
            radius = max(radius, offsets(lines, axes[node], lines, j)[1] + _slop(lines, j))
            if radius >= THIN * second:
                break
        if radius < THIN * second:
            radii[node] = radius + _slop(lines, axes[node])
    return Cylinders(axes, radii)


@exact_kernel
def clears(lines: np.ndarray, i: int, others: np.ndarray, axis: int, radius: float) -> bool:
    """Tell whether line i stays farther than `radius` from another line, extended."""
    return offsets(others, axis, lines, i)[0] > _MARGIN * radius + _slop(lines, i)

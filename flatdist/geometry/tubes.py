"""Does one line reach into the tube around another?

A line is a row of numbers: the fields named below, then its origin, then its direction. Its tube
holds the points whose distance from it is less than α f(t), where t places the nearest point.
"""

import numpy as np

from flatdist.geometry.jit import exact_kernel
from flatdist.geometry.profiles import TINY, Profiles

#: The range of t; the part of it where the density is not zero; α; the number of the density's
#: table, or −1 for f = 1; and the tube's greatest radius.
LOW, HIGH, FIRST, LAST, ALPHA, TABLE, REACH, ORIGIN = range(8)
#: Lengths that differ by this share are equal, and directions at this sine are parallel.
ROUNDING = 1e-12


@exact_kernel
def _sight(a: np.ndarray, i: int, b: np.ndarray, j: int) -> tuple[float, ...]:
    """Describe line j as seen from line i: (t0, t1, length², curve, s0, height²).

    The point s of j has its foot at t0 + t1 s, and lies √(curve (s − s0)² + height²) from there.
    """
    d = (a.shape[1] - ORIGIN) // 2
    length = speed = t0 = t1 = apart = 0.0
    for k in range(ORIGIN, ORIGIN + d):
        u, v, w = a[i, k + d], b[j, k + d], b[j, k] - a[i, k]
        length, speed, apart = length + u * u, speed + v * v, apart + w * w
        t0, t1 = t0 + w * u, t1 + v * u
    if length > 0:
        t0, t1 = t0 / length, t1 / length
    curve = pull = height = 0.0
    for k in range(ORIGIN, ORIGIN + d):
        v, w = b[j, k + d] - t1 * a[i, k + d], b[j, k] - a[i, k] - t0 * a[i, k + d]
        curve, pull = curve + v * v, pull + v * w
    if curve <= ROUNDING**2 * speed:
        curve = 0.0
    s0 = -pull / curve if curve else 0.0
    for k in range(ORIGIN, ORIGIN + d):
        v, w = b[j, k + d] - t1 * a[i, k + d], b[j, k] - a[i, k] - t0 * a[i, k + d]
        height += (w + s0 * v) ** 2
    crossing = height <= 1e-4 * ROUNDING**2 * (apart + speed * s0 * s0)
    return t0, t1, length, curve, s0, 0.0 if crossing else height


@exact_kernel
def _where(
    sight: tuple[float, ...], low: float, high: float, first: float, last: float
) -> tuple[float, float]:
    """Narrow the range of s to the points whose feet lie between `low` and `high`."""
    t0, t1 = sight[0], sight[1]
    if t1 == 0:
        return (first, last) if low <= t0 <= high else (1.0, 0.0)
    one, other = (low - t0) / t1, (high - t0) / t1
    return max(first, min(one, other)), min(last, max(one, other))


@exact_kernel
def _to_side(sight: tuple[float, ...], first: float, last: float) -> float:
    """Return the least distance from a range of s to the endless line."""
    curve, s0, height = sight[3], sight[4], sight[5]
    if first > last:
        return np.inf
    return np.sqrt(curve * (min(max(s0, first), last) - s0) ** 2 + height)


@exact_kernel
def _to_end(sight: tuple[float, ...], end: float, first: float, last: float) -> float:
    """Return the least distance from a range of s to the point t = `end`."""
    t0, t1, length, curve, s0, height = sight
    if first > last:
        return np.inf
    steepness = curve + length * t1 * t1
    s = (curve * s0 + length * t1 * (end - t0)) / steepness if steepness else 0.0
    s = min(max(s, first), last)
    return np.sqrt(curve * (s - s0) ** 2 + height + length * (t0 + t1 * s - end) ** 2)


@exact_kernel
def distance(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """Return the least distance between line i and the support of line j."""
    sight = _sight(a, i, b, j)
    low, high, first, last = a[i, LOW], a[i, HIGH], b[j, FIRST], b[j, LAST]
    return min(
        _to_side(sight, *_where(sight, low, high, first, last)),
        _to_end(sight, low, first, last),
        _to_end(sight, high, first, last),
    )


@exact_kernel
def offsets(a: np.ndarray, i: int, b: np.ndarray, j: int) -> tuple[float, float]:
    """Return the least and the greatest distance of the points of line j from line i, extended."""
    sight, low, high = _sight(a, i, b, j), b[j, LOW], b[j, HIGH]
    return _to_side(sight, low, high), max(_to_side(sight, low, low), _to_side(sight, high, high))


@exact_kernel
def _density(knots: np.ndarray, values: np.ndarray, t: float) -> float:
    if not knots[0] <= t <= knots[-1]:
        return 0.0
    k, last = 0, len(knots) - 1
    while k < last:
        middle = (k + last) >> 1
        if knots[middle] < t:
            k = middle + 1
        else:
            last = middle
    if knots[k] == t:
        return values[k]
    share = (knots[k] - t) / (knots[k] - knots[k - 1])
    return max(values[k] * (1 - share) + values[k - 1] * share, TINY)


@exact_kernel
def enters(a: np.ndarray, i: int, b: np.ndarray, j: int, profiles: Profiles) -> bool:
    """Tell whether some point of the support of line j lies in the tube of line i.

    Branch and bound over the density's intervals. Within one, distance less radius is convex,
    and its minimum has a closed form.
    """
    table, alpha = int(a[i, TABLE]), a[i, ALPHA] * (1 - ROUNDING)
    start, stop = profiles.starts[table], profiles.starts[table + 1]
    knots, values = profiles.knots[start:stop], profiles.values[start:stop]
    sight = _sight(a, i, b, j)
    t0, t1, _, curve, s0, height = sight
    low, high, first, last = a[i, LOW], a[i, HIGH], b[j, FIRST], b[j, LAST]
    for end, below, above in ((low, -np.inf, low), (high, high, np.inf)):
        gap = _to_end(sight, end, *_where(sight, below, above, first, last))
        if gap < alpha * _density(knots, values, end):
            return True
    n_leaves = len(knots) - 1
    node, width = 1, n_leaves
    while True:
        k = node * width - n_leaves
        left, right = max(low, knots[k]), min(high, knots[k + width])
        near, far = _where(sight, left, right, first, last) if left <= right else (1.0, 0.0)
        if _to_side(sight, near, far) < alpha * profiles.maxima[2 * start + node]:
            if width > 1:
                node, width = 2 * node, width // 2
                continue
            span = knots[k + 1] - knots[k]
            slope = alpha * t1 * (values[k + 1] - values[k]) / span if span else 0.0
            best = s0
            if slope * slope < curve:
                best += slope * np.sqrt(height / (curve * (curve - slope * slope)))
            for s in (near, far, min(max(best, near), far)):
                foot = min(max(t0 + t1 * s, left), right)
                if _to_side(sight, s, s) < alpha * _density(
                    knots[k : k + 2], values[k : k + 2], foot
                ):
                    return True
        while node & 1:
            node, width = node >> 1, 2 * width
        if not node:
            return False
        node += 1

"""Close pairs under a threshold that is local: each flat keeps its nearest partners."""

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.lanes import empty_lanes
from flatdist.geometry.pairs import meet
from flatdist.geometry.select import least_columns
from flatdist.geometry.simd import LANES, item, load, load_some, splat, store, where

#: Each flat keeps √n / 2 partners within these limits. More steady a position, and blur it.
MIN_PARTNERS, MAX_PARTNERS = 5, 15
#: A distance leans on the typical one as if that were this many shared columns, so that rows which
#: share few columns do not seem close by chance.
PRIOR_COLUMNS = 0.5
#: Flats whose distances to all others are held at once, in the processor's cache.
PANEL = 32


def count_partners(n_flats: int, most: int = MAX_PARTNERS) -> int:
    return min(n_flats // 2, most, max(MIN_PARTNERS, int(n_flats**0.5 / 2)))


def nearest_flats(flats: np.ndarray, start: int, stop: int, most: int = MAX_PARTNERS) -> np.ndarray:
    """Return the (stop − start, k) partners of some flats, nearest first.

    Squared distances are taken per direction in which two flats can differ.
    """
    (n, *_, d), k = flats.shape, count_partners(len(flats), most)
    if flats.ndim == 2:
        return _nearest_rows(flats, start, stop, k)
    some, free = np.arange(start, stop), np.square(flats[:, 1:]).sum(axis=(1, 2))
    pairs = np.column_stack([some.repeat(n), np.tile(np.arange(n), len(some))])
    squares = meet(flats, flats, pairs)[1].reshape(-1, n) ** 2 + 2 * PRIOR_COLUMNS
    squares /= np.maximum(d - free[some, None] - free, 0) + PRIOR_COLUMNS
    partners = np.empty((len(some), k), np.int64)
    _keep_least(squares.astype(np.float32), start, partners)
    return partners


@kernel
def _nearest_rows(rows: np.ndarray, start: int, stop: int, k: int) -> np.ndarray:
    partners, others = np.empty((stop - start, k), np.int64), in_lanes(rows)
    for low in range(start, stop, PANEL):
        some = rows[low : min(stop, low + PANEL)]
        _keep_least(
            per_shared_column(some, others, PRIOR_COLUMNS, -1.0), low, partners[low - start :]
        )
    return partners


@kernel
def in_lanes(rows: np.ndarray) -> np.ndarray:
    """Return (n / 2 LANES, d, 2, 2 LANES) float32: the rows with 0 in each gap, and 1 for each
    known cell. The rows that fill the last lanes are infinitely far."""
    (n, d), width = rows.shape, 2 * LANES
    lanes = empty_lanes(-(-n // width) * d * 4).reshape(-1, d, 2, width)
    for i in range(len(lanes) * width):
        for j in range(d):
            value = np.float32(rows[i, j]) if i < n else np.float32(np.inf)
            lanes[i // width, j, 0, i % width] = value if value == value else 0
            lanes[i // width, j, 1, i % width] = value == value or i >= n
    return lanes


@kernel
def per_shared_column(
    some: np.ndarray, others: np.ndarray, prior: float, least_share: float
) -> np.ndarray:
    """Return (squared distance + 2 prior) / (shared columns + prior) to rows that are `in_lanes`.

    It is infinite unless they share more than `least_share` of the first one's columns.
    """
    (m, d), n = some.shape, 2 * LANES * len(others)
    out, counts = np.empty((m, n), np.float32), np.zeros(m, np.int64)
    values, places = np.empty((m, d + 1), np.float32), np.empty((m, d + 1), np.int64)
    for i in range(m):
        for j in range(d):
            values[i, counts[i]], places[i, counts[i]] = some[i, j], 4 * LANES * j
            counts[i] += some[i, j] == some[i, j]
    for start in range(0, n, 2 * LANES):
        for i in range(m):
            first = second = splat(2 * prior)
            shared = more = splat(0.0)
            for known in range(i * (d + 1), i * (d + 1) + item(counts, i)):
                x, at = item(values, known), 2 * d * start + item(places, known)
                seen, also = load(others, at + 2 * LANES), load(others, at + 3 * LANES)
                a, b = load(others, at) - seen * x, load(others, at + LANES) - also * x
                first, second, shared, more = (
                    first + a * a,
                    second + b * b,
                    shared + seen,
                    more + also,
                )
            least = least_share * item(counts, i) if least_share > 0 else -1
            store(out, i * n + start, where(shared > least, first / (shared + prior), np.inf))
            store(out, i * n + start + LANES, where(more > least, second / (more + prior), np.inf))
    return out


def nearest_points(
    points: np.ndarray, start: int, stop: int, most: int = MAX_PARTNERS
) -> np.ndarray:
    """Return the (stop − start, k) neighbours of some of the (n, d) points, nearest first."""
    points = np.asarray(points - np.median(points[:128], axis=0), np.float32)
    left = np.column_stack([points[start:stop], np.ones(stop - start, np.float32)])
    right = np.vstack([-2 * points.T, np.einsum("ij,ij->i", points, points)])
    return _least_products(
        left, np.ascontiguousarray(right), start, count_partners(len(points), most)
    )


@kernel
def _least_products(left: np.ndarray, right: np.ndarray, start: int, k: int) -> np.ndarray:
    partners = np.empty((len(left), k), np.int64)
    for low in range(0, len(left), PANEL):
        _keep_least(np.dot(left[low : low + PANEL], right), start + low, partners[low:])
    return partners


@kernel
def _keep_least(distances: np.ndarray, first: int, partners: np.ndarray) -> None:
    """Write the columns of the least distances in row i, leaving out column first + i."""
    for i in range(len(distances)):
        distances[i, first + i] = np.inf
    found = least_columns(distances, partners.shape[1])
    for i in range(len(found)):
        for j in range(found.shape[1]):
            partners[i, j] = found[i, j]


@kernel
def mean_midpoints(pairs: np.ndarray, points: np.ndarray, n_flats: int) -> np.ndarray:
    """Return (n, d) means of the known coordinates of the midpoints whose first flat is i.

    A coordinate that none of them knows is NaN.
    """
    d = points.shape[1]
    width, means = -(-d // LANES) * LANES, np.empty((n_flats, d), np.float32)
    sums, counts = np.zeros((n_flats, width), np.float32), np.zeros((n_flats, width), np.float32)
    for p in range(len(pairs)):
        for j in range(0, d, LANES):
            point, at = load_some(points, p * d + j, d - j), pairs[p, 0] * width + j
            store(sums, at, load(sums, at) + where(point == point, point, 0))
            store(counts, at, load(counts, at) + where(point == point, splat(1.0), 0))
    for i in range(n_flats):
        for j in range(d):
            means[i, j] = sums[i, j] / counts[i, j]
    return means


def complete(flats: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the point of each flat that is nearest to its position; 0 where neither is known."""
    positions = np.nan_to_num(positions)
    if flats.ndim == 2:
        return np.where(flats == flats, flats, positions)
    return np.asarray(
        flats[:, 0] + (positions[:, None] @ flats[:, 1:].mT @ flats[:, 1:])[:, 0], np.float32
    )


@kernel
def smooth(points: np.ndarray, partners: np.ndarray, steps: int) -> np.ndarray:
    """Move each point, `steps` times, to the mean of its midpoints with its partners."""
    share = np.float32(0.5 / partners.shape[1])
    for _ in range(steps):
        moved = points * np.float32(0.5)
        for i in range(len(points)):
            target = moved[i]
            for j in partners[i]:
                source = points[j]
                for c in range(len(target)):
                    target[c] += share * source[c]
        points = moved
    return points

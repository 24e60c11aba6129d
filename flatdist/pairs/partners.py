"""Close pairs under a threshold that is local: each flat keeps its nearest partners."""

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import meet
from flatdist.geometry.select import least_columns

#: Each flat keeps √n / 2 partners within these limits. More steady a position, and blur it.
MIN_PARTNERS, MAX_PARTNERS = 5, 15
#: A distance leans on the typical one as if that were this many shared columns, so that rows which
#: share few columns do not seem close by chance.
PRIOR_COLUMNS = 0.5
#: Flats whose distances to all others are held at once.
PANEL = 128


def count_partners(n_flats: int) -> int:
    return min(n_flats // 2, int(np.clip(n_flats**0.5 / 2, MIN_PARTNERS, MAX_PARTNERS)))


def nearest_flats(flats: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the (stop − start, k) partners of some flats, nearest first.

    Squared distances are taken per direction in which two flats can differ.
    """
    n, d = len(flats), flats.shape[-1]
    partners = np.empty((stop - start, count_partners(n)), np.int64)
    if flats.ndim == 2:
        known, values = _zeroed(flats)
        left = np.hstack([values**2, known, values])
        right = np.ascontiguousarray(np.hstack([known, values**2, -2 * values]).T)
    else:
        free = np.square(flats[:, 1:]).sum(axis=(1, 2))
    for low in range(start, stop, PANEL):
        some = np.arange(low, min(stop, low + PANEL))
        if flats.ndim == 2:
            squares, shared = left[some] @ right, known[some] @ right[:d]
        else:
            pairs = np.column_stack([some.repeat(n), np.tile(np.arange(n), len(some))])
            squares = np.asarray(meet(flats, flats, pairs)[1].reshape(-1, n) ** 2, np.float32)
            shared = np.asarray(np.maximum(d - free[some, None] - free, 0), np.float32)
        _per_direction(squares, shared)
        _keep_least(squares, low, partners[low - start :])
    return partners


def per_shared_column(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (m, n) squared distances between rows, for each column that both know.

    Rows that share under half of the first one's columns are close by chance, and count as far.
    """
    (known, values), (their_known, theirs) = _zeroed(some), _zeroed(others)
    squares = (
        np.hstack([values**2, known, -2 * values]) @ np.hstack([their_known, theirs**2, theirs]).T
    )
    shared = known @ their_known.T
    squares /= shared + np.float32(1e-9)
    squares[2 * shared <= known.sum(axis=1, keepdims=True)] = np.inf
    return squares


def _zeroed(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 for each known cell, and the rows with 0 in each gap."""
    return np.asarray(rows == rows, np.float32), np.fmax(rows, 0) + np.fmin(rows, 0)


def nearest_points(points: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the (stop − start, k) neighbours of some of the (n, d) points, nearest first."""
    partners = np.empty((stop - start, count_partners(len(points))), np.int64)
    points = np.asarray(points - np.median(points[:PANEL], axis=0), np.float32)
    left = np.column_stack([points, np.ones(len(points), np.float32)])
    right = np.vstack([-2 * points.T, np.square(points).sum(axis=1)])
    for low in range(start, stop, PANEL):
        _keep_least(left[low : min(stop, low + PANEL)] @ right, low, partners[low - start :])
    return partners


@kernel
def _per_direction(squares: np.ndarray, shared: np.ndarray) -> None:
    prior = np.float32(PRIOR_COLUMNS)
    for i in range(len(squares)):
        row, counts = squares[i], shared[i]
        for j in range(len(row)):
            row[j] = (row[j] + np.float32(2) * prior) / (counts[j] + prior)


def _keep_least(distances: np.ndarray, first: int, partners: np.ndarray) -> None:
    """Write the columns of the least distances in row i, leaving out column first + i."""
    np.fill_diagonal(distances[:, first:], np.inf)
    partners[: len(distances)] = least_columns(distances, partners.shape[1])


@kernel
def mean_midpoints(pairs: np.ndarray, points: np.ndarray, n_flats: int) -> np.ndarray:
    """Return (n, d) means of the known coordinates of the midpoints whose first flat is i.

    A coordinate that none of them knows is NaN.
    """
    sums = np.zeros((n_flats, points.shape[1]), np.float32)
    counts = np.zeros_like(sums)
    for p in range(len(pairs)):
        total, count, point = sums[pairs[p, 0]], counts[pairs[p, 0]], points[p]
        for c in range(len(point)):
            total[c] += point[c] if point[c] == point[c] else 0
            count[c] += point[c] == point[c]
    return sums / counts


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

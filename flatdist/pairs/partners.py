"""Close pairs under a threshold that is local: each flat keeps its nearest partners."""

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import meet
from flatdist.geometry.simd import LANES, load, load_some, splat, store, where
from flatdist.pairs.nearest import PRIOR_COLUMNS, Neighbours, RowIndex

#: The most partners of a flat. More steady its position, and blur small clusters.
MAX_PARTNERS = 15


def count_partners(n_flats: int) -> int:
    return max(1, min(MAX_PARTNERS, int(n_flats**0.5), n_flats // 2 - 1))


def index_of(flats: np.ndarray) -> RowIndex | None:
    """Index rows with gaps. General flats have no index, and all their pairs are solved."""
    return RowIndex.of(flats) if flats.ndim == 2 else None


def nearest_flats(flats: np.ndarray, index: RowIndex | None, some: range) -> Neighbours:
    """Find the partners of some flats, by distance per direction in which two can differ."""
    (n, *_, d), k, own = flats.shape, count_partners(len(flats)), np.array(some)
    if index is not None:
        return index.nearest(flats[some.start : some.stop], own, k)
    free = np.square(flats[:, 1:]).sum(axis=(1, 2))
    pairs = np.column_stack([own.repeat(n), np.tile(np.arange(n), len(own))])
    squares = meet(flats, flats, pairs)[1].reshape(-1, n) ** 2 + 2 * PRIOR_COLUMNS
    squares /= np.maximum(d - free[own, None] - free, 0) + PRIOR_COLUMNS
    squares[np.arange(len(own)), own] = np.inf
    partners = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return Neighbours(partners, np.sqrt(np.take_along_axis(squares, partners, 1)))


def nearest_points(points: np.ndarray) -> Neighbours:
    """Find the partners of all (n, d) points."""
    return nearest_flats(points, index_of(points), range(len(points)))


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

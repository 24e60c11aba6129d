"""The midpoint of two flats, and the distance between them.

A set of flats is an array. Axis-parallel flats are (n, d), with NaN along each free axis. General
flats are (n, 1 + k, d): the point nearest to 0, then orthonormal directions, then rows of zeros.
"""

import numpy as np

from flatdist.geometry.jit import kernel

#: Directions of two flats count as the same when the sine of their angle is below this.
RANK_TOLERANCE = 1e-10
#: Below this squared sine the normal equations lose too many digits, and an SVD takes over.
MIN_PIVOT = 1e-4


def meet(a: np.ndarray, b: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (m, d) midpoints and (m,) distances of `a[i]` and `b[j]`, for (m, 2) pairs i, j.

    Where two flats share a direction, the midpoint is the one of least norm. An axis along which
    two axis-parallel flats are both free stays NaN.
    """
    a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    points, distances = np.empty((len(pairs), a.shape[-1]), a.dtype), np.empty(len(pairs))
    if a.ndim == 2:
        _meet_along_axes(a, b, pairs, points, distances)
        return points, distances
    _meet_by_cholesky(a, b, pairs, points, distances)
    hard = np.flatnonzero(np.isnan(distances))
    for batch in np.split(hard, range(1024, len(hard), 1024)) if hard.size else ():
        points[batch], distances[batch] = _meet_by_svd(a[pairs[batch, 0]], b[pairs[batch, 1]])
    return points, distances


def close_pairs(flats: np.ndarray, first: int, last: int, radius: float) -> np.ndarray:
    """Return the (m, 2) pairs within `radius`, among the pairs numbered `first` to `last` − 1.

    Pair p joins flat p mod n to the flat p div n + 1 places on, so that the first n (n − 1) / 2
    numbers name each pair once. Rows that share no column are no evidence, and are left out.
    """
    if flats.ndim == 2:
        return _close_along_axes(flats, first, last, radius**2)
    step, left = np.divmod(np.arange(first, last), len(flats))
    pairs = np.column_stack([left, (left + step + 1) % len(flats)])
    return pairs[meet(flats, flats, pairs)[1] <= radius]


@kernel
def _close_along_axes(rows: np.ndarray, first: int, last: int, limit: float) -> np.ndarray:
    n, d = rows.shape
    found, n_found = np.empty((last - first, 2), np.int64), 0
    for p in range(first, last):
        i, j = p % n, (p % n + p // n + 1) % n
        total, shared = 0.0, 0
        for c in range(d):
            gap = rows[i, c] - rows[j, c]
            total += gap * gap if gap == gap else 0.0
            shared += gap == gap
        if shared and total <= limit:
            found[n_found, 0], found[n_found, 1] = i, j
            n_found += 1
    return found[:n_found].copy()


@kernel
def _meet_along_axes(
    a: np.ndarray, b: np.ndarray, pairs: np.ndarray, points: np.ndarray, distances: np.ndarray
) -> None:
    """Average the columns that both rows know, and copy those that one of them knows."""
    half, zero = points.dtype.type(0.5), points.dtype.type(0)
    for p in range(len(pairs)):
        first, second, total = np.uint64(pairs[p, 0]), np.uint64(pairs[p, 1]), zero
        for c in range(points.shape[1]):
            left, right = a[first, c], b[second, c]
            step = right - left if right - left == right - left else zero
            points[p, c] = (left if left == left else right) + half * step
            total += step * step
        distances[p] = np.sqrt(total)


@kernel
def _meet_by_cholesky(
    a: np.ndarray, b: np.ndarray, pairs: np.ndarray, points: np.ndarray, distances: np.ndarray
) -> None:
    """Solve (I − CᵀC) t = Cᵀ A δ − B δ, with C = A Bᵀ and δ the step between the origins.

    Then t places the nearest point on b. A pair with a small pivot gets the distance NaN.
    """
    ka, kb, d = a.shape[1] - 1, b.shape[1] - 1, a.shape[2]
    cosines, factor = np.empty((kb, ka)), np.empty((kb, kb))
    s, t, gap = np.empty(ka), np.empty(kb), np.empty(d)
    for p in range(len(pairs)):
        left, right, point = a[pairs[p, 0]], b[pairs[p, 1]], points[p]
        for c in range(d):
            gap[c] = right[0, c] - left[0, c]
        for u in range(ka):
            s[u] = _dot(left[1 + u], gap, d)
        if kb * ka * d > 2000:
            np.dot(right[1:], left[1:].T, cosines)
        else:
            for v in range(kb):
                for u in range(ka):
                    cosines[v, u] = _dot(right[1 + v], left[1 + u], d)
        stable = True
        for v in range(kb):
            for w in range(v):
                entry = -_dot(cosines[v], cosines[w], ka) - _dot(factor[v], factor[w], w)
                factor[v, w] = entry * factor[w, w]
            pivot = 1 - _dot(cosines[v], cosines[v], ka) - _dot(factor[v], factor[v], v)
            if pivot < MIN_PIVOT:
                stable = False
                break
            factor[v, v] = 1 / np.sqrt(pivot)
            pull = _dot(cosines[v], s, ka) - _dot(right[1 + v], gap, d)
            t[v] = (pull - _dot(factor[v], t, v)) * factor[v, v]
        if not stable:
            distances[p] = np.nan
            continue
        for c in range(d):
            point[c] = right[0, c]
        for v in range(kb - 1, -1, -1):
            step = t[v] * factor[v, v]
            for w in range(v):
                t[w] -= factor[v, w] * step
            for u in range(ka):
                s[u] += cosines[v, u] * step
            for c in range(d):
                point[c] += right[1 + v, c] * step
        for c in range(d):
            gap[c] = point[c] - left[0, c]
        for u in range(ka):
            step = s[u]
            for c in range(d):
                gap[c] -= left[1 + u, c] * step
        for c in range(d):
            point[c] -= gap[c] / 2
        distances[p] = np.sqrt(_dot(gap, gap, d))


@kernel
def _dot(x: np.ndarray, y: np.ndarray, length: int) -> float:
    total = 0.0
    for c in range(length):
        total += x[c] * y[c]
    return total


def across(vectors: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Take out of (n, m, d) vectors their parts along the (n, k, d) orthonormal directions."""
    return vectors - vectors @ basis.mT @ basis


def _meet_by_svd(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve for b's nearest point across a's directions, where the singular values are sines."""
    left, sines, right = np.linalg.svd(across(b[:, 1:], a[:, 1:]), full_matrices=False)
    inverse = np.divide(1, sines, out=np.zeros_like(sines), where=sines > RANK_TOLERANCE)
    steps = across(a[:, :1] - b[:, :1], a[:, 1:]) @ right.mT * inverse[:, None] @ left.mT
    nearest = b[:, :1] + steps @ b[:, 1:]
    gap = across(nearest - a[:, :1], a[:, 1:])[:, 0]
    return nearest[:, 0] - gap / 2, np.linalg.norm(gap, axis=1)

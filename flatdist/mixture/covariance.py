"""From weighted moments to scale matrices: shrinkage towards a common one, then factor analysis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel

#: Most factors in a component. A row costs about d r² / 2 operations for each component.
MAX_RANK = 16
#: No column's variance within a cluster falls below this share of the mean one.
FLOOR_SHARE = 0.005
#: A group with this many times the variance of others is scattered beside them.
SCATTERED = 16.0


class Moments(NamedTuple):
    """What K groups of rows say about their components."""

    sizes: np.ndarray  #: (K,)
    means: np.ndarray  #: (K, d)
    #: (K, d, d) sums of squares about the means, or their (K, d) diagonals
    scatters: np.ndarray
    counts: np.ndarray  #: (K, L + 1), of each level

    def only(self, groups: np.ndarray) -> Moments:
        return Moments(*(field[groups] for field in self))


def diagonals(matrices: np.ndarray) -> np.ndarray:
    """Return a (K, d) view of the diagonals, of matrices or of what are diagonals already."""
    return np.einsum("kii->ki", matrices) if matrices.ndim == 3 else matrices


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    return values[
        order[np.searchsorted(weights[order].cumsum(), share * weights.sum() * (1 - 1e-6))]
    ]


def shrunk(moments: Moments, prior_rows: float, floor: np.ndarray) -> np.ndarray:
    """Return (S + λ Σ₀) / (n + λ) for each group, no less than `floor` on the diagonal.

    Σ₀ is the pooled covariance, in which diffuse groups count for less, lest they blur the others.
    """
    sizes, scatters = moments.sizes, moments.scatters
    if not scatters.size:
        return scatters
    flat, step = scatters.reshape(len(sizes), -1), len(floor) + 1 if scatters.ndim == 3 else 1
    widths = flat[:, ::step].sum(axis=1) / sizes + 1e-30
    usual = weighted_quantile(widths, sizes, 0.7)
    tempers = np.minimum(1, SCATTERED**0.5 * usual / widths) / sizes.sum()
    matrices = _shrunk(flat, sizes, tempers @ flat, float(prior_rows), floor, step)
    return matrices.reshape(scatters.shape)


@kernel
def _shrunk(
    scatters: np.ndarray,
    sizes: np.ndarray,
    common: np.ndarray,
    prior_rows: float,
    floor: np.ndarray,
    step: int,
) -> np.ndarray:
    """Each row of `scatters` is a matrix whose diagonal has this `step`."""
    matrices, least = np.empty(scatters.shape), 0.0
    for j in range(len(floor)):
        least += FLOOR_SHARE * common[j * step] / len(floor)
    for c in range(len(sizes)):
        for j in range(len(common)):
            matrices[c, j] = (scatters[c, j] + prior_rows * common[j]) * (
                1 / (sizes[c] + prior_rows)
            )
        for j in range(len(floor)):
            own, lowest = matrices[c, j * step], floor[j] + least
            matrices[c, j * step] = own + lowest if step > 1 else max(own, lowest)
    return matrices


def factorise(matrices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write covariances, each from `sizes` rows, as Ψ + WᵀW: (noise, loadings, ranks).

    Each is scaled by its residual variances, 1 / diag(C⁻¹), as in Jöreskog's image analysis. The
    first factor's eigenvalue must pass the Marchenko–Pastur edge, and later ones go half as far.
    """
    n_groups, d = matrices.shape[:2]
    if matrices.ndim == 2 or d < 2:
        loadings = np.zeros((n_groups, 0, d), np.float32)
        return diagonals(matrices).astype(np.float32), loadings, np.zeros(n_groups, np.int64)
    matrices = np.ascontiguousarray(matrices, float)
    images, units, correlated = _images(matrices, sizes)
    noise, loadings, ranks = _factors(matrices, sizes, units, correlated, *np.linalg.eigh(images))
    return noise, np.ascontiguousarray(loadings[:, : ranks.max()]), ranks


@kernel
def _images(matrices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scaled matrices that have a factor, everyone's (K, d) units, and which those are.

    The first eigenvalue stays below a limit just if limit I − C has a Cholesky factor.
    """
    k, d, _ = matrices.shape
    images, units, correlated = np.empty((k, d, d)), np.empty((k, d)), np.empty(k, np.int64)
    work, column, m = np.empty((d, d)), np.empty(d), 0
    for c in range(k):
        for i in range(d):
            units[c, i] = matrices[c, i, i] ** -0.5
        for i in range(d):
            for j in range(d):
                own = min(max(matrices[c, i, j] * units[c, i] * units[c, j], -1.0), 1.0)
                work[i, j] = images[m, i, j] = own + 1e-6 * (i == j)
        _cholesky(work)
        for i in range(d):  # the diagonal of the inverse, from a column of L⁻¹
            column[i] = 1 / work[i, i]
            precision = column[i] ** 2
            for a in range(i + 1, d):
                entry = 0.0
                for b in range(np.uint64(i), np.uint64(a)):
                    entry -= work[a, b] * column[b]
                column[a] = entry / work[a, a]
                precision += column[a] ** 2
            column[i] = np.sqrt(precision)
        edge, trace = (1 + np.sqrt(d / sizes[c])) ** 2, 0.0
        for i in range(d):
            units[c, i] = 1 / (units[c, i] * column[i])
            for j in range(d):
                images[m, i, j] *= column[i] * column[j]
                work[i, j] = -images[m, i, j]
            trace += images[m, i, i]
        for i in range(d):
            work[i, i] += edge * trace / (d - 1 + edge)
        correlated[m] = c
        m += not _cholesky(work)
    return images[:m], units, correlated[:m]


@kernel
def _cholesky(matrix: np.ndarray) -> bool:
    """Overwrite the lower triangle with its factor, and tell whether all pivots were positive."""
    positive = True
    for a in range(len(matrix)):
        for b in range(a + 1):
            entry = matrix[a, b]
            for c in range(b):
                entry -= matrix[a, c] * matrix[b, c]
            positive &= b < a or entry > 0
            matrix[a, b] = entry / matrix[b, b] if b < a else np.sqrt(max(abs(entry), 1e-12))
    return positive


@kernel
def _factors(
    matrices: np.ndarray,
    sizes: np.ndarray,
    units: np.ndarray,
    correlated: np.ndarray,
    values: np.ndarray,
    vectors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Finish `factorise` from the images' ascending eigenvalues and their vectors."""
    (k, d), top = units.shape, min(MAX_RANK, units.shape[1] - 1)
    loadings, ranks = np.zeros((k, top, d), np.float32), np.zeros(k, np.int64)
    for m, c in enumerate(correlated):
        rest, rank = 0.0, 0
        for j in range(d):
            rest += values[m, j]
        while rank < top:
            edge = 1 + np.sqrt((d - rank) / sizes[c]) / (2 if rank else 1)
            value = values[m, d - 1 - rank]
            if not value > (rest - value) / (d - 1 - rank) * edge**2:
                break
            rest, rank = rest - value, rank + 1
        ranks[c] = rank
        for a in range(rank):
            strength, skew = np.sqrt(max(values[m, d - 1 - a] - rest / (d - rank), 0.0)), 0.0
            for j in range(d):  # an eigenvector's sign is arbitrary, and must not reach EM's probes
                skew += vectors[m, j, d - 1 - a] ** 3
            for j in range(d):
                own = vectors[m, j, d - 1 - a] * strength * units[c, j]
                loadings[c, a, j] = -own if skew < 0 else own
    noise = np.empty((k, d), np.float32)
    for c in range(k):
        for j in range(d):
            left = matrices[c, j, j]
            for a in range(ranks[c]):
                left -= np.float64(loadings[c, a, j]) ** 2
            noise[c, j] = max(left, 1e-3 * matrices[c, j, j])  # for float32
    return noise, loadings, ranks

"""From weighted moments to scale matrices: shrinkage towards a common one, then factor analysis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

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

    def merged(self, names: np.ndarray) -> Moments:
        """Add up the groups that have the same name. Names count from 0 without gaps."""
        members = np.asarray(names == np.arange(names.max() + 1)[:, None], float)
        sizes = members @ self.sizes
        means = members * self.sizes @ self.means / sizes[:, None]
        steps = (self.means - means[names]) * np.sqrt(self.sizes)[:, None]
        between = steps[:, :, None] * steps[:, None] if self.scatters.ndim == 3 else steps**2
        scatters = np.tensordot(members, self.scatters + between, 1)
        return Moments(sizes, means, scatters, members @ self.counts)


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
    widths = diagonals(scatters).sum(axis=1) / sizes + 1e-30
    tempers = np.minimum(1, SCATTERED**0.5 * weighted_quantile(widths, sizes, 0.7) / widths)
    common = np.tensordot(tempers / sizes.sum(), scatters, 1)[None]
    totals = (sizes + prior_rows).reshape((-1,) + (1,) * (scatters.ndim - 1))
    matrices = (scatters + prior_rows * common) / totals
    floor = floor + FLOOR_SHARE * diagonals(common).mean()
    if scatters.ndim == 2:
        return np.maximum(matrices, floor)
    diagonals(matrices)[:] += floor
    return matrices


def factorise(matrices: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write covariances, each from `sizes` rows, as Ψ + WᵀW: (noise, loadings, ranks).

    Each is scaled by its residual variances, 1 / diag(C⁻¹), as in Jöreskog's image analysis. The
    first factor's eigenvalue must pass the Marchenko–Pastur edge, and later ones go half as far.
    """
    n_groups, d = matrices.shape[:2]
    variances = diagonals(matrices)
    if matrices.ndim == 2 or d < 2:
        loadings = np.zeros((n_groups, 0, d), np.float32)
        return variances.astype(np.float32), loadings, np.zeros(n_groups, np.int64)
    spreads = np.sqrt(variances)
    correlations = (matrices / spreads[:, :, None] / spreads[:, None]).clip(-1, 1) + 1e-6 * np.eye(
        d
    )
    roots = abs(diagonals(np.linalg.inv(correlations))) ** -0.5
    values, vectors = np.linalg.eigh(correlations / roots[:, :, None] / roots[:, None])
    top = min(MAX_RANK, d - 1)
    rest = (values.cumsum(axis=1) / np.arange(1, d + 1))[:, ::-1][:, : top + 1]
    values, vectors = values[:, ::-1][:, :top], vectors[:, :, ::-1][:, :, :top]
    edges = (1 + np.sqrt((d - np.arange(top)) / sizes[:, None]) / 2) ** 2
    edges[:, 0] = (1 + np.sqrt(d / sizes)) ** 2
    kept = np.logical_and.accumulate(values > rest[:, 1:] * edges, axis=1)
    ranks = kept.sum(axis=1)
    strengths = np.sqrt(kept * (values - rest[np.arange(n_groups), ranks, None]).clip(0))
    # An eigenvector's sign is arbitrary, and EM's probes must not depend on it.
    strengths *= np.where((vectors**3).sum(axis=1) < 0, -1, 1)
    loadings = (vectors * strengths[:, None] * (roots * spreads)[:, :, None]).mT[:, : ranks.max()]
    noise = np.maximum(variances - np.square(loadings).sum(axis=1), 1e-3 * variances)  # for float32
    return noise.astype(np.float32), np.ascontiguousarray(loadings, np.float32), ranks

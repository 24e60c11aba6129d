"""Kernels over many rows at once. The last axis runs over the rows, so each loop is vectorised.

A batch of n symmetric or lower-triangular r × r matrices is (r (r + 1) / 2, n), row by row.
"""

import numpy as np

from flatdist.geometry.jit import kernel

#: Rows that a kernel works through at a time, so that they stay in the nearest cache.
TILE = 256
#: Standardised values are cut off here, so that their weighted squares fit in float32.
MAX_VALUE = 1e9


@kernel
def standardise(
    raw: np.ndarray, columns: np.ndarray, offset: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> bool:
    """Write (raw[i, columns[j]] − offset[j]) / scale[j] to out[j, i]. Tell if all were in range."""
    wild = False
    for start in range(0, len(raw), TILE):
        tile = raw[start : start + TILE]
        for j in range(len(columns)):
            source, target = tile[:, columns[j]], out[j, start : start + TILE]
            shift, factor = offset[j], 1 / scale[j]
            for i in range(len(source)):
                target[i] = (source[i] - shift) * factor
            for i in range(len(source)):
                wild |= abs(target[i]) > np.float32(MAX_VALUE)
    return not wild


@kernel
def masked_distances(values: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (K, n) sums of weights[c, j] (values[j, i] − centres[c, j])², skipping NaN."""
    d, n = values.shape
    out, zero = np.zeros((len(centres), n), np.float32), np.float32(0)
    for start in range(0, n, TILE):
        stop = min(n, start + TILE)
        for c in range(len(centres)):
            total = out[c, start:stop]
            for j in range(0, d, 2):
                k = min(j + 1, d - 1)
                x, x_centre, x_weight = values[j, start:stop], centres[c, j], weights[c, j]
                y, y_centre = values[k, start:stop], centres[c, k]
                y_weight = weights[c, k] if k > j else zero
                for i in range(len(total)):
                    u, v = (x[i] - x_centre) ** 2 * x_weight, (y[i] - y_centre) ** 2 * y_weight
                    total[i] += (u if u > zero else zero) + (v if v > zero else zero)
    return out


@kernel
def count_known(values: np.ndarray) -> np.ndarray:
    """Count, for each i, the values[j, i] that are not NaN."""
    counts = np.zeros(values.shape[1], np.int32)
    for j in range(len(values)):
        column = values[j]
        for i in range(len(counts)):
            counts[i] += column[i] == column[i]
    return counts


@kernel
def least_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the argmin and the min over the first axis of (K, n) values."""
    places, least = np.zeros(values.shape[1], np.int32), values[0].copy()
    for c in range(1, len(values)):
        row = values[c]
        for i in range(len(row)):
            places[i] = np.int32(c) if row[i] < least[i] else places[i]
            least[i] = row[i] if row[i] < least[i] else least[i]
    return places, least


@kernel
def cholesky(matrices: np.ndarray, rank: int) -> None:
    """Overwrite each positive semi-definite M with the factor L of I + M, its diagonal inverted."""
    one = np.float32(1)
    for a in range(rank):
        row = a * (a + 1) // 2
        for b in range(a + 1):
            above, entry = b * (b + 1) // 2, matrices[row + b]
            for c in range(b):
                x, y = matrices[row + c], matrices[above + c]
                for i in range(len(entry)):
                    entry[i] -= x[i] * y[i]
            if b < a:
                pivot = matrices[above + b]
                for i in range(len(entry)):
                    entry[i] *= pivot[i]
            else:
                for i in range(len(entry)):
                    entry[i] = one / np.sqrt(one + max(entry[i], np.float32(0)))


@kernel
def substitute(factors: np.ndarray, vectors: np.ndarray, transposed: bool) -> np.ndarray:
    """Overwrite the (r, n) vectors v with L⁻¹ v, or with L⁻ᵀ v, and return them."""
    rank = len(vectors)
    for step in range(rank):
        a = rank - 1 - step if transposed else step
        entry, pivot = vectors[a], factors[a * (a + 3) // 2]
        for b in range(a + 1, rank) if transposed else range(a):
            x, y = factors[max(a, b) * (max(a, b) + 1) // 2 + min(a, b)], vectors[b]
            for i in range(len(entry)):
                entry[i] -= x[i] * y[i]
        for i in range(len(entry)):
            entry[i] *= pivot[i]
    return vectors

"""Linear algebra on many small matrices at once. The last axis runs over them, so loops vectorise.

A batch of n symmetric or lower-triangular r × r matrices is (r (r + 1) / 2, n), row by row.
"""

import numpy as np

from flatdist.geometry.jit import kernel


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

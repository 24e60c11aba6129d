"""Compare partitions: how far they agree, and which clusters of one lie within those of another."""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel

#: A cluster is part of another if this share of it lies within that, and makes up at most the
#: second share of it.
WITHIN, PART = 0.9, 0.8


class Comparison(NamedTuple):
    """Of one candidate with k clusters, against all m."""

    #: (m,), the adjusted Rand index
    agreement: np.ndarray
    #: (k,), the mean over each cluster's rows of their parts' saddles, in the candidate that has
    #: the clearest. A row in no part counts as 0.
    inner: np.ndarray


def adjusted_rand(first: np.ndarray, second: np.ndarray) -> float:
    """Return the adjusted Rand index of two labellings from 0 up."""
    cells = np.unique(first * (np.int64(second.max()) + 1) + second, return_counts=True)[1]
    return adjusted_rand_of_counts(cells, np.bincount(first), np.bincount(second))


def adjusted_rand_of_counts(cells: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """Return it for a contingency table's cells and margins, and 1 for two trivial partitions."""
    both, a, b = (counts @ (counts - 1.0) for counts in (cells, first, second))
    return float(_adjusted(both, a, np.array([b]), cells.sum())[0])


def _adjusted(both: np.ndarray, first: float, second: np.ndarray, n: int) -> np.ndarray:
    """From the pairs of rows that are together in both partitions, in the first, and the second."""
    chance = first * (second / max(n * (n - 1.0), 1))
    spread = (first + second) / 2 - chance
    return np.divide(both - chance, spread, out=np.ones(len(spread)), where=spread != 0)


def compared(
    candidates: np.ndarray, sizes: list[np.ndarray], saddles: list[np.ndarray], some: range
) -> list[Comparison]:
    """Compare some of (m, n) candidates with all, given each one's sizes and (k,) saddles."""
    starts, together = np.cumsum([0, *map(len, sizes)]), np.array([s @ (s - 1) for s in sizes])
    everyone, found = (starts, np.concatenate(sizes), np.concatenate(saddles)), []
    for c in some:
        rows, ends = np.argsort(candidates[c], kind="stable"), np.r_[0, sizes[c].cumsum()]
        both, inner = _crossed(rows, ends.astype(np.int64), candidates, *everyone)
        found.append(Comparison(_adjusted(both, together[c], together, len(rows)), inner))
    return found


@kernel
def _crossed(
    rows: np.ndarray,
    ends: np.ndarray,
    candidates: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    saddles: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Cross the clusters `rows[ends[c] : ends[c + 1]]` with each candidate's, one at a time."""
    both, inner = np.zeros(len(candidates)), np.zeros(len(ends) - 1)
    counts, met = np.zeros(len(sizes)), np.empty(len(rows), np.int64)
    for other, labels in enumerate(candidates):
        for c in range(len(inner)):
            n_met, size = 0, ends[c + 1] - ends[c]
            for i in rows[ends[c] : ends[c + 1]]:
                met[n_met] = part = starts[other] + labels[i]
                n_met += counts[part] == 0
                counts[part] += 1
            total = 0.0
            for part in met[:n_met]:
                count, counts[part] = counts[part], 0
                both[other] += count * (count - 1)
                if WITHIN * sizes[part] <= count <= PART * size:
                    total += saddles[part] * count / size
            inner[c] = max(inner[c], total)
    return both, inner

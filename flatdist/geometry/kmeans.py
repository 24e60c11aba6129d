"""k-means on completed points, which gives EM its starts."""

import numpy as np

from flatdist.geometry.jit import kernel

#: Lloyd's steps. EM does the rest.
STEPS = 12


def kmeans(
    points: np.ndarray, k: int, rng: np.random.Generator, n_starts: int = 1, n_tries: int = 0
) -> np.ndarray:
    """Return the labels of the best of several runs, each seeded by greedy k-means++.

    That tries `n_tries` points for each centre, by default 2 + log k.
    """
    runs = [_run(points, rng.random((k, n_tries or 2 + int(np.log(k))))) for _ in range(n_starts)]
    return min(runs, key=lambda run: run[1])[0]


@kernel
def _run(points: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, float]:
    """Return labels and their sum of squares. `draws` is (k, tries for each centre), uniform."""
    (n, d), k = points.shape, len(draws)
    norms, centres = np.zeros(n, np.float32), np.empty((k, d), np.float32)
    for i in range(n):
        for j in range(d):
            norms[i] += points[i, j] * points[i, j]
    least, labels = np.full(n, np.float32(1e30)), np.zeros(n, np.int32)
    for c in range(k):
        totals, best, chosen = np.cumsum(least.astype(np.float64)), np.inf, least
        for draw in draws[c]:
            i = min(n - 1, np.searchsorted(totals, draw * totals[-1]))
            tried, total = np.dot(points, points[i]), 0.0
            for t in range(n):
                tried[t] = min(least[t], max(np.float32(0), norms[t] + norms[i] - 2 * tried[t]))
                total += tried[t]
            if total < best:
                best, chosen = total, tried
                for j in range(d):
                    centres[c, j] = points[i, j]
        least = chosen
    for _ in range(STEPS):
        before = labels.copy()
        products = np.dot(centres, points.T)
        least[:] = np.inf
        for c in range(k):
            norm, own = np.float32(0), products[c]
            for j in range(d):
                norm += centres[c, j] * centres[c, j]
            for t in range(n):
                square = norms[t] + norm - 2 * own[t]
                labels[t] = np.int32(c) if square < least[t] else labels[t]
                least[t] = square if square < least[t] else least[t]
        if (labels == before).all():
            break
        sums, counts = np.zeros((k, d), np.float32), np.zeros(k, np.float32)
        for t in range(n):
            counts[labels[t]] += 1
            total_of, point = sums[labels[t]], points[t]
            for j in range(d):
                total_of[j] += point[j]
        for c in range(k):
            for j in range(d * (counts[c] > 0)):
                centres[c, j] = sums[c, j] / counts[c]
    return labels, least.sum()

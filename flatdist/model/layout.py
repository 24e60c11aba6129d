"""Lay out the graph of close pairs in two dimensions, for clusters that no plane shows apart.

Close pairs attract and random pairs repel, with a Cauchy kernel and negative sampling, as in
LargeVis and UMAP. Distances between clusters mean nothing in the result.
"""

import numpy as np

from flatdist.geometry.jit import kernel

#: Each row is tied to this many neighbours. More keep the large shapes, and fewer part clusters.
NEIGHBOURS = 10
#: Passes over all pairs, and the random rows that repel for each pair.
SWEEPS, REPELLERS = 150, 3
#: The longest step, which keeps rows that nearly coincide from throwing each other out.
MAX_STEP = 4.0
#: The graph is drawn if that puts this many more of a row's neighbours into its own cluster.
MIN_GAIN = 0.05


def neighbours(points: np.ndarray) -> np.ndarray:
    """Return the (n, NEIGHBOURS) nearest other rows."""
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=NEIGHBOURS).fit(points).kneighbors(return_distance=False)


def purity(points: np.ndarray, labels: np.ndarray) -> float:
    """Return the share of a row's neighbours that have its label, as a mean over the clusters."""
    alike = (labels[neighbours(points)] == labels[:, None]).mean(axis=1)[labels >= 0]
    places = np.unique(labels[labels >= 0], return_inverse=True)[1]
    return float(np.mean(np.bincount(places, alike) / np.bincount(places)))


def clearer(points: np.ndarray, flat: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Return a layout of (n, d) points, if it parts the clusters better than `flat`, (n, 2).

    The labels only choose between the two. They do not move a point.
    """
    if points.shape[1] <= 2 or len(points) <= 5 * NEIGHBOURS or len(set(labels[labels >= 0])) < 3:
        return None
    if (needed := purity(flat, labels) + MIN_GAIN) > 1:
        return None
    rng, centred = np.random.default_rng(0), flat - np.median(flat, axis=0)
    start = np.clip(5 * centred / (np.quantile(abs(centred), 0.9) or 1), -10, 10)
    start = np.asarray(start + rng.normal(0, 0.01, flat.shape), float)
    places = _relaxed(start, neighbours(points), rng.permutation(len(points)))
    return places if purity(places, labels) >= needed else None


@kernel
def _relaxed(places: np.ndarray, partners: np.ndarray, shuffled: np.ndarray) -> np.ndarray:
    """Move (n, 2) places down the gradient of Σ log(1 + d²) over partners, and of
    −Σ log(d² / (1 + d²)) over rows that are taken in turn from `shuffled`."""
    n, turn = len(places), 0
    for sweep in range(SWEEPS):
        rate = 1 - sweep / SWEEPS
        for i in range(n):
            for j in partners[i]:
                x, y = places[i, 0] - places[j, 0], places[i, 1] - places[j, 1]
                pull = rate / (1 + x * x + y * y)
                places[i, 0], places[i, 1] = places[i, 0] - pull * x, places[i, 1] - pull * y
                places[j, 0], places[j, 1] = places[j, 0] + pull * x, places[j, 1] + pull * y
                for _ in range(REPELLERS):
                    other, turn = shuffled[turn % n], turn + 1
                    x, y = places[i, 0] - places[other, 0], places[i, 1] - places[other, 1]
                    push = 1 / ((1e-3 + x * x + y * y) * (1 + x * x + y * y))
                    places[i, 0] += rate * min(max(push * x, -MAX_STEP), MAX_STEP)
                    places[i, 1] += rate * min(max(push * y, -MAX_STEP), MAX_STEP)
        turn += NEIGHBOURS * REPELLERS + 1  # or each row would meet the same ones in every sweep
    return places

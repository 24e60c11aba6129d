"""DBSCAN at every scale at once, on the graph of close pairs."""

import numpy as np

from flatdist.density.union_find import find
from flatdist.geometry.jit import kernel

#: An item is core at the scale that reaches this many neighbours.
CORE_NEIGHBOURS = 4


def leaves(partners: np.ndarray, lengths: np.ndarray, min_size: int, max_size: int) -> np.ndarray:
    """Label each item by its leaf of the density tree, given (n, k) edges and their lengths.

    Edges join items in the order of their mutual reachability, as in HDBSCAN, but two groups stay
    apart once both have `min_size` items. A group of `max_size` takes no more but leftovers, so
    that a long ridge becomes a row of leaves.
    """
    core = np.sort(lengths, axis=1)[:, min(CORE_NEIGHBOURS, lengths.shape[1] - 1) - 1]
    reach = np.maximum(lengths, np.maximum(core[:, None], core[partners]))
    order = np.argsort((reach + 1e-3 * lengths).ravel().astype(np.float32))
    roots = _flood(partners, reach.ravel(), order, min_size, max_size)
    return np.unique(roots, return_inverse=True)[1]


@kernel
def _flood(
    partners: np.ndarray, reach: np.ndarray, order: np.ndarray, min_size: int, max_size: int
) -> np.ndarray:
    n, k = partners.shape
    parent, sizes = np.arange(n), np.ones(n, np.int64)
    formed = np.full(n, np.inf)  # the scale at which a group last grew
    for least, most in ((min_size, max_size), (CORE_NEIGHBOURS, n)):
        for edge in order:
            a, b = find(parent, edge // k), find(parent, partners[edge // k, edge % k])
            if sizes[a] < sizes[b]:
                a, b = b, a
            # A small group stands if nothing has come near it while the scale grew several times.
            lasting = sizes[b] >= min(CORE_NEIGHBOURS, k) and reach[edge] > 4 * formed[b]
            if a != b and sizes[b] < min(least, min_size) and sizes[a] < most and not lasting:
                parent[b] = a
                sizes[a] += sizes[b]
                formed[a] = reach[edge]
    for i in range(n):
        parent[i] = find(parent, i)
    return parent

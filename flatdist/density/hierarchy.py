"""DBSCAN at every scale at once, on the graph of close pairs."""

import numpy as np

from flatdist.density.union_find import find
from flatdist.geometry.jit import kernel

#: An item is core at the scale that reaches this many neighbours.
CORE_NEIGHBOURS = 4
#: A basin of at least this many items stands, however small, if it lasts over this ratio of scales.
MIN_LASTING, LASTING_RATIO = 4, 4.0


def basins(partners: np.ndarray, lengths: np.ndarray, min_size: int) -> np.ndarray:
    """Label each item by the dense basin into which it drains, given (n, k) edges and lengths.

    Edges join items in the order of their mutual reachability, except that two basins stay apart
    once both have `min_size` items. These are the leaves of the HDBSCAN tree, grown to the saddles.
    """
    core = np.sort(lengths, axis=1)[:, min(CORE_NEIGHBOURS, lengths.shape[1] - 1) - 1]
    reach = np.maximum(lengths, np.maximum(core[:, None], core[partners]))
    order = np.argsort((reach + 1e-3 * lengths).ravel())
    roots = _flood(partners, reach.ravel(), order, min_size)
    return np.unique(roots, return_inverse=True)[1]


@kernel
def _flood(partners: np.ndarray, reach: np.ndarray, order: np.ndarray, min_size: int) -> np.ndarray:
    n, k = partners.shape
    parent, sizes = np.arange(n), np.ones(n, np.int64)
    formed = np.full(n, np.inf)  # the scale at which a basin last grew
    for edge in order:
        a, b = find(parent, edge // k), find(parent, partners[edge // k, edge % k])
        if sizes[a] < sizes[b]:
            a, b = b, a
        lasting = sizes[b] >= min(MIN_LASTING, k) and reach[edge] > LASTING_RATIO * formed[b]
        if a != b and sizes[b] < min_size and not lasting:
            parent[b] = a
            sizes[a] += sizes[b]
            formed[a] = reach[edge]
    for i in range(n):
        parent[i] = find(parent, i)
    return parent

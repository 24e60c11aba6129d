"""A tree of boxes over items in a spatial order. Node k has children 2k and 2k + 1."""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import exact_kernel


class Tree(NamedTuple):
    """With m leaves, leaf c is node m + c, and holds items `starts[c]` to `starts[c + 1]`."""

    starts: np.ndarray
    low: np.ndarray
    high: np.ndarray


def spatial_order(points: np.ndarray, leaf_size: int) -> np.ndarray:
    """Order points so that halving them, again and again, halves space."""
    from scipy.spatial import cKDTree

    if len(points) <= leaf_size:
        return np.arange(len(points))
    return cKDTree(points, leafsize=leaf_size, compact_nodes=False).indices


def build(low: np.ndarray, high: np.ndarray, leaf_size: int) -> Tree:
    """Bound (n, d) boxes, which are in spatial order, by leaves of at most `leaf_size`."""
    starts = np.array([0, len(low)])
    while np.diff(starts).max() > leaf_size:
        halves = starts[:-1] + np.diff(starts) // 2
        starts = np.append(np.column_stack([starts[:-1], halves]), len(low))
    return Tree(starts, *bound(low, high, starts, len(starts) - 1))


@exact_kernel
def bound(
    low: np.ndarray, high: np.ndarray, starts: np.ndarray, n_inner: int
) -> tuple[np.ndarray, np.ndarray]:
    """Bound each run of boxes, after `n_inner` nodes that each bound their two children."""
    shape = (n_inner + len(starts) - 1, low.shape[1])
    least, most = np.full(shape, np.inf), np.full(shape, -np.inf)
    for c in range(len(starts) - 1):
        for i in range(starts[c], starts[c + 1]):
            for k in range(shape[1]):
                least[n_inner + c, k] = min(least[n_inner + c, k], low[i, k])
                most[n_inner + c, k] = max(most[n_inner + c, k], high[i, k])
    for node in range(n_inner - 1, 0, -1):
        for k in range(shape[1]):
            least[node, k] = min(least[2 * node, k], least[2 * node + 1, k])
            most[node, k] = max(most[2 * node, k], most[2 * node + 1, k])
    return least, most


@exact_kernel
def skip(node: int) -> int:
    """Return the next node after a subtree, depth first, or 0 after the last."""
    while node & 1:
        node >>= 1
    return node + 1 if node else 0

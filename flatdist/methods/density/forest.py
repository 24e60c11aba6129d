"""Disjoint sets in an int64 array of parents. A set's root is its least node."""

import numpy as np

from flatdist.geometry.jit import kernel


@kernel
def find(parent: np.ndarray, node: int) -> int:
    """Return the root of a node's set, halving the path to it."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def union(parent: np.ndarray, first: int, second: int) -> int:
    """Merge the sets of two nodes and return the root."""
    first, second = find(parent, first), find(parent, second)
    root = min(first, second)
    parent[max(first, second)] = root
    return root


@kernel
def union_all(parent: np.ndarray, pairs: np.ndarray) -> None:
    """Merge the sets of each of the (m, 2) pairs of nodes."""
    for k in range(len(pairs)):
        union(parent, pairs[k, 0], pairs[k, 1])


@kernel
def flatten(parent: np.ndarray) -> None:
    """Point every node at its root. One pass does it, since parents precede their children."""
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]

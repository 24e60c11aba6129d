"""Disjoint sets in an int64 array of parents. A set's root is its least node."""

import numpy as np

from flatdist.geometry.jit import kernel

#: Stands for the set of a group of items whose cores are not known to be in one set.
MIXED = -2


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
def common_set(parent: np.ndarray, first: int, second: int) -> int:
    """Combine the sets of two groups, each a node, −1 for a group with no core, or `MIXED`."""
    if min(first, second) < 0:
        return MIXED if min(first, second) == MIXED else max(first, second)
    root = find(parent, first)
    return root if root == find(parent, second) else MIXED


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


@kernel
def number_sets(
    parent: np.ndarray, nodes: np.ndarray, rows: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Replace each `nodes[i]`, which is i or -1, by its set's number, counting from 0.

    Returns the least `rows[order[i]]` of each set, whose nodes must all be present or all be -1.
    """
    first_rows, n_sets = np.empty(len(nodes), np.int64), 0
    for i in range(len(nodes)):
        if nodes[i] < 0:
            continue
        if parent[i] == i:
            nodes[i], first_rows[n_sets] = n_sets, rows[order[i]]
            n_sets += 1
        else:
            nodes[i] = nodes[parent[i]]
            first_rows[nodes[i]] = min(first_rows[nodes[i]], rows[order[i]])
    return first_rows[:n_sets].copy()

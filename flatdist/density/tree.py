"""A tree of boxes over items in a spatial order. Node k has children 2k and 2k + 1."""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import exact_kernel

#: Items that choose a node's split. More choose better, and make the tree slower to build.
SPLIT_SAMPLE = 64


class Tree(NamedTuple):
    """With m leaves, leaf c is node m + c, and holds items `starts[c]` to `starts[c + 1]`."""

    starts: np.ndarray
    low: np.ndarray
    high: np.ndarray


def halve(n_items: int, leaf_size: int) -> np.ndarray:
    """Return where each leaf starts, and then `n_items`, after halving until all leaves fit."""
    n_leaves = 1 << (-(-n_items // leaf_size) - 1).bit_length()
    return np.arange(n_leaves + 1) * n_items // n_leaves


@exact_kernel
def span(starts: np.ndarray, node: int) -> tuple[int, int, int]:
    """Return where a node's items start, where its second child's do, and where they stop."""
    n_leaves, width = len(starts) - 1, 1
    while node < n_leaves:
        node, width = 2 * node, 2 * width
    leaf = node - n_leaves
    return starts[leaf], starts[leaf + width // 2], starts[leaf + width]


@exact_kernel
def _to_front(keys: np.ndarray, order: np.ndarray, pivot: float, ties: bool) -> int:
    """Move the keys below a pivot, and its `ties`, to the front without a branch. Count them."""
    front = np.uint64(0)
    for i in range(len(keys)):
        key, item = keys[i], order[i]
        keys[i], order[i] = keys[front], order[front]
        keys[front], order[front] = key, item
        front += np.uint64(not key > pivot if ties else key < pivot)
    return int(np.int64(front))


@exact_kernel
def select(keys: np.ndarray, order: np.ndarray, start: int, middle: int, stop: int) -> None:
    """Permute a run of `keys` and `order` alike, so that the least keys come before `middle`.

    Quickselect, in linear time however many keys are equal.
    """
    draw = stop
    while start < middle < stop:
        draw = (draw * 48271 + 1) & 0x7FFFFFFF
        n = stop - start
        first, second, third = keys[start + (draw * n >> 31)], keys[middle], keys[start + n // 4]
        pivot = max(min(first, second), min(max(first, second), third))
        split = start + _to_front(keys[start:stop], order[start:stop], pivot, False)
        if split == start:
            start += _to_front(keys[start:stop], order[start:stop], pivot, True)
        elif split <= middle:
            start = split
        else:
            stop = split


@exact_kernel
def spatial_order(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Order (n, d) points as a k-d tree with these leaves, split on the axes of most variance."""
    n, d = points.shape
    order, keys, sums, squares = np.arange(n), np.empty(n), np.empty(d), np.empty(d)
    for node in range(1, len(starts) - 1):
        start, middle, stop = span(starts, node)
        sample = order[start : stop : 1 + (stop - start) // SPLIT_SAMPLE]
        sums[:], squares[:], axis = 0.0, 0.0, 0
        for i in sample:
            for k in range(d):
                step = points[i, k] - points[sample[0], k]
                sums[k] += step
                squares[k] += step * step
        for k in range(d):
            squares[k] -= sums[k] * sums[k] / len(sample)
            axis = axis if squares[k] <= squares[axis] else k
        for i in range(start, stop):
            keys[i] = points[order[i], axis]
        select(keys, order, start, middle, stop)
    return order


def build(low: np.ndarray, high: np.ndarray, starts: np.ndarray) -> Tree:
    """Bound (n, d) boxes, which are in spatial order, by a tree with these leaves."""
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

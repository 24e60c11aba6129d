"""A representative path for each cluster of lines: a walk along the ridge of its traffic.

The walk starts where the cluster is busiest, and goes both ways. At each step it moves sideways to
the mean of the lines around it, and turns to their mean direction. So it follows bends and rings,
and at a fork it is drawn to the busier branch.
"""

from typing import NamedTuple

import numpy as np

from flatdist.density import tree
from flatdist.density.headings import unit_vectors
from flatdist.geometry.jit import exact_kernel
from flatdist.geometry.lines import Lines
from flatdist.geometry.parts import corners

#: Lines within this many α of the walk steer it. More gives a smoother path, which cuts bends.
RADIUS = 1.5
#: That radius is at least this share of the cluster's extent, and a walk takes at most so many
#: steps of half the radius, which bounds the work for a tiny α.
FINEST, MAX_STEPS = 1 / 1024, 2**13
#: Lines steer the walk only if the cosine of their angle to it is over this.
MIN_COSINE = 0.5
#: The places that are tried for the start.
TRIALS = 16
#: Vertices that move the path by less than this share of the radius are dropped.
DETAIL = 0.02
LEAF_SIZE = 16


class Path(NamedTuple):
    #: (m, d), with m ≥ 2, in the sense in which most of the lines run.
    vertices: np.ndarray
    #: The share of the lines along the path that run in that sense.
    forward: float


class _Traffic(NamedTuple):
    middles: np.ndarray
    #: Each line's unit direction, half of its length, and its cluster.
    ways: np.ndarray
    halves: np.ndarray
    labels: np.ndarray
    tree: tree.Tree


def trace_paths(lines: Lines, courses: np.ndarray, labels: np.ndarray, alpha: float) -> list[Path]:
    """Return the path of each cluster, given the way that each line runs and its cluster.

    An endless line counts only near t = 0.
    """
    rows = np.flatnonzero(labels >= 0)
    if not rows.size:
        return []
    origin, direction, extent = lines.origin[rows], lines.direction[rows], lines.extent[rows]
    endless, ways = np.isinf(extent).any(axis=1), unit_vectors(courses[rows])
    extent[endless] = np.clip(0, *extent[endless].T)[:, None]
    middles = (origin + extent.mean(axis=1, keepdims=True) * direction) / alpha
    lengths = abs(np.einsum("ij,ij->i", direction, ways)) * (extent[:, 1] - extent[:, 0]) / alpha
    halves = np.where(endless, RADIUS, lengths / 2)
    leaves = tree.halve(len(rows), LEAF_SIZE)
    order = tree.spatial_order(middles, leaves)
    middles, ways, halves, labels = middles[order], ways[order], halves[order], labels[rows[order]]
    low, high = middles - abs(ways) * halves[:, None], middles + abs(ways) * halves[:, None]
    traffic = _Traffic(middles, ways, halves, labels, tree.build(low, high, leaves))
    members, starts = np.argsort(labels, kind="stable"), np.append(0, np.bincount(labels).cumsum())
    least, most = tree.bound(low[members], high[members], starts, 0)
    radii = np.maximum(RADIUS, FINEST * (most - least).max(axis=1))
    room, paths = np.empty((2 * MAX_STEPS + 1, middles.shape[1])), []
    for label, radius in enumerate(radii):
        own = members[starts[label] : starts[label + 1]]
        vertices, forward = _trace(traffic, own, radius, room)
        paths.append(Path(vertices * alpha, forward))
    return paths


@exact_kernel
def _look(
    traffic: _Traffic, label: int, radius: float, place: np.ndarray, way: np.ndarray
) -> tuple[float, float, float]:
    """Move `place` and `way` to the mean of the cluster's lines within `radius`.

    Returns their weight, that of those which run with `way`, and how far ahead they reach.
    """
    middles, ways, halves, labels, (leaves, lows, highs) = traffic
    d, n_leaves, node = len(place), len(leaves) - 1, 1
    shift, turned, total, forward, ahead = np.zeros(d), np.zeros(d), 0.0, 0.0, 0.0
    while node:
        near = True
        for k in range(d):
            near &= lows[node, k] - radius <= place[k] <= highs[node, k] + radius
        if near and node < n_leaves:
            node *= 2
            continue
        for j in range(leaves[node - n_leaves], leaves[node - n_leaves + 1]) if near else range(0):
            cosine = foot = off = along = 0.0
            for k in range(d):
                cosine += ways[j, k] * way[k]
                foot += (place[k] - middles[j, k]) * ways[j, k]
                along += (middles[j, k] - place[k]) * way[k]
            for k in range(d):
                off += (middles[j, k] + foot * ways[j, k] - place[k]) ** 2
            if labels[j] != label or abs(cosine) <= MIN_COSINE or off >= radius**2:
                continue
            inside = np.sqrt(radius**2 - off)
            first, last = max(foot - inside, -halves[j]), min(foot + inside, halves[j])
            if first < last:
                weight = (last - first) * (abs(cosine) - MIN_COSINE)
                total, forward = total + weight, forward + weight * (cosine > 0)
                ahead = max(ahead, along + first * cosine, along + last * cosine)
                for k in range(d):
                    shift[k] += weight * (
                        middles[j, k] + (first + last) / 2 * ways[j, k] - place[k]
                    )
                    turned[k] += weight * np.sign(cosine) * ways[j, k]
        while node & 1:
            node >>= 1
        node += node > 0
    size = along = 0.0
    for k in range(d):
        size, along = size + turned[k] ** 2, along + shift[k] * turned[k]
    for k in range(d if size else 0):
        place[k] += (shift[k] - along * turned[k] / size) / total
        way[k] = turned[k] / np.sqrt(size)
    return total, forward, ahead


@exact_kernel
def _revisits(path: np.ndarray, first: int, last: int, place: np.ndarray, reach: float) -> bool:
    for i in range(first, last + 1):
        apart = 0.0
        for k in range(len(place)):
            apart += (path[i, k] - place[k]) ** 2
        if apart < reach**2:
            return True
    return False


@exact_kernel
def _trace(
    traffic: _Traffic, own: np.ndarray, radius: float, path: np.ndarray
) -> tuple[np.ndarray, float]:
    """Walk the cluster of the lines `own`, with `path` as room. Points give no length."""
    label, seed, most, step = traffic.labels[own[0]], own[len(own) // 2], 0.0, radius / 2
    for i in own[:: 1 + len(own) // TRIALS]:
        weight = _look(traffic, label, radius, traffic.middles[i].copy(), traffic.ways[i].copy())[0]
        if weight > most:
            seed, most = i, weight
    centre, course = traffic.middles[seed].copy(), traffic.ways[seed].copy()
    for _ in range(3):
        _look(traffic, label, radius, centre, course)
    first, last, total, forward = MAX_STEPS, MAX_STEPS, 0.0, 0.0
    for side in (1, -1):
        place, way = centre.copy(), side * course
        for n in range(MAX_STEPS):
            weight, with_us, ahead = _look(traffic, label, radius, place, way)
            total, forward = total + weight, forward + (with_us if side > 0 else weight - with_us)
            first, last = min(first, MAX_STEPS + side * n), max(last, MAX_STEPS + side * n)
            for k in range(len(place)):
                path[MAX_STEPS + side * n, k] = place[k]
            others = (first, last - 4) if side > 0 else (first + 4, last)
            if ahead < step / 8 or _revisits(path, *others, place, step):
                break
            for k in range(len(place)):
                place[k] += min(step, ahead) * way[k]
    kept = first + corners(path[first : last + 1], np.array([0, last + 1 - first]), DETAIL * radius)
    kept = kept if len(kept) > 1 else np.array([first, first])
    share = forward / total if total else 1.0
    return path[kept if share >= 0.5 else kept[::-1].copy()], max(share, 1 - share)

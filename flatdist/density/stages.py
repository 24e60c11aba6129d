"""What the density stage of a round clusters: points for DBSCAN, segments for DeLi."""

import numpy as np

from flatdist.density.hierarchy import CORE_NEIGHBOURS, leaves
from flatdist.density.polylines import build_tubes
from flatdist.density.tubes import Polylines, Tubes
from flatdist.geometry.jit import kernel
from flatdist.geometry.lines import Lines
from flatdist.geometry.tubes import distance
from flatdist.pairs.partners import complete, nearest_points, smooth

#: Times that each point moves to the mean of its midpoints. More sharpens modes, and merges some.
SMOOTHING_STEPS = 1
#: A leaf has this many times √n flats, and no fewer than `MIN_LEAF`. Merging later mends a split
#: cluster, but nothing mends a joined one, so leaves are small.
LEAF_SHARE, MIN_LEAF = 0.4, 6


def dense_leaves(
    flats: np.ndarray,
    points: np.ndarray,
    graph: np.ndarray,
    stage: str,
    min_size: int | None = None,
) -> np.ndarray:
    """Label the flats by leaf, given a point on each and those points' (n, k) neighbours."""
    positions = smooth(points, graph, SMOOTHING_STEPS)
    if stage == "deli":
        tubes = build_tubes(_segments(flats, positions, graph), 1, None, None)[0]
        lengths = _segment_lengths(tubes.lines, graph)
    else:
        lengths = edge_lengths(positions, graph)
    min_size = min_size or int(max(MIN_LEAF, LEAF_SHARE * len(points) ** 0.5))
    return _convex(points, graph, leaves(graph, lengths, min_size, len(points)), min_size)


def _convex(points: np.ndarray, graph: np.ndarray, labels: np.ndarray, min_size: int) -> np.ndarray:
    """Cut into short pieces each leaf whose mean lies in empty space, such as a spiral's arm."""
    members = np.asarray(labels == np.arange(labels.max() + 1)[:, None], np.float32)
    sizes, lengths = members.sum(axis=1), edge_lengths(points, graph)
    away = np.linalg.norm(points - (members @ points / sizes[:, None])[labels], axis=1)
    nearest = np.full(len(sizes), np.inf, np.float32)
    np.minimum.at(nearest, labels, away)
    spacing = members @ lengths[:, :CORE_NEIGHBOURS].max(axis=1) / sizes
    if not (hollow := (sizes > 2 * min_size) & (nearest > spacing)).any():
        return labels
    pieces = 1 + leaves(graph, lengths, min_size, 3 * min_size // 2)
    return np.unique(np.where(hollow[labels], -pieces, labels), return_inverse=True)[1]


def flats_as_lines(flats: np.ndarray, points: np.ndarray, radius: float) -> tuple[Polylines, Tubes]:
    """Return DeLi's items and test at α = `radius`, given a point on each flat."""
    graph = nearest_points(points, 0, len(points))
    return build_tubes(_segments(flats, points, graph), radius, None, None)


def _segments(flats: np.ndarray, points: np.ndarray, graph: np.ndarray) -> Lines:
    """Shrink each flat, however many its gaps, to the segment along which it is least certain.

    That is the main axis, within the flat, of its midpoints with its neighbours.
    """
    anchor = complete(flats, 0 * points)
    steps = np.stack([complete(flats, points[near] - points) - anchor for near in graph.T], 1) / 2
    mixes = np.linalg.eigh(steps @ steps.mT)[1]
    half = (mixes[:, None, :, -1] @ steps)[:, 0] / graph.shape[1] ** 0.5
    return Lines.segments(points - half, points + half)


@kernel
def _segment_lengths(lines: np.ndarray, graph: np.ndarray) -> np.ndarray:
    lengths = np.empty(graph.shape)
    for i in range(len(graph)):
        for k in range(graph.shape[1]):
            lengths[i, k] = distance(lines, i, lines, graph[i, k])
    return lengths


@kernel
def edge_lengths(points: np.ndarray, graph: np.ndarray) -> np.ndarray:
    """Return the (n, k) distances from the points to their neighbours."""
    lengths = np.empty(graph.shape)
    for i in range(len(graph)):
        for k in range(graph.shape[1]):
            a, b, total = points[i], points[graph[i, k]], np.float32(0)
            for c in range(len(a)):
                total += (a[c] - b[c]) ** 2
            lengths[i, k] = np.sqrt(total)
    return lengths

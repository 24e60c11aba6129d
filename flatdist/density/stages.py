"""What the density stage of a round clusters: points for DBSCAN, segments for DeLi."""

import numpy as np

from flatdist.density.hierarchy import basins
from flatdist.density.polylines import build_tubes
from flatdist.density.tubes import Polylines, Tubes
from flatdist.geometry.jit import kernel
from flatdist.geometry.lines import Lines
from flatdist.geometry.tubes import distance
from flatdist.pairs.partners import complete, nearest_points, settle

#: Times that each point moves to the mean of its midpoints. More sharpens modes, and merges some.
SETTLING_STEPS = 3
#: A basin has this many times √n flats, and no fewer than this. Merging later mends a split
#: cluster, but nothing mends a joined one, so basins are small.
BASIN_SHARE, MIN_BASIN = 0.4, 6


def dense_basins(
    flats: np.ndarray, points: np.ndarray, graph: np.ndarray, stage: str
) -> np.ndarray:
    """Label the flats by basin, given a point on each and those points' (n, k) neighbours."""
    positions = settle(points, graph, SETTLING_STEPS)
    if stage == "deli":
        lengths = _segment_lengths(
            build_tubes(_segments(flats, positions, graph), 1, None, None)[0].lines, graph
        )
    else:
        lengths = _edge_lengths(positions, graph)
    return basins(graph, lengths, int(max(MIN_BASIN, BASIN_SHARE * len(points) ** 0.5)))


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
def _edge_lengths(points: np.ndarray, graph: np.ndarray) -> np.ndarray:
    lengths = np.empty(graph.shape)
    for i in range(len(graph)):
        for k in range(graph.shape[1]):
            a, b, total = points[i], points[graph[i, k]], np.float32(0)
            for c in range(len(a)):
                total += (a[c] - b[c]) ** 2
            lengths[i, k] = np.sqrt(total)
    return lengths

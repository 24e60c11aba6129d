"""What the density stage of a round clusters: points for DBSCAN, segments for DeLi."""

from typing import Any

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.methods.density.hierarchy import basins
from flatdist.methods.partners import settle

#: Times that each point moves to the mean of its midpoints. More sharpens modes, and merges some.
SETTLING_STEPS = 4
#: A basin has this many times √n flats, and no fewer than this. Merging later mends a split
#: cluster, but nothing mends a joined one, so basins are small.
BASIN_SHARE, MIN_BASIN = 0.4, 6


def dense_basins(
    flats: np.ndarray, points: np.ndarray, graph: np.ndarray, stage: str
) -> np.ndarray:
    """Label the flats by basin, given a point on each and those points' (n, k) neighbours."""
    positions = settle(points, graph, SETTLING_STEPS)
    lengths = _edge_lengths(positions, graph)
    return basins(graph, lengths, int(max(MIN_BASIN, BASIN_SHARE * len(points) ** 0.5)))


def at_radius(flats, points, pairs, midpoints, radius, stage) -> Any:
    from flatdist.methods.density.balls import Balls

    return np.float64(midpoints), Balls(radius)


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

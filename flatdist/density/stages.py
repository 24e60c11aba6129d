"""DeLi as the density stage of a round: each flat becomes a segment."""

import numpy as np

from flatdist.density.polylines import build_tubes
from flatdist.density.tubes import Polylines, Tubes
from flatdist.geometry.jit import kernel
from flatdist.geometry.lines import Lines
from flatdist.geometry.tubes import distance
from flatdist.pairs.partners import complete, nearest_points


def between_segments(flats: np.ndarray, points: np.ndarray, graph: np.ndarray) -> np.ndarray:
    """Return the (n, k) distances from each flat's segment to those of its partners."""
    tubes = build_tubes(_segments(flats, points, graph), 1, None, None)[0]
    return _segment_lengths(tubes.lines, graph)


def flats_as_lines(flats: np.ndarray, points: np.ndarray, radius: float) -> tuple[Polylines, Tubes]:
    """Return DeLi's items and test at α = `radius`, given a point on each flat."""
    graph = nearest_points(points).partners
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

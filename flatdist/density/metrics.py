"""Turn angles into straight distances, by putting points on the unit sphere."""

import numpy as np

from flatdist.density.headings import unit_vectors
from flatdist.errors import FlatdistError

METRICS = ("euclidean", "haversine", "cosine")
#: Lengthens a chord by its rounding, so that points exactly `eps` apart stay neighbours.
SLACK = 1 + 1e-12


def euclidean_eps(metric: str, eps: float) -> float:
    """Return the straight distance, after `as_euclidean`, between points that are `eps` apart."""
    if metric == "haversine":
        return float(2 * np.sin(min(eps, np.pi) / 2) * SLACK)
    return float(np.sqrt(2 * min(eps, 2)) * SLACK) if metric == "cosine" else eps


def as_euclidean(metric: str, points: np.ndarray, first_row: int, eps: float) -> np.ndarray:
    """Map a block of (n, d) finite points so that their distances keep their order."""
    if metric == "haversine":
        return _on_globe(points)
    if metric == "cosine":
        points = unit_vectors(points)
        # A zero row is at cosine distance 1 from every other: it reaches all from the centre, or
        # else none, from a place of its own.
        if eps < 1:
            zero = np.flatnonzero(~points.any(axis=1))
            points[zero, 0] = 3 + 2 * (first_row + zero)
    return points


def _on_globe(points: np.ndarray) -> np.ndarray:
    if points.shape[1] != 2:
        raise FlatdistError(
            f"The points have {points.shape[1]} columns. For the haversine metric give two: "
            "latitude and longitude, in radians."
        )
    if (abs(points) > np.array([np.pi / 2, 2 * np.pi]) * (1 + 1e-6)).any():
        raise FlatdistError(
            "Some points are no latitude and longitude in radians. Put the latitude first, and "
            "convert degrees with numpy.radians."
        )
    lat, lon = points.T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

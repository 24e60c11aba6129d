"""The estimator for lines."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from flatdist.execution.lines import cluster_lines, suggest_alpha
from flatdist.geometry.lines import Lines


class DeLi(ClusterMixin, BaseEstimator):
    """Density-based clustering of segments, infinite lines, polylines, tracks and points.

    Parameters
    ----------
    alpha : float or (n,) array, optional
        Without a density, lines closer than this are neighbours. With one, a line's neighbourhood
        has the radius α f(t).
    volume : float or (n,) array, optional
        In place of `alpha`: the volume of each line's neighbourhood.
    cardinality : int
        A line with this many neighbours, itself included, is core.
    density : name, frozen scipy.stats distribution, or a list with one for each line, optional
        "uniform", "normal", "ellipsoidal", "gamma", "beta" or "exponential". A distribution's
        parameters may be (n,) arrays.
    angle : float, optional
        Neighbours also differ in direction by at most so many degrees. Tracks and polylines are
        then cut into parts, and `cardinality` counts the different tracks around a part.
    directed : bool
        With `angle`: lines that run in opposite senses differ by 180 degrees, and not by 0.

    Attributes
    ----------
    labels_ : (n,) int64
        Clusters in the order of their first core line, and −1 for noise. There is one for each item
        or, for `Lines.tracks` with `angle`, for each given point.
    core_sample_indices_ : (n_core,) int64
    n_clusters_ : int
    paths_ : list of (m, d) arrays
        A polyline along the middle of each cluster, in the sense in which most of its lines run.
    n_tracks_ : (n_clusters,) int64
        How many tracks, or other items, lie in each cluster, wholly or in part.

    Examples
    --------
    >>> lines = Lines.segments([[0, 0], [0, 1], [9, 0]], [[4, 0], [4, 1], [9, 4]])
    >>> DeLi(alpha=1.5, cardinality=2).fit_predict(lines)
    array([ 0,  0, -1])
    """

    def __init__(
        self,
        alpha: Any = None,
        volume: Any = None,
        cardinality: int = 5,
        density: Any = None,
        angle: float | None = None,
        directed: bool = False,
    ) -> None:
        self.alpha = alpha
        self.volume = volume
        self.cardinality = cardinality
        self.density = density
        self.angle = angle
        self.directed = directed

    def fit(self, X: Lines, y: Any = None) -> DeLi:
        """Cluster a set of `Lines`."""
        self._found = found = cluster_lines(
            X, self.cardinality, self.alpha, self.volume, self.density, self.angle, self.directed
        )
        self.n_clusters_ = found.n_clusters
        self.labels_ = found.labels
        self.core_sample_indices_ = np.flatnonzero(found.core)
        return self

    @property
    def paths_(self) -> list[np.ndarray]:
        """The clusters' representative paths, which are traced when first asked for."""
        check_is_fitted(self)
        return [path.vertices for path in self._found.paths]

    @property
    def n_tracks_(self) -> np.ndarray:
        """The number of items that lie in each cluster, wholly or in part."""
        check_is_fitted(self)
        return self._found.sizes

    @staticmethod
    def propose_alpha(
        lines: Lines, cardinality: int = 5, angle: float | None = None, directed: bool = False
    ) -> float:
        """Suggest an α a little above the distance at which most lines are core."""
        return suggest_alpha(lines, cardinality, angle, directed)

"""The estimator for lines."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from flatdist.density.polylines import propose_alpha
from flatdist.execution.lines import check_lines, cluster_lines
from flatdist.geometry.lines import Lines


class DeLi(ClusterMixin, BaseEstimator):
    """Density-based clustering of segments, infinite lines, polylines and points.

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

    Attributes
    ----------
    labels_ : (n,) int64
        Clusters in the order of their first core line, and −1 for noise.
    core_sample_indices_ : (n_core,) int64
    n_clusters_ : int

    Examples
    --------
    >>> lines = Lines.segments([[0, 0], [0, 1], [9, 0]], [[4, 0], [4, 1], [9, 4]])
    >>> DeLi(alpha=1.5, cardinality=2).fit_predict(lines)
    array([ 0,  0, -1])
    """

    def __init__(
        self, alpha: Any = None, volume: Any = None, cardinality: int = 5, density: Any = None
    ) -> None:
        self.alpha = alpha
        self.volume = volume
        self.cardinality = cardinality
        self.density = density

    def fit(self, X: Lines, y: Any = None) -> DeLi:
        """Cluster a set of `Lines`."""
        found = cluster_lines(X, self.cardinality, self.alpha, self.volume, self.density)
        self.n_clusters_ = found.n_clusters
        self.labels_ = found.labels.to_array(np.int64)
        self.core_sample_indices_ = found.core_rows().to_array(np.int64)
        return self

    @staticmethod
    def propose_alpha(lines: Lines, cardinality: int = 5) -> float:
        """Suggest an α a little above the distance at which four lines in five are core."""
        check_lines(lines, cardinality)
        return propose_alpha(lines, cardinality)

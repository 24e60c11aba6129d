"""The estimator for points."""

from __future__ import annotations

from dataclasses import replace
from math import ldexp
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin

from flatdist.density.epsilon import EpsilonNeighbourhood
from flatdist.density.metrics import METRICS, as_euclidean, euclidean_eps
from flatdist.errors import FlatdistError
from flatdist.estimators.inputs import n_columns, unwrap
from flatdist.execution.density import cluster_by_density
from flatdist.execution.table import Table, is_instance, task
from flatdist.geometry.scale import safe_exponent
from flatdist.model.settings import require_count, require_positive

#: Fewer points in a plane are clustered in less time than it takes to share them out.
SMALL_PLANE = 2**18


class DBSCAN(ClusterMixin, BaseEstimator):
    """Exact DBSCAN, with scikit-learn's labels, that never stores neighbour lists.

    Parameters
    ----------
    eps : float
        Points at most this far apart are neighbours.
    min_samples : int
        A point with this many neighbours, or this weight of them, itself included, is core.
    metric : "euclidean", "haversine" or "cosine"
        For "haversine" the columns are latitude and longitude, and they and `eps` are in radians.

    Attributes
    ----------
    labels_ : (n,) int64
        Clusters in the order of their first core point, and −1 for noise.
    core_sample_indices_ : (n_core,) int64
        Both are Dask arrays if the input was lazy.
    n_clusters_ : int

    Examples
    --------
    >>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0, 0], [0, 1], [9, 9], [5, 5], [5, 6]])
    array([ 0,  0, -1,  1,  1])
    """

    def __init__(self, eps: float = 0.5, min_samples: int = 5, metric: str = "euclidean") -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> DBSCAN:
        """Cluster the rows of a NumPy, Dask or Zarr array or of a DataFrame."""
        require_positive("eps", self.eps)
        require_count("min_samples", self.min_samples)
        if self.metric not in METRICS:
            raise FlatdistError(f"There is no metric {self.metric!r}. Choose from {METRICS}.")
        data = unwrap(X)
        table = Table.of(data)
        if not table.n_rows:
            raise FlatdistError("The table has 0 samples. Give at least one point.")
        eps = euclidean_eps(self.metric, float(self.eps))
        shift = safe_exponent(eps, eps)
        blocks = (
            task("points", _as_points, block, start, self.metric, float(self.eps), shift)
            for block, start in zip(table.blocks, table.starts.tolist(), strict=False)
        )
        found = cluster_by_density(
            replace(table, blocks=tuple(blocks)),
            EpsilonNeighbourhood(ldexp(eps, shift)),
            self.min_samples,
            _blocked(sample_weight, table),
            1 if n_columns(data) <= 2 and table.n_rows < SMALL_PLANE else None,
        )
        self.n_clusters_, self.n_features_in_ = found.n_clusters, n_columns(data)
        self.labels_ = found.labels.to_array(np.int64)
        self.core_sample_indices_ = found.core_rows().to_array(np.int64)
        return self


def _as_points(block: Any, first_row: int, metric: str, eps: float, shift: int) -> np.ndarray:
    """Check a block, put it where distances are Euclidean, and multiply it by 2 ** `shift`."""
    points = np.require(block, np.float64, ["C", "W"])
    if not np.isfinite(points).all():
        raise FlatdistError(
            "The points hold NaN or inf. DBSCAN needs complete rows: FlatClustering takes gaps."
        )
    points = as_euclidean(metric, points, first_row, eps)
    if not shift:
        return points
    with np.errstate(over="ignore"):
        scaled = np.ldexp(points, shift)
    if np.isinf(scaled).any():
        raise FlatdistError(
            f"The points reach {abs(points).max():g}, too far for so small an eps to be measured. "
            "Drop the stray rows, or raise eps."
        )
    return scaled


def _blocked(weights: Any, table: Table) -> Any:
    """Cut weights into the table's blocks, lazily if they are lazy."""
    if weights is None:
        return None
    if is_instance(weights, "dask.array", "Array"):
        weights = weights.compute_chunk_sizes() if np.isnan(weights.size) else weights
    else:
        weights = np.full(table.n_rows, weights) if np.isscalar(weights) else np.asarray(weights)
    if weights.shape != (table.n_rows,):
        raise FlatdistError(
            f"sample_weight has shape {weights.shape}. Give one for each of {table.n_rows} rows."
        )
    if isinstance(weights, np.ndarray):
        if not weights.any():
            raise FlatdistError("Every weight is zero. Give some points a positive weight.")
        return weights
    spans = zip(table.starts, table.starts[1:], strict=False)
    blocks = (weights[start:stop].rechunk(-1).to_delayed()[0] for start, stop in spans)
    return replace(table, blocks=tuple(blocks))

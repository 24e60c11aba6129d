"""The estimator for rows with gaps, and for flats."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from flatdist.columns.audit import audit
from flatdist.columns.schema import Schema
from flatdist.errors import FlatdistError
from flatdist.estimators.inputs import is_lazy, n_columns, unwrap
from flatdist.execution.coordinator import cluster
from flatdist.execution.scheduler import computing, locally
from flatdist.execution.stability import stability
from flatdist.execution.table import Table, is_instance
from flatdist.model import mend
from flatdist.model.align import Aligned
from flatdist.model.model import Model
from flatdist.model.profiles import Profiles
from flatdist.model.settings import Settings
from flatdist.storage.model_file import Saved, load_model, save_model


class FlatClustering(ClusterMixin, BaseEstimator):
    """Cluster rows with missing values, or flats, without being told how many clusters there are.

    Parameters
    ----------
    n_clusters : int, optional
        Found from the data unless given.
    radius : float, optional
        The paper's threshold for a close pair, in the data's own units. Without it, each flat
        keeps its nearest partners, and columns are scaled.
    tau : int, optional
        Midpoints to collect in a round: 30,000 unless given.
    min_cluster_size : int or float, optional
        Rows, or below 1 a share of them. By default a twentieth of the rows, from 2 to 15.
    stage : "dbscan" or "deli"
        Whether the density stage clusters points or segments.
    store : path, URL or Zarr store, optional
        Keeps the midpoints and labels. The same fit resumes from it.
    random_state : int
        The same seed gives the same labels on any scheduler and any number of workers.
    kinds : dict, optional
        Overrides the column audit, such as ``{"zip": "category", "notes": "ignored"}``.

    Attributes
    ----------
    labels_ : (n,) int64
        From 0 by falling size; −1 for an outlier; −2 for a row with too few values to tell.
        A Dask array if the input was lazy.
    confidence_ : (n,) float32
        The probability that each label is right, and 0 for labels below 0.
    n_clusters_ : int
    cluster_centers_ : (n_clusters_, d) float64
        In the data's own units, and NaN for columns that are not numbers.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 6)) + np.repeat([[0], [9]], [200, 100], axis=0)
    >>> X[rng.random(X.shape) < 0.2] = np.nan
    >>> np.bincount(FlatClustering().fit(X).labels_)
    array([200, 100])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        radius: float | None = None,
        tau: int | None = None,
        min_cluster_size: float | None = None,
        stage: str = "dbscan",
        store: Any = None,
        random_state: Any = 0,
        kinds: dict[Any, str] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.radius = radius
        self.tau = tau
        self.min_cluster_size = min_cluster_size
        self.stage = stage
        self.store = store
        self.random_state = random_state
        self.kinds = kinds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> FlatClustering:
        """Cluster an array, DataFrame, Dask array or frame, Zarr array, xarray or `Flats`."""
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31)
        settings = Settings(
            self.n_clusters, self.radius, self.tau, self.min_cluster_size, self.stage, seed
        )
        data = unwrap(X)
        describe = _coordinates if data.ndim == 3 else partial(audit, kinds=self.kinds)
        row_shape = data.shape[1:] if data.ndim == 3 else (n_columns(data),)
        run = cluster(Table.of(data), row_shape, settings, self.store, describe)
        self._adopt(run.model, settings, named=hasattr(data, "columns"))
        self._clusters: Any = (run.sample, run.sizes, run.n_rows)  # until `summary` needs them
        with locally():
            predictions = run.predictions.to_array(np.float32, (2,))
        self.labels_, self.confidence_ = (
            predictions[:, 0].astype(np.int64),
            predictions[:, 1].copy(),
        )
        return self

    def _adopt(self, model: Model, settings: Settings, named: bool) -> None:
        self._model, self._settings = model, settings
        self.n_clusters_, self.n_features_in_ = model.n_clusters, len(model.schema.columns)
        self.cluster_centers_ = model.schema.numbers(model.centres)
        self.__dict__.pop("feature_names_in_", None)
        if named:
            self.feature_names_in_ = np.array(model.schema.names, object)

    @property
    def classes_(self) -> np.ndarray:
        """The label of each column of `predict_proba`, which dask-ml's wrappers ask for."""
        return np.arange(self.n_clusters_)

    def predict(self, X: Any) -> Any:
        """Label new rows from their observed values. Lazy input gives a Dask array."""
        return self._by_row(X, _labels)

    def predict_proba(self, X: Any) -> Any:
        """Return the (n, n_clusters_) probabilities of the clusters."""
        return self._by_row(X, _probabilities)

    def mend(self, X: Any, return_std: bool = False) -> Any:
        """Fill the gaps of X, in the same container. Observed values stay bit for bit.

        With `return_std`, also return each cell's uncertainty: a standard deviation, or for a
        category the chance that it is wrong, and 0 where the value was observed.
        """
        results = [
            self._by_row(X, f, True) for f in (mend.mend, mend.uncertainty)[: 1 + return_std]
        ]
        if is_instance(X, "xarray", "DataArray"):
            results = [X.copy(data=result) for result in results]
        elif is_instance(X, "xarray", "Dataset"):
            results = [
                X.copy(data={n: np.reshape(r[n].values, X[n].shape) for n in X}) for r in results
            ]
        return tuple(results) if return_std else results[0]

    def _by_row(self, X: Any, function: Callable[[Any, Model], Any], cellwise: bool = False) -> Any:
        check_is_fitted(self)
        data = unwrap(X, ordered=not cellwise)
        by_name = hasattr(self, "feature_names_in_") and hasattr(data, "columns")
        if not by_name and n_columns(data) != self.n_features_in_:
            raise FlatdistError(
                f"X has {n_columns(data)} features, but FlatClustering is expecting "
                f"{self.n_features_in_} features as input."
            )
        if data.ndim == 3 and not self._model.general:
            raise FlatdistError("This model was fitted to rows with gaps. Give it such rows.")
        apply = Aligned.to(self._model, data.columns if by_name else None, function, cellwise)
        if is_instance(data, "dask.dataframe", "DataFrame"):
            return data.map_partitions(apply, meta=apply(data._meta), enforce_metadata=False)
        if not is_lazy(data):
            with locally(), computing():
                return Table.of(data).map(function.__name__.strip("_"), apply).collect()
        import dask.array as da

        array = (data if isinstance(data, da.Array) else da.from_zarr(data)).rechunk({1: -1})
        meta = apply(np.empty((0, array.shape[1]), array.dtype))
        chunks = (array.chunks[0], *meta.shape[1:])
        dropped = [1] * (meta.ndim == 1)
        return array.map_blocks(
            apply, meta=meta, dtype=meta.dtype, chunks=chunks, drop_axis=dropped
        )

    def summary(self) -> pd.DataFrame:
        """Return a row for each cluster: size, stability over resamples, and what is typical."""
        check_is_fitted(self)
        if not isinstance(self._clusters, pd.DataFrame):
            sample, sizes, n_rows = self._clusters
            profiles = Profiles(self._model, sample)
            self._clusters = profiles.table(sizes, n_rows, stability(profiles, self._settings))
        return self._clusters.copy()

    def _repr_html_(self) -> str:
        if not hasattr(self, "n_clusters_"):
            return estimator_html_repr(self)
        found = f"{self.n_clusters_} clusters" if self.n_clusters_ > 1 else "no cluster structure"
        with pd.option_context("display.max_colwidth", 200):
            table = self.summary().to_html(max_rows=60, max_cols=30, float_format="{:.4g}".format)
        plain = "tex2jax_ignore mathjax_ignore"  # or dollar signs in the cells would start formulas
        return f'<div class="{plain}"><b>FlatClustering: {found}</b>{table}</div>'

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def save(self, path: str | PurePath) -> None:
        """Write the model and its summary to a file that holds no pickle and no rows."""
        clusters, notes = self.summary(), {"named": hasattr(self, "feature_names_in_")}
        save_model(path, Saved(self._model, self._settings, clusters, notes))

    @classmethod
    def load(cls, path: str | PurePath) -> FlatClustering:
        """Read a saved model, or the one in a run's folder."""
        model, settings, clusters, notes = load_model(path)
        arguments = asdict(settings)
        estimator = cls(random_state=arguments.pop("seed"), **arguments)
        estimator._adopt(model, settings, notes["named"])
        estimator._clusters = clusters
        return estimator


def _coordinates(flats: np.ndarray) -> Schema:
    return Schema.plain(flats.shape[-1])


def _labels(block: Any, model: Model) -> np.ndarray:
    return model.assign(block)[0].astype(np.int64)


def _probabilities(block: Any, model: Model) -> np.ndarray:
    return model.probabilities(block)

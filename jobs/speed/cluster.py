"""A table in the memory of a local Dask cluster, against dask-ml told k."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from flatdist.execution.clusters import Place, connected
from jobs.speed.contest import Contest
from jobs.speed.rows import Given, ari, drawn, ours
from jobs.synthetic import correlated


@contextmanager
def _on_cluster(n: int) -> Iterator[Given]:
    import dask.array as da
    from distributed import wait

    with connected(Place(options={"threads_per_worker": 1})), drawn(correlated, n, 32, 10) as given:
        X = da.from_array(given.X, chunks=(n // 8, -1)).persist()
        wait(X)
        yield given._replace(X=X)


def _dask_ml(given: Given) -> np.ndarray:
    from dask_ml import cluster, impute, preprocessing

    filled = impute.SimpleImputer().fit_transform(given.X)
    scaled = preprocessing.StandardScaler().fit_transform(filled).persist()
    model = cluster.KMeans(given.k, random_state=0).fit(scaled)
    return np.asarray(model.predict(scaled))


def contests(scale: float) -> Iterator[Contest]:
    n = int(1_000_000 * scale)
    yield Contest(
        f"{n:,} × 32 on a cluster", partial(_on_cluster, n), ours, {"dask-ml": _dask_ml}, ari, 20
    )

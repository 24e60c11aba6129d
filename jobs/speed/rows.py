"""Rows with gaps, in memory and on a cluster. Peers are told the number of clusters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from flatdist import FlatClustering, Flats, midpoints
from flatdist.cli.submit import Place, connected
from flatdist.dashboard.blobs import Blobs
from jobs.accuracy.__main__ import fill_error
from jobs.accuracy.peers import stepmix
from jobs.speed.contest import Contest


class Given(NamedTuple):
    X: Any
    truth: np.ndarray
    k: int


@contextmanager
def table(blobs: Blobs, n: int, form: Callable[[np.ndarray], Any] = np.asarray) -> Iterator[Given]:
    yield Given(form(blobs.rows(n)), blobs.truth(n), blobs.n_clusters)


def ari(given: Given, labels: Any) -> float:
    return adjusted_rand_score(given.truth, np.asarray(labels))


def ours(given: Given) -> np.ndarray:
    return np.asarray(FlatClustering().fit(given.X).labels_)


def _scikit(kind: Any, given: Given) -> np.ndarray:
    steps = SimpleImputer(), StandardScaler(copy=False), kind(given.k, n_init=1, random_state=0)
    return make_pipeline(*steps).fit_predict(given.X)


def _faiss(given: Given) -> np.ndarray:
    """Scale by a sample, as flatdist does, and fill with the mean."""
    import faiss

    X = np.asarray(given.X)
    some = X[:: 1 + len(X) // 20_000]
    scaled = np.subtract(X, np.nanmean(some, axis=0), dtype=np.float32, order="C")
    scaled *= np.float32(1 / np.nanstd(some, axis=0))
    np.copyto(scaled, 0, where=np.isnan(scaled))
    means = faiss.Kmeans(X.shape[1], given.k, nredo=3, seed=0, min_points_per_centroid=1)
    means.train(scaled)
    return means.index.search(scaled, 1)[1][:, 0]


K_MEANS = {
    "SimpleImputer, KMeans": partial(_scikit, KMeans),
    "SimpleImputer, MiniBatchKMeans": partial(
        _scikit, partial(MiniBatchKMeans, batch_size=8192, max_iter=1)
    ),
    "NumPy fill, faiss": _faiss,
}


@contextmanager
def _on_cluster(n: int) -> Iterator[Given]:
    import dask.array as da
    from distributed import wait

    with connected(Place(options={"threads_per_worker": 1})), table(Blobs(), n) as given:
        X = da.from_array(given.X, chunks=(n // 8, -1)).persist()
        wait(X)
        yield given._replace(X=X)


def _dask_ml(given: Given) -> np.ndarray:
    from dask_ml import cluster, impute, preprocessing

    filled = impute.SimpleImputer().fit_transform(given.X)
    scaled = preprocessing.StandardScaler().fit_transform(filled).persist()
    model = cluster.KMeans(given.k, random_state=0).fit(scaled)
    return np.asarray(model.predict(scaled))


def _stepmix(given: Given) -> np.ndarray:
    scaled = scale(given.X)
    return stepmix(given.k).fit(scaled).predict(scaled)


def _hdbscan(given: Given) -> np.ndarray:
    from fast_hdbscan import HDBSCAN

    filled = KNNImputer().fit_transform(scale(given.X))
    return HDBSCAN(min_cluster_size=len(filled) // 60, min_samples=5).fit_predict(filled)


def _mending(n: int) -> Contest:
    return Contest(
        f"fit and mend, {n:,} × 32; quality is RMSE",
        partial(table, Blobs(), n),
        lambda given: FlatClustering().fit(given.X).mend(given.X),
        {"IterativeImputer": lambda given: IterativeImputer(random_state=0).fit_transform(given.X)},
        lambda given, filled: fill_error(Blobs(missing=0).rows(n), given.X, filled),
        target=10,
    )


@contextmanager
def _equations(n: int, d: int) -> Iterator[tuple[np.ndarray, np.ndarray, Flats, Flats]]:
    """Pairs of flats of dimension d / 3, with the orthonormal equations that lstsq needs."""
    rng = np.random.default_rng(0)
    E = np.linalg.qr(rng.normal(size=(2, n, d, d - d // 3)))[0].mT
    e = rng.normal(size=E.shape[:3])
    yield np.hstack(E), np.hstack(e), *map(Flats.from_equations, E, e)


def _lstsq(given: Any) -> np.ndarray:
    return np.array([np.linalg.lstsq(E, e)[0] for E, e in zip(*given[:2], strict=True)])


def contests(scale: float) -> Iterator[Contest]:
    n, few = int(2_000_000 * scale), max(600, int(20_000 * scale))
    yield Contest(f"{n:,} × 32 in memory", partial(table, Blobs(), n), ours, K_MEANS, ari)
    yield Contest(
        f"{n:,} × 32 on a cluster", partial(_on_cluster, n), ours, {"dask-ml": _dask_ml}, ari, 20
    )
    peers = {"StepMix": _stepmix, "KNNImputer, fast_hdbscan": _hdbscan}
    yield Contest(
        f"{few:,} × 32, model-based peers", partial(table, Blobs(), few), ours, peers, ari, 100
    )
    yield _mending(n // 10)
    for d in (9, 30, 90):
        yield Contest(
            f"{few // 10:,} pairs of flats in {d} dimensions; quality is −log₁₀ of the difference",
            partial(_equations, few // 10, d),
            lambda given: midpoints(*given[2:])[0],
            {"numpy.linalg.lstsq": _lstsq},
            lambda given, points: -np.log10(abs(points - _lstsq(given)).max() + 1e-16),
            target=20,
        )

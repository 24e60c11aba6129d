"""An analyst's work: frames with text, choosing k, small tables, latent classes and mending."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.preprocessing import scale as z_scores

from flatdist import FlatClustering
from jobs.accuracy.peers import k_means, stepmix
from jobs.accuracy.scores import fill_error
from jobs.speed.contest import Contest
from jobs.speed.rows import Given, ari, drawn, filler, nearest, ours, trained
from jobs.synthetic import class_gaussians, correlated, with_text


def _one_hot_faiss(given: Given) -> np.ndarray:
    numbers = given.X.select_dtypes("number").to_numpy()
    parts = [filler(numbers)(numbers)]
    for _, column in given.X.select_dtypes(exclude="number").items():
        codes, levels = pd.factorize(column)
        shares = np.bincount(codes[codes >= 0]) / np.sum(codes >= 0)
        parts.append(np.vstack([np.eye(len(levels)), shares], dtype=np.float32)[codes])
    filled = np.hstack(parts)
    return nearest(trained(filled, given.k), filled)


def _suggested(given: Given) -> np.ndarray:
    model = FlatClustering().fit(given.X)
    k = model.evidence().query("suggested").index.to_numpy().max(initial=1)
    return model.labels_ if k == model.n_clusters_ else FlatClustering(int(k)).fit_predict(given.X)


def _faiss_by_silhouette(given: Given) -> np.ndarray:
    filled = filler(given.X)(given.X)
    some = filled[:2000]
    silhouette = partial(silhouette_score, pairwise_distances(some), metric="precomputed")
    indexes = (trained(filled, k) for k in range(2, 11))
    return nearest(max(indexes, key=lambda index: silhouette(nearest(index, some))), filled)


def _knn_k_means(given: Given) -> np.ndarray:
    return k_means(KNNImputer().fit_transform(z_scores(given.X)), given.k)


def _stepmix(given: Given) -> np.ndarray:
    scaled = z_scores(given.X.astype(float))
    return stepmix(given.k).fit(scaled).predict(scaled)


def _mending(n: int) -> Contest:
    complete = partial(correlated, n, 32, 10, hidden=0)
    return Contest(
        f"fit and mend, {n:,} × 32; quality is RMSE",
        partial(drawn, correlated, n, 32, 10),
        lambda given: FlatClustering().fit(given.X).mend(given.X),
        {"IterativeImputer": lambda given: IterativeImputer(random_state=0).fit_transform(given.X)},
        lambda given, filled: fill_error(complete()[0], given.X, filled),
        target=10,
    )


def contests(scale: float) -> Iterator[Contest]:
    n, few = int(1_000_000 * scale), max(600, int(20_000 * scale))
    yield Contest(
        f"a frame of {n:,} rows, with 12 numbers and 4 text categories",
        partial(drawn, with_text, n, 12, 4, 10),
        ours,
        {"pandas one-hot, NumPy fill, faiss": _one_hot_faiss},
        ari,
        target=1,
    )
    yield Contest(
        "a small table of 500 × 13",
        partial(drawn, class_gaussians, "wine", 500),
        ours,
        {"KNNImputer, KMeans": _knn_k_means},
        ari,
        target=1,
    )
    make = partial(drawn, correlated, few, 32, 10)
    yield Contest(f"latent classes, {few:,} × 32", make, ours, {"StepMix": _stepmix}, ari, 100)
    yield _mending(few)


def evidence(scale: float) -> Iterator[Contest]:
    n = int(500_000 * scale)
    yield Contest(
        f"fit, evidence() and the suggested labels, {n:,} × 13",
        partial(drawn, class_gaussians, "wine", n),
        _suggested,
        {
            "flatdist's fit alone": ours,
            "faiss for k from 2 to 10, by silhouette": _faiss_by_silhouette,
        },
        ari,
        target=1,
    )

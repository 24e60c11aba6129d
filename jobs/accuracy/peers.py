"""The strongest pipelines that people use today, set up as an expert would."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler, StandardScaler, scale
from stepmix import StepMix

from jobs.accuracy.gaps import Table
from jobs.accuracy.scores import Answer

#: A peer that is not told k chooses up to this many clusters, or five more than there are.
MOST_CLUSTERS = 15
#: The rows on which it chooses, from one start for each k. It then fits all rows, from `STARTS`.
CHOICE_ROWS = 1000
STARTS = 3
#: The search by BIC ends when this many further clusters have not lowered it.
PATIENCE = 3
#: Gaussian mixtures see at most this many principal components, and one for every three rows.
MIXTURE_COLUMNS = 64
#: StepMix takes a number with up to this many values as a category.
FEW_VALUES = 4
SCALERS = {"z": StandardScaler, "range": MinMaxScaler}


class _SmoothedStepMix(StepMix):
    """Gives each class a tenth of a row of the whole table, as a prior.

    StepMix has no floor for a variance, and fails when a class is constant in some column.
    """

    def _m_step(self, X: np.ndarray, resp: np.ndarray, *args: Any, **kwargs: Any) -> None:
        super()._m_step(X, resp + 0.1 / len(resp), *args, **kwargs)


def stepmix(k: int, n_init: int = 1, measurement: Any = "continuous_nan") -> StepMix:
    """Return StepMix for values with gaps, set to stop when GaussianMixture would."""
    return _SmoothedStepMix(
        k,
        measurement=measurement,
        n_init=n_init,
        max_iter=100,
        abs_tol=1e-3,
        random_state=0,
        progress_bar=0,
    )


def _gaussians(shape: str, k: int, n_init: int) -> GaussianMixture:
    return GaussianMixture(k, covariance_type=shape, reg_covar=1e-4, n_init=n_init, random_state=0)


def _some(values: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(values)[:CHOICE_ROWS]


def _choices(k: int, n_rows: int) -> range:
    return range(1, min(max(MOST_CLUSTERS, k + 5), n_rows // 2) + 1)


def _mixtures(
    name: str, mixture: Callable[[int, int], Any], values: np.ndarray, k: int
) -> Iterator[Answer]:
    """Fit `mixture(k, starts)` told k, and at the k with the lowest BIC."""
    some, lowest, chosen = _some(values), np.inf, 1
    for candidate in _choices(k, len(some)):
        if candidate > chosen + PATIENCE:
            break
        if (bic := mixture(candidate, 1).fit(some).bic(some)) < lowest:
            lowest, chosen = bic, candidate
    labels = {c: mixture(c, STARTS).fit(values).predict(values) for c in {k, chosen}}
    yield Answer(f"{name}, told k", True, labels[k])
    yield Answer(f"{name} by BIC", False, labels[chosen])


def k_means(values: np.ndarray, k: int, n_init: int = 10, seed: int = 0) -> np.ndarray:
    """Return the labels of the best of several starts."""
    return KMeans(k, n_init=n_init, random_state=seed).fit_predict(values)


def _by_silhouette(values: np.ndarray, k: int) -> int:
    some = _some(values)
    silhouette = partial(silhouette_score, pairwise_distances(some), metric="precomputed")
    return max(_choices(k, len(some))[1:], key=lambda c: silhouette(k_means(some, c, 2)))


def _hdbscan(values: np.ndarray) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(max(5, len(values) // 100), min_samples=5, copy=True).fit_predict(values)


def _umap(values: np.ndarray) -> np.ndarray:
    """Embed with no least distance between points, as UMAP's guide to clustering advises."""
    from umap import UMAP

    distances, nearest = NearestNeighbors(n_neighbors=15).fit(values).kneighbors(values)
    known = nearest, distances.astype(np.float32)
    model = UMAP(15, min_dist=0, n_epochs=200, precomputed_knn=known, random_state=0)
    return model.fit_transform(values)


def of_points(values: np.ndarray, k: int) -> Iterator[Answer]:
    """Run the peers that take complete rows, in the units given."""
    from genieclust import Genie

    yield Answer("KMeans, told k", True, k_means(values, k))
    yield Answer("KMeans by silhouette", False, k_means(values, _by_silhouette(values, k)))
    most = min(MIXTURE_COLUMNS, len(values) // 3)
    narrow = PCA(most, random_state=0).fit_transform(values) if values.shape[1] > most else values
    for shape in ("tied", "full"):
        yield from _mixtures(f"{shape} Gaussians", partial(_gaussians, shape), narrow, k)
    yield Answer("HDBSCAN", False, _hdbscan(values))
    yield Answer("Genie, told k", True, Genie(k).fit_predict(values))


def _indicators(text: pd.DataFrame) -> Iterator[np.ndarray]:
    for _, column in text.items():
        yield np.where(column.isna().to_numpy()[:, None], np.nan, pd.get_dummies(column))


def imputed(table: Table, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the scaled numbers and 0/1 indicators after KNNImputer, and the numbers unscaled."""
    frame, scaler = pd.DataFrame(table), SCALERS[scaling]()
    numbers = frame.select_dtypes("number").to_numpy(float)
    scaled = scaler.fit_transform(numbers) if numbers.size else numbers
    encoded = np.hstack([scaled, *_indicators(frame.select_dtypes(exclude="number"))])
    filled = KNNImputer(keep_empty_features=True).fit_transform(encoded.astype(np.float32))
    own = filled[:, : numbers.shape[1]].astype(float)
    return filled.astype(float), scaler.inverse_transform(own) if numbers.size else own


def _latent_classes(table: Table, k: int) -> Iterator[Answer]:
    """Run StepMix on the observed values, with Gaussian and categorical items."""
    frame = pd.DataFrame(table)
    frame = frame.loc[:, frame.nunique() > 1]
    is_category = (frame.dtypes == "object") | (frame.nunique() <= FEW_VALUES)
    numbers, categories = frame.loc[:, ~is_category], frame.loc[:, is_category]
    items = {}
    if numbers.size:
        items["continuous_nan"] = scale(numbers.to_numpy(float))
    if categories.size:
        items["categorical_nan"] = categories.rank(method="dense").to_numpy() - 1
    layout = {model: {"model": model, "n_columns": v.shape[1]} for model, v in items.items()}
    values = np.hstack([*items.values()])
    yield from _mixtures("StepMix", partial(stepmix, measurement=layout), values, k)


def of_table(table: Table, k: int) -> Iterator[Answer]:
    """Run every peer on a table with gaps whose true number of clusters is `k`."""
    for scaling in SCALERS:
        name = f"{scaling}, KNNImputer"
        values, numbers = imputed(table, scaling)
        if isinstance(table, np.ndarray):
            yield Answer(name, False, filled=numbers)
        for answer in of_points(values, k):
            yield answer._replace(method=f"{name}, {answer.method}")
        yield Answer(f"{name}, UMAP, HDBSCAN", False, _hdbscan(_umap(values)))
    yield from _latent_classes(table, k)

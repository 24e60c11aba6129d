"""The pipelines that people use today. Each sees z-scored columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from stepmix import StepMix

#: The numbers of clusters among which a peer that is not told k chooses.
CHOICES = range(2, 16)
#: The rows on which it chooses; the chosen model is then fitted to all rows.
CHOICE_ROWS = 1500


class Answer(NamedTuple):
    """What one method made of one table: labels, filled values, or both."""

    method: str
    told_k: bool
    labels: np.ndarray | None = None
    filled: np.ndarray | None = None


def _kmeans(k: int, n_init: int = 10) -> KMeans:
    return KMeans(k, n_init=n_init, random_state=0)


def _gaussians(k: int, table: np.ndarray) -> GaussianMixture:
    shape = "full" if table.shape[1] < len(table) else "diag"
    return GaussianMixture(k, covariance_type=shape, reg_covar=1e-4, random_state=0)


def stepmix(k: int) -> StepMix:
    """Return StepMix for values with gaps, set to stop when GaussianMixture would."""
    return StepMix(
        k, measurement="continuous_nan", max_iter=100, abs_tol=1e-3, random_state=0, progress_bar=0
    )


def _clusterings(table: np.ndarray, k: int) -> Iterator[tuple[str, bool, np.ndarray]]:
    some = np.random.default_rng(0).permutation(table)[:CHOICE_ROWS]
    by_silhouette = max(
        CHOICES, key=lambda c: silhouette_score(some, _kmeans(c, 2).fit_predict(some))
    )
    by_bic = min([1, *CHOICES], key=lambda c: _gaussians(c, table).fit(some).bic(some))
    yield "KMeans", True, _kmeans(k).fit_predict(table)
    yield "KMeans by silhouette", False, _kmeans(by_silhouette).fit_predict(table)
    yield "GaussianMixture", True, _gaussians(k, table).fit_predict(table)
    yield "GaussianMixture by BIC", False, _gaussians(by_bic, table).fit_predict(table)


def answers(table: np.ndarray, k: int) -> Iterator[Answer]:
    """Run every peer on a table with gaps whose true number of clusters is `k`."""
    scaler = StandardScaler()
    scaled = scaler.fit_transform(table)
    imputers = {
        "mean fill": SimpleImputer(keep_empty_features=True),
        "KNNImputer": KNNImputer(keep_empty_features=True),
        "IterativeImputer": IterativeImputer(
            keep_empty_features=True,
            n_nearest_features=64,
            skip_complete=True,
            random_state=0,
        ),
    }
    for name, imputer in imputers.items():
        filled = imputer.fit_transform(scaled)
        yield Answer(name, False, filled=scaler.inverse_transform(filled))
        for method, told_k, labels in _clusterings(filled, k):
            yield Answer(f"{name}, {method}", told_k, labels)
        if name == "KNNImputer":
            density = HDBSCAN(max(8, len(table) // 60), min_samples=5, copy=True)
            yield Answer(f"{name}, HDBSCAN", False, density.fit_predict(filled))
    varying = scaled[:, np.nanstd(scaled, axis=0) > 0]
    yield Answer("StepMix", True, stepmix(k).fit(varying).predict(varying))

"""Tables with no clusters, on which every split is a false alarm."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
import pandas as pd

from flatdist import FlatClustering
from jobs.accuracy.gaps import Table, hide

SIZES = (200, 2000, 20_000)


def _gaussian(rng: np.random.Generator, n: int) -> np.ndarray:
    """Ten columns of unit variance, over half of which comes from two common factors."""
    loadings = np.vstack([rng.normal(size=(2, 10)), np.eye(10)])
    return rng.normal(size=(n, 12)) @ (loadings / np.linalg.norm(loadings, axis=0))


def _categories(rng: np.random.Generator, n: int) -> pd.DataFrame:
    columns = {
        f"q{j}": rng.choice(list("abcdef"[:levels]), n, p=rng.dirichlet([3] * levels))
        for j, levels in enumerate((2, 2, 3, 3, 4, 4, 5, 6))
    }
    return pd.DataFrame(columns, dtype=object)


CLOUDS: dict[str, Callable[[np.random.Generator, int], Table]] = {
    "Gaussian": _gaussian,
    "skewed": lambda rng, n: np.exp(_gaussian(rng, n)),
    "Likert": lambda rng, n: np.rint(3.3 + 1.2 * _gaussian(rng, n)).clip(1, 5),
    "box": lambda rng, n: rng.random((n, 5)),
    "categories": _categories,
}


def run(
    clouds: Iterable[str], gaps: Iterable[str], seeds: range, sizes: Iterable[int] = SIZES
) -> pd.DataFrame:
    """Return the number of clusters that flatdist finds in each run. Each seed is a new cloud."""
    runs = []
    for cloud, n, pattern, seed in product(clouds, sizes, gaps, seeds):
        table = hide(CLOUDS[cloud](np.random.default_rng([seed, n]), n), pattern, seed)
        runs.append(
            (cloud, n, pattern, seed, FlatClustering(random_state=seed).fit(table).n_clusters_)
        )
    return pd.DataFrame(runs, columns=["table", "rows", "gaps", "seed", "clusters"])


def show(runs: pd.DataFrame) -> None:
    """Print the rate of false alarms, by cloud and size."""
    splits = runs.assign(split=runs["clusters"] > 1)
    shares = splits.pivot_table("split", "table", "rows", margins=True, margins_name="all")
    print(f"\nShare of {len(runs)} runs that split\n{shares.round(3).to_string()}")

"""The main job on other shapes, types and layouts, against the k-means pipelines."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from flatdist import FlatClustering
from flatdist.dashboard.blobs import Blobs
from jobs.speed.contest import Contest
from jobs.speed.rows import K_MEANS, Given, ari, ours, table
from jobs.synthetic import flats_through_balls

#: By name: the table, its rows, and the form in which it is handed over.
SHAPES = {
    "4 columns": (Blobs(4, spread=15), 2_000_000, np.asarray),
    "1,000 columns": (Blobs(1000), 200_000, np.asarray),
    "2 clusters": (Blobs(n_clusters=2), 2_000_000, np.asarray),
    "200 clusters": (Blobs(n_clusters=200), 2_000_000, np.asarray),
    "overlapping clusters": (Blobs(spread=0.9), 2_000_000, np.asarray),
    "5% missing": (Blobs(missing=0.05), 2_000_000, np.asarray),
    "60% missing": (Blobs(missing=0.6), 2_000_000, np.asarray),
    "float64": (Blobs(seed=1), 2_000_000, np.float64),
    "column-major": (Blobs(seed=2), 2_000_000, np.asfortranarray),
    "DataFrame": (Blobs(seed=3), 2_000_000, pd.DataFrame),
}


@contextmanager
def _balls(n: int) -> Iterator[Given]:
    yield Given(
        *flats_through_balls([max(20, int(n * s)) for s in (0.8, 0.15, 0.04, 0.008, 0.002)]), 5
    )


@contextmanager
def _fitted(n: int) -> Iterator[tuple[Given, FlatClustering]]:
    with table(Blobs(), n) as given:
        yield given, FlatClustering().fit(given.X)


def contests(scale: float) -> Iterator[Contest]:
    for name, (blobs, rows, form) in SHAPES.items():
        n = int(rows * scale)
        yield Contest(f"{name}, {n:,} rows", partial(table, blobs, n, form), ours, K_MEANS, ari)
    n = int(20_000 * scale)
    yield Contest(f"{n:,} general flats, which no peer takes", partial(_balls, n), ours, {}, ari)
    yield Contest(
        f"one full pass over {100 * n:,} rows, against reading them once on one core",
        partial(_fitted, 100 * n),
        lambda given: given[1].predict(given[0].X),
        {"numpy.fmax.reduce": lambda given: np.fmax.reduce(given[0].X, axis=None)},
        lambda given, labels: ari(given[0], labels) if np.ndim(labels) else np.nan,
        target=1,
    )

"""DBSCAN and DeLi. Quality is the share of items whose core status agrees with an exact count."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import sklearn.cluster
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from sklearn.datasets import make_blobs

from flatdist import DBSCAN, DeLi, Lines
from jobs.speed import tracks
from jobs.speed.contest import Contest

MIN_SAMPLES, CARDINALITY, ALPHA = 10, 5, 1.0
#: By dimension, the number of points.
SIZES = {2: 1_000_000, 3: 1_000_000, 8: 200_000, 32: 50_000}
#: The spread of points that all lie within eps of each other.
CROWDS = {"duplicates": 0.0, "huge eps": 1.0}


class Points(NamedTuple):
    X: np.ndarray
    eps: float


@contextmanager
def _points(n: int, d: int) -> Iterator[Points]:
    """Twenty blobs in 5% noise, with an eps at which 85% of the points are core."""
    rng = np.random.default_rng(0)
    X = make_blobs(n, d, centers=20, center_box=(-30, 30), random_state=d)[0]
    X[: n // 20] = rng.uniform(-35, 35, (n // 20, d))
    X = rng.permutation(X)
    yield Points(X, np.quantile(cKDTree(X).query(X[:300], MIN_SAMPLES)[0][:, -1], 0.85))


@contextmanager
def _dense_blobs(n: int) -> Iterator[Points]:
    yield Points(make_blobs(n, 2, centers=12, center_box=(0, 2000), random_state=0)[0], 8.0)


def _core_agreement(given: Points, core: np.ndarray) -> float:
    some = np.arange(0, len(given.X), 1 + len(given.X) // 2000)
    counts = cKDTree(given.X).query_ball_point(given.X[some], given.eps, return_length=True)
    return np.mean(np.isin(some, core) == (counts >= MIN_SAMPLES))


def _ours(given: Points) -> np.ndarray:
    return DBSCAN(given.eps, MIN_SAMPLES).fit(given.X).core_sample_indices_


def _scikit(given: Points) -> np.ndarray:
    model = sklearn.cluster.DBSCAN(given.eps, min_samples=MIN_SAMPLES, n_jobs=-1)
    return model.fit(given.X).core_sample_indices_


def _wang_gu_shun(given: Points) -> np.ndarray:
    import dbscan

    return np.flatnonzero(dbscan.DBSCAN(given.X, given.eps, MIN_SAMPLES)[1])


@contextmanager
def _segments(n: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    start = rng.random((n, 2)) * (2 * n) ** 0.5
    yield np.stack([start, start + rng.normal(size=(n, 2))], axis=1)


def _deli(ends: np.ndarray) -> np.ndarray:
    lines = Lines.segments(ends[:, 0], ends[:, 1])
    return DeLi(ALPHA, cardinality=CARDINALITY).fit(lines).core_sample_indices_


def _shapely(ends: np.ndarray) -> np.ndarray:
    import shapely

    shapes = shapely.linestrings(ends)
    i, j = shapely.STRtree(shapes).query(shapes, "dwithin", ALPHA)
    core = np.bincount(i) >= CARDINALITY
    linked = core[i] & core[j]
    connected_components(coo_array((linked[linked], (i[linked], j[linked])), shape=[len(ends)] * 2))
    return np.flatnonzero(core)


SHAPELY = {"Shapely STRtree, SciPy": _shapely}


@contextmanager
def _crowd(n: int, d: int, spread: float) -> Iterator[Points]:
    """Points that are all neighbours: duplicates, or a cloud with a huge eps."""
    yield Points(spread * np.random.default_rng(0).normal(size=(n, d)), 1e3)


@contextmanager
def _diagonals(n: int) -> Iterator[np.ndarray]:
    """Long parallel lines, whose boxes all overlap, with five neighbours each on average."""
    start = np.outer(np.random.default_rng(0).random(n), [1, -1]) * n / 4
    yield np.stack([start, start + n], axis=1)


def _cores_of_diagonals(ends: np.ndarray, core: np.ndarray) -> float:
    across = ends[:, 0, :1] * 2**0.5
    counts = cKDTree(across).query_ball_point(across, ALPHA, return_length=True)
    return np.mean(np.isin(np.arange(len(ends)), core) == (counts >= CARDINALITY))


def _hard_cases(scale: float) -> Iterator[Contest]:
    """Inputs with n² neighbours or overlapping boxes, each at two sizes to show how time grows.

    A peer that lists the pairs runs only where they fit in memory.
    """
    for d, (kind, spread), size in product((2, 5, 20), CROWDS.items(), (250_000, 1_000_000)):
        n = max(500, int(size * scale))
        yield Contest(
            f"DBSCAN, {n:,} × {d}, {kind}",
            partial(_crowd, n, d, spread),
            _ours,
            {},
            lambda given, core: len(core) / len(given.X),
        )
    for size, peers in ((5_000, SHAPELY), (125_000, {}), (500_000, {})):
        n = max(200, int(size * scale))
        name = f"DeLi, {n:,} long diagonals"
        yield Contest(name, partial(_diagonals, n), _deli, peers, _cores_of_diagonals, target=3)


def contests(scale: float) -> Iterator[Contest]:
    for d, size in SIZES.items():
        n = max(500, int(size * scale))
        peers = {"scikit-learn": _scikit} | ({"dbscan": _wang_gu_shun} if d <= 20 else {})
        yield Contest(f"DBSCAN, {n:,} × {d}", partial(_points, n, d), _ours, peers, _core_agreement)
    n = int(180_000 * scale)
    peers = {"dbscan": _wang_gu_shun}
    yield Contest(
        f"DBSCAN, {n:,} in dense blobs", partial(_dense_blobs, n), _ours, peers, _core_agreement
    )
    n = int(500_000 * scale)
    yield Contest(
        f"DeLi, {n:,} segments",
        partial(_segments, n),
        _deli,
        SHAPELY,
        lambda ends, core: 1 - len(np.setxor1d(core, _shapely(ends))) / len(ends),
        target=3,
    )
    yield from tracks.contests(scale)
    yield from _hard_cases(scale)

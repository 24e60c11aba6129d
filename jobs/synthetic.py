"""Generated data with known clusters, for the experiments, the benchmarks and the tests."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from flatdist import Flats, Lines
from flatdist.columns.encoding import least_variances
from flatdist.density.graph import Graph
from flatdist.mixture.levels import Levels
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Sample
from flatdist.pairs.partners import nearest_points
from jobs.accuracy.tables import HELD_OUT, TUNING

#: The real tables whose classes shape the large benchmarks.
CLASS_TABLES = ("penbased", "texture", "satimage", "wdbc", "segment")


def with_gaps(values: np.ndarray, share: float, seed: int = 0) -> np.ndarray:
    """Hide a share of the cells at random."""
    hidden = np.random.default_rng([seed, 1]).random(values.shape, np.float32) < share
    return np.where(hidden, values.dtype.type(np.nan), values)


def _gaussians(
    means: np.ndarray, roots: Iterable[np.ndarray], truth: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw row i from N(means[c], RᵀR), where c = truth[i] and R is the c-th of `roots`."""
    values = np.empty((len(truth), means.shape[1]), np.float32)
    ends = np.bincount(truth, minlength=len(means)).cumsum()
    members = np.split(np.argsort(truth, kind="stable"), ends[:-1])
    for rows, mean, root in zip(members, means, roots, strict=True):
        values[rows] = mean + rng.standard_normal((len(rows), len(root)), np.float32) @ root
    return values


def correlated(
    n: int, d: int, k: int, seed: int = 0, hidden: float = 0.25
) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 rows of k clearly separate clusters, with gaps, and their clusters.

    Each cluster has its own random axes, along which its spread falls tenfold and has a mean
    square of 1. The centres have a spread of 6. Each column is then put in its own unit.
    """
    rng = np.random.default_rng(seed)
    spreads = np.geomspace(1, 0.1, d)[:, None]
    spreads /= np.sqrt(np.mean(spreads**2))
    units = 10 ** rng.uniform(-2, 3, d)
    means = (6 * rng.normal(size=(k, d)) + rng.uniform(-50, 50, d)) * units
    roots = (spreads * np.linalg.qr(rng.normal(size=(d, d)))[0] * units for _ in range(k))
    truth = rng.permutation(n) % k
    return with_gaps(_gaussians(means, roots, truth, rng), hidden, seed), truth


def with_text(
    n: int, d: int, n_text: int, k: int, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return `correlated` as a frame, with text columns in which each cluster favours one level."""
    X, truth = correlated(n, d, k, seed)
    frame, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng([seed, 2])
    levels = np.array(["north", "south", "east", "west", "centre", "abroad"], object)
    for j in range(n_text):
        text = np.where(rng.random(n) < 0.7, rng.choice(levels, k)[truth], rng.choice(levels, n))
        frame[f"text{j}"] = np.where(rng.random(n) < 0.25, None, text)
    return frame, truth


def class_gaussians(name: str, n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 rows like those of a numeric table, a quarter hidden, and their classes.

    Each class keeps its share, mean and full covariance. A ridge of 0.01% of each column's variance
    keeps a class from being flat.
    """
    rng = np.random.default_rng(seed)
    values, classes = (TUNING | HELD_OUT)[name]()
    complete = ~np.isnan(values).any(axis=1)
    values, classes = values[complete], np.unique(classes[complete], return_inverse=True)[1]
    values = values[:, np.ptp(values, axis=0) > 0]
    groups = [values[classes == c] for c in range(classes.max() + 1)]
    ridge = np.diag(1e-4 * values.var(axis=0))
    means = np.array([group.mean(axis=0) for group in groups])
    roots = (np.linalg.cholesky(np.cov(group.T) + ridge).T for group in groups)
    truth = rng.choice(classes, n)
    return with_gaps(_gaussians(means, roots, truth, rng), 0.25, seed), truth


def flats_through(points: np.ndarray, k: int, rng: np.random.Generator) -> Flats:
    """Lay a random k-dimensional flat through each point."""
    return Flats.from_basis(points, rng.normal(size=(len(points), k, points.shape[1])))


def in_unit_ball(n: int, d: int, rng: np.random.Generator) -> np.ndarray:
    """Draw points uniformly from the unit ball."""
    directions = rng.normal(size=(n, d))
    radii = rng.random((n, 1)) ** (1 / d)
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii


def flats_through_balls(sizes: list[int], d: int = 30, seed: int = 0) -> tuple[Flats, np.ndarray]:
    """Return flats of dimension d / 3 through far-apart unit balls, and each one's ball."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = 20 * rng.normal(size=(len(sizes), d))[truth] + in_unit_ball(len(truth), d, rng)
    return flats_through(points, d // 3, rng), truth


def convex_lines(n: int = 150, seed: int = 0) -> Lines:
    """Short segments in three round clouds."""
    rng = np.random.default_rng(seed)
    centres = np.array([[0, 0], [120, 20], [50, 110]])[np.arange(n) % 3]
    start = centres + 20 * in_unit_ball(n, 2, rng)
    return Lines.segments(start, start + 6 * rng.normal(size=(n, 2)))


def doughnut_lines(n: int = 400, seed: int = 0) -> Lines:
    """Short segments in a ring, around a cloud of more."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, n)
    radii = np.where(np.arange(n) % 4, rng.uniform(90, 110, n), rng.uniform(0, 25, n))
    start = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return Lines.segments(start, start + 5 * rng.normal(size=(n, 2)))


def sample_of(values: np.ndarray, codes: np.ndarray | None = None) -> Sample:
    """Wrap numbers, and perhaps one category's (n, 1) codes, as they are for a mixture to fit."""
    values = np.ascontiguousarray(values, np.float32)
    codes = np.empty((len(values), 0), np.int32) if codes is None else codes.astype(np.int32)
    starts = np.array([0, *codes.max(axis=0) + 1])
    levels = Levels.of(codes, starts, np.zeros(codes.shape[1], bool))
    weights = (
        np.ones(len(values), np.float32),
        np.ones(values.shape[1] + starts[-1] + 1, np.float32),
    )
    return Sample(Rows(values, codes), weights[0], least_variances(values), levels, weights[1])


def graph_of(points: np.ndarray) -> Graph:
    """Link complete rows as a search does."""
    points = np.ascontiguousarray(points, np.float32)
    return Graph(points, *nearest_points(points))

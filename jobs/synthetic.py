"""Generated data with known clusters, for the experiments, the benchmarks and the tests."""

import numpy as np

from flatdist import Flats, Lines


def with_gaps(values: np.ndarray, share: float, seed: int = 0) -> np.ndarray:
    """Hide a share of the cells at random."""
    hidden = np.random.default_rng([seed, 1]).random(values.shape, np.float32) < share
    return np.where(hidden, values.dtype.type(np.nan), values)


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

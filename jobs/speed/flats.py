"""General flats, which only flatdist clusters, and their midpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from flatdist import Flats, midpoints
from jobs.speed.contest import Contest
from jobs.speed.rows import ari, drawn, ours
from jobs.synthetic import flats_through_balls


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
    n, pairs = int(20_000 * scale), max(60, int(2000 * scale))
    sizes = [max(20, int(n * share)) for share in (0.8, 0.15, 0.04, 0.008, 0.002)]
    yield Contest(
        f"{sum(sizes):,} general flats", partial(drawn, flats_through_balls, sizes), ours, {}, ari
    )
    for d in (9, 30, 90):
        yield Contest(
            f"{pairs:,} pairs of flats in {d} dimensions; quality is −log₁₀ of the difference",
            partial(_equations, pairs, d),
            lambda given: midpoints(*given[2:])[0],
            {"numpy.linalg.lstsq": _lstsq},
            lambda given, points: -np.log10(abs(points - _lstsq(given)).max() + 1e-16),
            target=20,
        )

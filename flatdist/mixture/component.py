"""One bell of the mixture, with covariance diag(noise) + loadings loadingsᵀ."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

#: Most factors in a component. A row costs about d r² / 2 operations for each component.
MAX_RANK = 16
#: Up to this many columns a full eigendecomposition is quicker than subspace iteration.
MAX_EXACT_COLUMNS = 48
#: The first factor must stand this far above the largest eigenvalue of pure noise.
FIRST_FACTOR_MARGIN = 1.1
#: Later factors need this share of that edge's distance, since weak ones still help to mend.
EDGE = 0.5
#: The least share of a column's variance that is noise, which bounds the condition number.
MIN_NOISE_SHARE = 1e-3


class Component(NamedTuple):
    centre: np.ndarray  #: (d,)
    noise: np.ndarray  #: (d,)
    loadings: np.ndarray  #: (d, r)
    #: The number of rows that it stands for.
    size: float

    @property
    def variance(self) -> np.ndarray:
        return self.noise + np.square(self.loadings).sum(axis=1)

    def gap_to(self, point: np.ndarray) -> float:
        """Return the squared Mahalanobis distance to a complete point."""
        step, weighted = point - self.centre, self.loadings.T / self.noise
        pull = weighted @ step
        inner = np.eye(len(pull)) + weighted @ self.loadings
        return max(0.0, float(step / self.noise @ step - pull @ np.linalg.solve(inner, pull)))


class Scatter(NamedTuple):
    """The sum of squares roots rootsᵀ + diag(extra) of `size` rows about their centre."""

    roots: np.ndarray  #: (d, m)
    extra: np.ndarray  #: (d,)
    size: float

    @classmethod
    def of(cls, component: Component, size: float) -> "Scatter":
        """Return what `size` rows of a component would give."""
        return cls(component.loadings * float(size) ** 0.5, component.noise * float(size), size)

    @property
    def diagonal(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.roots, self.roots) + self.extra


def pool(parts: Sequence[Scatter]) -> Scatter:
    """Add up sums of squares."""
    roots, extra, sizes = zip(*parts, strict=True)
    return Scatter(np.hstack(roots), np.sum(extra, axis=0), sum(sizes))


def fit(centre: np.ndarray, scatter: Scatter, floor: np.ndarray | float, round_: bool) -> Component:
    """Keep the factors of the correlation matrix that rise above the Marchenko–Pastur edge.

    `floor` is added to the noise. A `round_` component has the same variance in every direction.
    """
    d, size = len(centre), float(scatter.size)
    variance = scatter.diagonal / size + floor
    loadings = np.empty((d, 0), np.float32)
    if round_:
        variance = np.full(d, variance.mean())
    elif d > 1 and scatter.roots.size:
        spread = np.sqrt(variance, dtype=np.float32)[:, None]
        ratio = (d / size) ** 0.5
        edge = FIRST_FACTOR_MARGIN * (1 + ratio) ** 2
        values, vectors = _leading(scatter.roots / (spread * size**0.5), edge)
        if values.size:
            rest = np.maximum(d - values.cumsum(), 0) / (d - np.arange(1, len(values) + 1))
            rank = max(1, int(np.cumprod(values > rest * (1 + EDGE * ratio) ** 2).sum()))
            strength = np.maximum(values[:rank] - rest[rank - 1] * (1 + EDGE * ratio), 0)
            loadings = spread * vectors[:, :rank] * np.sqrt(strength)
    noise = variance - np.square(loadings).sum(axis=1)
    noise = np.maximum(noise, np.maximum(MIN_NOISE_SHARE * variance, floor))
    return Component(
        np.asarray(centre, np.float32),
        np.asarray(noise, np.float32),
        np.asarray(loadings, np.float32),
        size,
    )


def _leading(roots: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the top eigenpairs of roots rootsᵀ with a unit diagonal, if any exceeds `edge`."""
    d = len(roots)
    if d <= MAX_EXACT_COLUMNS:
        matrix = roots @ roots.T
        matrix.flat[:: d + 1] = 1
        with suppress(np.linalg.LinAlgError):  # a tenth of the cost, where there is no factor
            np.linalg.cholesky(edge * np.eye(d) - matrix)
            return matrix[0, :0], matrix[:, :0]
        values, vectors = np.linalg.eigh(matrix)
    else:
        rest = 1 - np.einsum("ij,ij->i", roots, roots)[:, None]
        image = roots @ signs(MAX_RANK + 4, roots.shape[1]).T + signs(MAX_RANK + 4, d).T / d
        for _ in range(3):
            basis = np.linalg.qr(image)[0]
            image = roots @ (roots.T @ basis) + rest * basis
        values, turn = np.linalg.eigh(basis.T @ image)
        vectors = basis @ turn
    top = slice(-1, -1 - min(MAX_RANK, d - 1) * int(values[-1] > edge), -1)
    return values[top], vectors[:, top]


@cache
def _signs(length: int) -> np.ndarray:
    return np.asarray(
        np.random.default_rng(0).integers(2, size=(length, MAX_RANK + 4)) * 2 - 1, np.float32
    ).T


def signs(n_rows: int, n_columns: int) -> np.ndarray:
    """Return fixed random ±1, for probing a matrix without forming it."""
    return _signs(1 << n_columns.bit_length())[:n_rows, :n_columns].copy()


def blend(parts: Sequence[Component], round_: bool, between: bool = True) -> Component:
    """Return one component for the rows of several: of them all, or only of their mean shape."""
    sizes = np.array([part.size for part in parts], np.float32)
    centres = np.column_stack([part.centre for part in parts])
    centre = centres @ sizes / sizes.sum()
    scatters = [Scatter.of(part, part.size) for part in parts]
    if between:
        scatters.append(Scatter((centres - centre[:, None]) * np.sqrt(sizes), 0 * centre, 0))
    blended = fit(centre, pool(scatters), 0.0, round_)
    least = np.min([part.noise for part in parts], axis=0)
    return blended._replace(noise=np.maximum(blended.noise, least))

"""Standardised flats, and what a component says of them given only what is known of each."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from flatdist.geometry.lanes import cholesky, count_known, masked_distances, substitute
from flatdist.geometry.pairs import across
from flatdist.mixture.component import Component, signs

_triangle = cache(np.tril_indices)


class Incomplete:
    """Axis-parallel flats, held by column: `values` is (d, n) float32 with NaN."""

    #: Whether components must have the same variance in every direction.
    round = False

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.n_columns = values, len(values)

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, rows: np.ndarray) -> Incomplete:
        return Incomplete(self.values.take(rows, axis=1))

    @property
    def flats(self) -> np.ndarray:
        """The same flats in the form of `flatdist.geometry.pairs`."""
        return np.ascontiguousarray(self.values.T)

    @cached_property
    def n_known(self) -> np.ndarray:
        """The number of directions that each flat fixes."""
        return count_known(self.values)

    @cached_property
    def known(self) -> np.ndarray:
        return (self.values == self.values).astype(np.float32)

    @cached_property
    def _zeroed(self) -> np.ndarray:
        return np.fmax(self.values, 0) + np.fmin(self.values, 0)

    def offsets(self, centre: np.ndarray) -> np.ndarray:
        """Return the (d, n) steps from a point to the nearest point of each flat."""
        return (self._zeroed - centre[:, None]) * self.known

    def diagonal_distances(self, centres: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return (K, n) squared distances from K centres, in units of their noise alone."""
        return masked_distances(self.values, centres, 1 / noise)

    def sum_known(self, by_column: np.ndarray) -> np.ndarray:
        """Sum (K, d) terms over each flat's known directions, giving (K, n)."""
        return by_column @ self.known

    def hidden_share(self, weights: np.ndarray) -> np.ndarray:
        """Return the weight of the rows that are free along each column."""
        return np.maximum(weights.sum() - self.known @ weights, 0)


class General:
    """Flats in general position. They carry no units of their own, so components are round."""

    round = True

    def __init__(self, flats: np.ndarray) -> None:
        self.flats, self.n_columns = flats, flats.shape[2]

    def __len__(self) -> int:
        return len(self.flats)

    def __getitem__(self, rows: np.ndarray) -> General:
        return General(self.flats[rows])

    @cached_property
    def n_known(self) -> np.ndarray:
        free = np.einsum("ijk,ijk->i", self.flats[:, 1:], self.flats[:, 1:])
        return self.n_columns - np.rint(free).astype(np.int32)

    def offsets(self, centre: np.ndarray) -> np.ndarray:
        return np.asarray(across(self.flats[:, :1] - centre, self.flats[:, 1:])[:, 0].T, np.float32)

    def diagonal_distances(self, centres: np.ndarray, noise: np.ndarray) -> np.ndarray:
        origins, points = self.flats[:, 0], np.asarray(centres, np.float64)
        along = (self.flats.reshape(-1, self.n_columns) @ points.T).reshape(
            len(self), self.flats.shape[1], len(points)
        )
        squares = np.square(origins).sum(axis=1)[:, None] + np.square(points).sum(axis=1)
        squares -= 2 * along[:, 0] + np.square(along[:, 1:]).sum(axis=1)
        return np.ascontiguousarray(np.maximum(squares, 0).T / noise[:, :1], np.float32)

    def sum_known(self, by_column: np.ndarray) -> np.ndarray:
        return by_column[:, :1] * np.asarray(self.n_known, np.float32)

    def hidden_share(self, weights: np.ndarray) -> np.ndarray:
        return np.full(self.n_columns, weights @ (1 - self.n_known / self.n_columns), np.float32)


Rows = Incomplete | General


class Conditional:
    """A component seen through each flat's known directions, by the Woodbury identity.

    With W the loadings and Ψ the noise on those directions, each row factorises I + Wᵀ Ψ⁻¹ W.
    """

    def __init__(self, rows: Rows, component: Component) -> None:
        self.rows, self.component = rows, component
        self.rank = component.loadings.shape[1]
        self._weighted = component.loadings.T / component.noise
        if self.rank:
            first, second = _triangle(self.rank)
            self._factors = rows.sum_known(self._weighted[first] * component.loadings.T[second])
            cholesky(self._factors, self.rank)

    def _whitened(self, offsets: np.ndarray) -> np.ndarray:
        return substitute(self._factors, self._weighted @ offsets, False)

    def distances(self, centre: np.ndarray) -> np.ndarray:
        """Return the squared Mahalanobis distance from a point to each flat."""
        offsets = self.rows.offsets(centre)
        distances = (1 / self.component.noise) @ np.square(offsets)
        if self.rank:
            distances -= np.square(self._whitened(offsets)).sum(axis=0)
        return np.maximum(distances, 0)

    def log_volumes(self) -> np.ndarray:
        """Return what the factors add to the log-determinant of each flat's covariance."""
        pivots = np.arange(self.rank) * (np.arange(self.rank) + 3) // 2
        return -2 * np.log(self._factors[pivots]).sum(axis=0)

    def _along_gaps(self, factor_values: np.ndarray) -> np.ndarray:
        assert isinstance(self.rows, Incomplete)
        steps = self.component.loadings @ substitute(self._factors, factor_values, True)
        return steps * (1 - self.rows.known)

    def expected_offsets(self) -> np.ndarray:
        """Return the (d, n) steps from the centre to the likeliest point of each flat."""
        offsets = self.rows.offsets(self.component.centre)
        return offsets + self._along_gaps(self._whitened(offsets)) if self.rank else offsets

    def wobble(self) -> np.ndarray:
        """Draw a (d, n) step for each flat with the covariance that its factors leave open."""
        return self._along_gaps(signs(self.rank, len(self.rows)))

    def wobbles(self) -> Iterator[np.ndarray]:
        """Yield steps whose squares add up to exactly that variance."""
        for unit in np.eye(self.rank, dtype=np.float32):
            yield self._along_gaps(unit[:, None].repeat(len(self.rows), axis=1))

"""Encoded rows and flats, as a mixture sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import across
from flatdist.mixture import factors as kernels
from flatdist.mixture.factors import Factors


@dataclass(frozen=True, eq=False)
class Rows:
    """Axis-parallel flats: rows with gaps."""

    values: np.ndarray  #: (n, d) float32 standardised numbers, NaN for a gap
    codes: np.ndarray  #: (n, q) int32 levels, L for a gap

    #: Whether components must have the same variance in every direction.
    spherical = False

    @classmethod
    def of(cls, values: np.ndarray) -> Rows:
        """Wrap flats that have no coded columns."""
        codes = np.empty((len(values), 0), np.int32)
        if values.ndim == 3:
            return GeneralFlats(values, codes)
        return Rows(np.ascontiguousarray(values, np.float32), codes)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> Rows:
        return replace(self, values=self.values[rows], codes=self.codes[rows])

    @property
    def n_columns(self) -> int:
        return self.values.shape[-1]

    @cached_property
    def n_known(self) -> np.ndarray:
        """The number of directions that each flat fixes."""
        return _weigh_known(self.values, np.ones(self.n_columns, np.float32))

    def freedom(self, weights: np.ndarray) -> np.ndarray:
        """Return `n_known`, with each column counted by its weight."""
        return self.n_known if (weights == 1).all() else _weigh_known(self.values, weights)

    def mahalanobis(
        self, candidates: np.ndarray, factors: Factors, weights: np.ndarray
    ) -> np.ndarray:
        """See `factors.mahalanobis`."""
        return kernels.mahalanobis(self.values, candidates, factors, weights)

    def moments(
        self,
        candidates: np.ndarray,
        shares: np.ndarray,
        pulls: np.ndarray,
        factors: Factors,
        full: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `factors.moments`."""
        return kernels.moments(self.values, candidates, shares, pulls, factors, full)

    def conditional(
        self, rows: np.ndarray, factors: Factors, c: int, normals: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """See `factors.conditional`."""
        return kernels.conditional(self.values, rows.astype(np.int32), factors, c, normals)

    def quadratic(self, terms: np.ndarray) -> np.ndarray:
        """Return the (n, K) sums over known directions of (K, 3, d) terms in x², x and 1."""
        return _powers(self.values) @ terms.reshape(len(terms), -1).T


class GeneralFlats(Rows):
    """Flats in general position, (n, 1 + k, d). They have no units, so components are spherical."""

    spherical = True

    @cached_property
    def n_known(self) -> np.ndarray:
        free = np.einsum("ijk,ijk->i", self.values[:, 1:], self.values[:, 1:])
        return np.asarray(self.n_columns - np.rint(free), np.float32)

    def _offsets(self, rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Return the (m, d) steps from the centres to the nearest points of some flats."""
        flats = self.values[rows]
        return across(flats[:, :1] - centres[..., None, :], flats[:, 1:])[:, 0]

    def mahalanobis(
        self, candidates: np.ndarray, factors: Factors, weights: np.ndarray
    ) -> np.ndarray:
        out = np.zeros((2, *candidates.shape), np.float32)
        for slot, own in enumerate(candidates):
            rows = np.flatnonzero(own >= 0)
            noise, offsets = (
                factors.noise[own[rows], 0],
                self._offsets(rows, factors.centres[own[rows]]),
            )
            out[0, slot, rows] = np.square(offsets).sum(axis=1) / noise
            out[1, slot, rows] = self.n_known[rows] * np.log(noise)
        return out

    def moments(
        self,
        candidates: np.ndarray,
        shares: np.ndarray,
        pulls: np.ndarray,
        factors: Factors,
        full: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        sums = np.zeros((4, *factors.centres.shape), np.float32)
        for c, centre in enumerate(factors.centres):
            slots, rows = np.nonzero(candidates == c)
            offsets, pull = self._offsets(rows, centre), pulls[slots, rows]
            known = self.n_known[rows] / self.n_columns
            sums[0, c], sums[1, c] = pull @ offsets, pull @ np.square(offsets)
            sums[2, c], sums[3, c] = shares[slots, rows] @ known, pull @ known
        return sums, np.zeros((len(factors.centres), 0, 0), np.float32)

    def conditional(
        self, rows: np.ndarray, factors: Factors, c: int, normals: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        offsets = self._offsets(rows, factors.centres[c])
        return offsets, 0 * offsets, 1 - np.square(self.values[rows, 1:]).sum(axis=1)

    def quadratic(self, terms: np.ndarray) -> np.ndarray:
        precisions = terms[:, 0, 0].astype(float)
        centres = terms[:, 1] / (-2 * precisions[:, None])
        along = self.values @ centres.T
        squares = np.square(self.values[:, 0]).sum(axis=1)[:, None] + np.square(centres).sum(axis=1)
        squares -= 2 * along[:, 0] + np.square(along[:, 1:]).sum(axis=1)
        return np.asarray(
            squares * precisions - self.n_known[:, None] * np.log(precisions), np.float32
        )


@kernel
def _weigh_known(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = np.empty(len(values), np.float32)
    for i in range(len(values)):
        total = np.float32(0)
        for j in range(len(weights)):
            total += weights[j] if values[i, j] == values[i, j] else np.float32(0)
        totals[i] = total
    return totals


@kernel
def _powers(values: np.ndarray) -> np.ndarray:
    """Return (n, 3 d): x², x and 1 for each known cell, and zeros for each gap."""
    n, d = values.shape
    out, zero, one = np.empty((n, 3 * d), np.float32), np.float32(0), np.float32(1)
    for i in range(n):
        row, squares, plain, known = values[i], out[i, :d], out[i, d : 2 * d], out[i, 2 * d :]
        for j in range(d):
            known[j] = one if row[j] == row[j] else zero
        for j in range(d):
            plain[j] = row[j] if row[j] == row[j] else zero
        for j in range(d):
            squares[j] = plain[j] * plain[j]
    return out

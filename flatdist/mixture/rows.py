"""Encoded rows and flats, as a mixture sees them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flatdist.columns.blocks import take_rows
from flatdist.geometry.jit import kernel
from flatdist.geometry.pairs import across
from flatdist.geometry.select import least_columns
from flatdist.geometry.simd import LANES, load, load_some, splat, total, where
from flatdist.mixture import factors as kernels
from flatdist.mixture.shortlist import Terms, among_all
from flatdist.mixture.solver import Factors


@dataclass(frozen=True, eq=False)
class Rows:
    """Axis-parallel flats: rows with gaps."""

    values: np.ndarray  #: (n, d) float32 standardised numbers, NaN for a gap
    codes: np.ndarray  #: (n, q) int32 levels, L for a gap

    #: Whether components must have the same variance in every direction.
    spherical = False
    #: EM weighs the rows as under a t with at least these degrees of freedom.
    least_dof = 0.0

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
        return replace(self, values=take_rows(self.values, rows), codes=take_rows(self.codes, rows))

    @property
    def n_columns(self) -> int:
        return self.values.shape[-1]

    @cached_property
    def n_known(self) -> np.ndarray:
        """The number of directions that each flat fixes."""
        return _weigh_known(self.values, np.ones(self.n_columns, np.float32))

    @property
    def n_told(self) -> np.ndarray:
        """The numbers of which anything is known."""
        return self.n_known

    @property
    def rough(self) -> Rows:
        """The rows with a first guess wherever something is known of a gap."""
        return self

    def freedom(self, weights: np.ndarray) -> np.ndarray:
        """Return `n_known`, with each column counted by its weight."""
        return self.n_known if (weights == 1).all() else _weigh_known(self.values, weights)

    def mahalanobis(
        self, candidates: np.ndarray, factors: Factors, weights: np.ndarray, usual: float = 0.0
    ) -> np.ndarray:
        """See `factors.mahalanobis`."""
        return kernels.mahalanobis(self.values, candidates, factors, weights, float(usual))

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

    def offsets(self, components: np.ndarray, factors: Factors) -> np.ndarray:
        """Return the (n, d) expected steps to the flats from their (n,) components' centres."""
        return kernels.offsets(self.values, components.astype(np.int32)[None], factors)

    def shortlist(self, terms: Terms, length: int, reach: float) -> np.ndarray:
        """See `shortlist.among_all`."""
        return among_all(self.values, self.codes, terms, length, reach)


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
        self, candidates: np.ndarray, factors: Factors, weights: np.ndarray, usual: float = 0.0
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

    def offsets(self, components: np.ndarray, factors: Factors) -> np.ndarray:
        return self._offsets(np.arange(len(self)), factors.centres[components])

    def shortlist(self, terms: Terms, length: int, reach: float) -> np.ndarray:
        slopes = terms.numbers[:, 0, 0].astype(float)
        centres = -terms.numbers[:, 1, : self.n_columns] / slopes[:, None]
        along = self.values @ centres.T
        squares = np.square(self.values[:, 0]).sum(axis=1)[:, None] + np.square(centres).sum(axis=1)
        squares -= 2 * along[:, 0] + np.square(along[:, 1:]).sum(axis=1)
        costs = squares * slopes**2 + self.n_known[:, None] * terms.numbers[:, 2, 0]
        costs = np.where(costs < costs.min(axis=1, keepdims=True) + reach, costs, np.inf)
        found = np.ascontiguousarray(least_columns(costs.astype(np.float32), length).T)
        found[0].clip(0, out=found[0])  # costs may overflow
        return found[: max(1, (found >= 0).any(axis=1).sum())]


@kernel
def _weigh_known(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    (n, d), totals = values.shape, np.empty(len(values), np.float32)
    padded = np.zeros(d + LANES, np.float32)
    for j in range(d):
        padded[j] = weights[j]
    for i in range(n):
        sums = splat(0.0)
        for j in range(0, d, LANES):
            some = load_some(values, i * d + j, d - j)
            sums += where(some == some, load(padded, j), 0)
        totals[i] = total(sums)
    return totals

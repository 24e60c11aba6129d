"""Rows in which some gaps are known to lie within limits.

    p(row | component) = p(known numbers) P(bounded numbers within their limits | known numbers)

Given the factors, the numbers are independent. So expectation propagation (Minka, 2001) gives that
probability, by replacing each limit with the normal term that has the same effect on the factors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import exact_kernel, kernel
from flatdist.mixture import factors as kernels
from flatdist.mixture.rows import Rows
from flatdist.mixture.shortlist import Terms
from flatdist.mixture.solver import Factors

#: A limit this many standard deviations off is taken as a value, as its tail would underflow.
FAR = 25.0
#: A first guess lies this far beyond its limit, in standardised units. The conditional mean does
#: worse in the search, since it comes from one component's guess at what it has never seen.
BEYOND = 0.5


class Solved(NamedTuple):
    """For n rows, each under one component."""

    #: (n,), the log-probability of the limits
    chances: np.ndarray
    #: (2, n, d), the normal mean and variance of each bounded number, given all but its own limits
    free: np.ndarray
    #: (2, n, d), the same within its limits. Other cells hold the row's value, and 0.
    within: np.ndarray


@dataclass(frozen=True, eq=False)
class BoundedRows(Rows):
    #: (n, 2, d) float32, the least and the greatest value of each gap, and ∓∞ in other cells
    limits: np.ndarray

    # A t's weights would ignore the limits, and so widen a component further at every step.
    least_dof = 1e6

    def __getitem__(self, rows: np.ndarray | slice) -> BoundedRows:
        return BoundedRows(self.values[rows], self.codes[rows], self.limits[rows])

    @cached_property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.limits).any(axis=1)

    @property
    def n_told(self) -> np.ndarray:
        return self.n_known + self.bounded.sum(axis=1, dtype=np.float32)

    @cached_property
    def rough(self) -> Rows:
        """The rows with each bounded gap near its inner limit, unless it may be a usual value."""
        low, high = self.limits[:, 0], self.limits[:, 1]
        nearest = np.float32(0).clip(low, high)
        guesses = (nearest + BEYOND * np.sign(nearest)).clip(low, high)
        return Rows(np.where(nearest != 0, guesses, self.values), self.codes)

    def solved(
        self, components: np.ndarray, factors: Factors, weights: np.ndarray | None = None
    ) -> Solved:
        """Solve each row under its component, unless that is −1."""
        weights = np.ones(self.n_columns, np.float32) if weights is None else weights
        own = components.astype(np.int32)
        return Solved(*_propagate(self.values, self.limits, own, factors, weights))

    def mahalanobis(
        self, candidates: np.ndarray, factors: Factors, weights: np.ndarray, usual: float = 0.0
    ) -> np.ndarray:
        out = super().mahalanobis(candidates, factors, weights, usual)
        out[1] -= 2 * np.array([self.solved(own, factors, weights).chances for own in candidates])
        return out

    def moments(
        self,
        candidates: np.ndarray,
        shares: np.ndarray,
        pulls: np.ndarray,
        factors: Factors,
        full: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Count each bounded number as known at its mean, and add its variance."""
        parts, spreads = [], np.zeros(factors.centres.shape, np.float32)
        for slot, own in enumerate(candidates):
            means, variances = self.solved(own, factors).within
            one = slice(slot, slot + 1)
            parts.append(kernels.moments(means, own[None], shares[one], pulls[one], factors, full))
            np.add.at(spreads, own, pulls[slot, :, None] * variances)
        sums, products = (np.sum(own, axis=0) for own in zip(*parts, strict=True))
        sums[1] += spreads
        if full:
            np.einsum("kii->ki", products)[:] += spreads
        return sums, products

    def offsets(self, components: np.ndarray, factors: Factors) -> np.ndarray:
        means = self.solved(components, factors).within[0]
        return Rows(means, self.codes).offsets(components, factors)

    def shortlist(self, terms: Terms, length: int, reach: float) -> np.ndarray:
        return self.rough.shortlist(terms, length, reach)


@exact_kernel
def truncated(low: float, high: float) -> tuple[float, float, float]:
    """Return the log-probability, mean and variance of a standard normal within two limits."""
    sign = -1.0 if low > -high else 1.0  # since only the lower tail can be computed exactly
    low, high = min(sign * low, sign * high), max(sign * low, sign * high)
    mass = (math.erfc(-high / 2**0.5) - math.erfc(-low / 2**0.5)) / 2
    if high < -FAR or high - low < FAR**-3:
        width = min(high - low, 1 / max(abs(high), 1.0)) + FAR**-9
        return math.log(width / (2 * math.pi) ** 0.5) - high**2 / 2, sign * high, FAR**-6
    low, high = max(low, -2 * FAR), min(high, 2 * FAR)
    first = math.exp(-(low**2) / 2) / (2 * math.pi) ** 0.5 / mass
    last = math.exp(-(high**2) / 2) / (2 * math.pi) ** 0.5 / mass
    variance = 1 + low * first - high * last - (first - last) ** 2
    return math.log(mass), sign * (first - last), min(max(variance, FAR**-6), 1.0)


@kernel
def along(
    weights: np.ndarray, score: np.ndarray, covariance: np.ndarray, gain: np.ndarray
) -> tuple[float, float]:
    """Return the mean and variance of weights · factors, and put their covariances in `gain`."""
    mean = variance = 0.0
    for a in range(len(score)):
        total = 0.0
        for b in range(len(score)):
            total += covariance[a, b] * weights[b]
        gain[a] = total
        mean += weights[a] * score[a]
        variance += weights[a] * total
    return mean, max(variance, 0.0)


@kernel
def update(
    score: np.ndarray, covariance: np.ndarray, gain: np.ndarray, pull: float, precision: float
) -> None:
    """Take Kalman's step. For a known number, `pull` is its surprise times the `precision`."""
    for a in range(len(score)):
        score[a] += gain[a] * pull
        for b in range(len(score)):
            covariance[a, b] -= gain[a] * precision * gain[b]


@kernel
def _propagate(
    values: np.ndarray,
    limits: np.ndarray,
    components: np.ndarray,
    factors: Factors,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """See `Solved`. The first sweep over a row's limits gives their probability, the second the
    moments. A limit's term is exp(shift u − precision u² / 2), with u the factors' part."""
    (n, d), loadings = values.shape, np.ascontiguousarray(factors.loadings.transpose(0, 2, 1))
    chances, free = np.zeros(n), np.zeros((2, n, d), np.float32)
    within, shifts, precisions = np.zeros((2, n, d), np.float32), np.empty(d), np.empty(d)
    within[0] = values
    for i, c in enumerate(components):
        gaps = np.flatnonzero((limits[i, 0] > -np.inf) | (limits[i, 1] < np.inf))
        if c < 0 or not len(gaps):
            continue
        rank, centre = factors.ranks[c], factors.centres[c]
        score, covariance, gain = np.zeros(rank), np.eye(rank), np.empty(rank)
        for j in range(d):
            shifts[j] = precisions[j] = 0
            if values[i, j] == values[i, j]:
                mean, variance = along(loadings[c, j], score, covariance, gain)
                precision = 1 / (variance + factors.noise[c, j] / weights[j])
                pull = (values[i, j] - centre[j] - mean) * precision
                update(score, covariance, gain, pull, precision)
        for sweep in range(2):
            for gap in gaps:
                j = int(gap)
                now, spread = along(loadings[c, j], score, covariance, gain)
                left = max(1 - precisions[j] * spread, 1e-9)  # without the limit's own term:
                mean, variance = (now - shifts[j] * spread) / left, spread / left
                total = variance + factors.noise[c, j] / weights[j]
                unit, middle = np.sqrt(total), centre[j] + mean
                chance, step, share = truncated(
                    (limits[i, 0, j] - middle) / unit, (limits[i, 1, j] - middle) / unit
                )
                chances[i] += chance * (sweep == 0)
                free[0, i, j], free[1, i, j] = middle, total
                within[0, i, j], within[1, i, j] = middle + unit * step, total * share
                scale = total - variance * (1 - share)
                precision, shift = (1 - share) / scale, (unit * step + mean * (1 - share)) / scale
                more, pull = precision - precisions[j], shift - shifts[j]
                damping = 1 / max(1 + more * spread, 1e-9)
                update(score, covariance, gain, (pull - more * now) * damping, more * damping)
                precisions[j], shifts[j] = precision, shift
    return chances, free, within

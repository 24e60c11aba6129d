"""The rows that a mixture is fitted to, and the space in which they are searched."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from flatdist.mixture.levels import Levels
from flatdist.mixture.rows import Rows

#: A category takes at most this many directions of the search space.
CATEGORY_DIRECTIONS = 8


class Family(Enum):
    """How a component's numbers vary together."""

    #: Latent classes: each has its own variances, and no correlations.
    INDEPENDENT = "independent"
    #: Factor analysers that stay close to a common one. Ranks are chosen from the data.
    POOLED = "pooled"
    #: Factor analysers with shapes of their own, for thin data or for many rows.
    FREE = "free"

    def prior_rows(self, n_columns: int, sizes: np.ndarray) -> float:
        """Return λ, the weight of the common scale matrix, for components of these sizes."""
        if self is Family.INDEPENDENT:
            return 5.0
        return 2.0 if self is Family.FREE else 8 * n_columns + 0.4 * sizes.mean()


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Rows
    weights: np.ndarray  #: (n,) float32, with a mean near 1
    floor: np.ndarray  #: (d,), the least variance of each number
    levels: Levels
    column_weights: np.ndarray  #: see `Mixture.column_weights`

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> Sample:
        return replace(self, rows=self.rows[rows], weights=self.weights[rows])

    def with_numbers(self, values: np.ndarray, floor: np.ndarray) -> Sample:
        """Put other numbers, each with the weight 1, beside the same codes."""
        weights = np.r_[np.ones(len(floor), np.float32), self.column_weights[len(self.floor) :]]
        rows = Rows(np.ascontiguousarray(values, np.float32), self.rows.codes)
        return Sample(rows, self.weights, floor, self.levels, weights)

    def allowed(self, family: Family) -> Family:
        """Return the family, or the independent one if the rows can have no correlations."""
        return family if self.rows.n_columns > 1 and not self.rows.spherical else Family.INDEPENDENT

    def families(self, family: Family) -> list[Family]:
        """Return a family and the independent one, if they differ on these rows."""
        return list(dict.fromkeys([self.allowed(family), Family.INDEPENDENT]))

    @property
    def n_values(self) -> np.ndarray:
        """How many numbers and codes each row has."""
        return self.rows.n_told + (self.rows.codes < len(self.levels.shares)).sum(axis=1)

    def with_codes(self, kept: np.ndarray) -> Sample:
        """Keep only the coded columns that a (q,) mask marks."""
        widths, d = np.diff(self.levels.starts), len(self.floor)
        own, starts = np.repeat(kept, widths), np.cumsum([0, *widths[kept]])
        places = np.append(own.cumsum() - 1, starts[-1]).astype(np.int32)
        rows = replace(self.rows, codes=np.ascontiguousarray(places[self.rows.codes[:, kept]]))
        levels = Levels(starts, self.levels.shares[own], self.levels.scores[own])
        weights = self.column_weights[np.r_[np.ones(d, bool), own, True]]
        return Sample(rows, self.weights, self.floor, levels, weights)

    @property
    def stretch(self) -> np.ndarray:
        """What the search space multiplies each number by."""
        return np.sqrt(self.column_weights[: len(self.floor)])

    def flats(self, units: float | np.ndarray = 1.0) -> np.ndarray:
        """Return the rows as flats of the search space, whose first d directions are the numbers.

        An ordinal lies at its score, and a category's levels at the corners of a simplex, both
        times `units`, which may be one for each coded column.
        """
        if self.rows.spherical:
            return self.rows.values
        parts = [self.rows.values * self.stretch]
        columns = self.rows.codes.T, self.levels.starts, self._placed(units)
        for codes, start, corners in zip(*columns, strict=False):
            gap = np.full(corners.shape[1], np.nan)
            parts.append(np.vstack([corners, gap])[np.minimum(codes - start, len(corners))])
        return np.ascontiguousarray(np.hstack(parts, dtype=np.float32))

    def steps(self, units: float | np.ndarray) -> np.ndarray:
        """Return the usual step between tied or coded values in each direction of `flats`."""
        coded = [
            np.full(corners.shape[1], np.ptp(corners) / (len(corners) - 1 if ordered else 1))
            for corners, ordered in zip(self._placed(units), self.levels.ordered, strict=True)
        ]
        return np.concatenate([np.sqrt(2 * np.pi * self.floor) * self.stretch, *coded])

    def _placed(self, units: float | np.ndarray) -> list[np.ndarray]:
        starts, shares, scores = self.levels
        scales = units * self.column_weights[len(self.floor) + starts[:-1]] ** 0.5
        return [
            _corners(shares[start:stop], scores[start:stop]) * scale
            for start, stop, scale in zip(starts, starts[1:], scales, strict=False)
        ]


def _corners(shares: np.ndarray, scores: np.ndarray) -> np.ndarray:
    if scores[0]:
        return scores[:, None].copy()
    corners = np.eye(len(shares))[:, shares * len(shares) > 0.01]
    if (width := corners.shape[1]) == 2:
        corners = (corners[:, :1] - corners[:, 1:]) / 2**0.5
    elif width > CATEGORY_DIRECTIONS:
        signs = np.random.default_rng(0).choice([-1, 1], (width, CATEGORY_DIRECTIONS))
        corners = corners @ signs / CATEGORY_DIRECTIONS**0.5
    return corners - shares @ corners


def without_copies(rows: Rows) -> np.ndarray:
    """Return the rows to keep if most rows are repeated: copies are no new evidence.

    Each row keeps its share, so a row that is repeated far more than the others still stands out.
    Rows of codes alone repeat by chance, and are all kept.
    """
    if not rows.n_columns:
        return np.arange(len(rows))
    keys = content_keys(rows)
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    divisor = max(1, min(int(np.median(counts)), len(rows) // 100))
    return np.sort(order[(np.arange(len(rows)) - firsts.repeat(counts)) % divisor == 0])


def content_keys(rows: Rows) -> np.ndarray:
    """Return a number for each row that follows from its contents alone."""
    values = rows.rough.values.reshape(len(rows), -1)
    cells = np.hstack(
        [np.where(values == values, values, np.float32(np.pi)), rows.codes], dtype=float
    )
    return np.einsum("ij,j->i", cells, np.random.default_rng(0).normal(size=cells.shape[1]))

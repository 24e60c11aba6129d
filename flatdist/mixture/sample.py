"""The rows that a mixture is fitted to, and the space in which they are searched."""

from __future__ import annotations

import zlib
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

    def join(self, *others: Sample) -> Sample:
        """Append rows that are encoded alike."""
        fields = [(own.rows.values, own.rows.codes, own.weights) for own in (self, *others)]
        values, codes, weights = map(np.concatenate, zip(*fields, strict=True))
        return replace(self, rows=replace(self.rows, values=values, codes=codes), weights=weights)

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.rows.codes.tobytes(), zlib.crc32(self.rows.values.tobytes()))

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
        return self.rows.n_known + (self.rows.codes < len(self.levels.shares)).sum(axis=1)

    @property
    def known(self) -> np.ndarray:
        """(n, d + q) float32: 1 for each number and code that a row has."""
        values = self.rows.values[:, 0] if self.rows.spherical else self.rows.values
        return np.hstack(
            [values == values, self.rows.codes < len(self.levels.shares)], dtype=np.float32
        )

    def within(self, columns: np.ndarray) -> Sample:
        """Hide all numbers and codes but those that a (d + q,) mask marks."""
        if columns.all():
            return self
        numbers, codes = np.split(columns, [self.rows.n_columns])
        gap = np.int32(len(self.levels.shares))
        rows = Rows(
            np.where(numbers, self.rows.values, np.float32(np.nan)),
            np.where(codes, self.rows.codes, gap),
        )
        return replace(self, rows=rows)

    @property
    def stretch(self) -> np.ndarray:
        """What the search space multiplies each number by."""
        return np.sqrt(self.column_weights[: len(self.floor)])

    def flats(self, unit: float = 1.0) -> np.ndarray:
        """Return the rows as flats of the search space, whose first d directions are the numbers.

        An ordinal lies at its score, and a category's levels at the corners of a simplex, both
        times `unit`.
        """
        if self.rows.spherical:
            return self.rows.values
        parts, levels = [self.rows.values * self.stretch], self.levels
        for codes, start, stop in zip(
            self.rows.codes.T, levels.starts, levels.starts[1:], strict=False
        ):
            corners = _corners(levels.shares[start:stop], levels.scores[start:stop])
            corners *= unit * self.column_weights[len(self.floor) + start] ** 0.5
            gap = np.full(corners.shape[1], np.nan)
            parts.append(np.vstack([corners, gap])[np.minimum(codes - start, stop - start)])
        return np.ascontiguousarray(np.hstack(parts, dtype=np.float32))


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
    values = rows.values.reshape(len(rows), -1)
    cells = np.hstack(
        [np.where(values == values, values, np.float32(np.pi)), rows.codes], dtype=float
    )
    return np.einsum("ij,j->i", cells, np.random.default_rng(0).normal(size=cells.shape[1]))

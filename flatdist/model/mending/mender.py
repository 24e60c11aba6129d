"""The average of mixtures that fills the gaps of features."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flatdist.model.mending.member import Expected, Member, level_spans
from flatdist.model.mending.relations import obeying
from flatdist.model.mending.scope import Scope
from flatdist.model.mending.support import Support
from flatdist.model.model import Model
from flatdist.model.pool import POOL_ROWS

#: Steps of this size spread any first few draws evenly over the members.
GOLDEN = (5**0.5 - 1) / 2


def generator(features: np.ndarray, seed: int, number: int, first_row: int) -> np.random.Generator:
    """A block does not know its place in the table, so its contents tell it from the others."""
    return np.random.default_rng([seed, number, first_row, zlib.crc32(features.tobytes())])


@dataclass(frozen=True, eq=False)
class Mender:
    #: The clusters' own mixture, then the finer ones.
    members: tuple[Member, ...]
    #: (M,), the members' shares of each expected value, and of the drawn tables
    weights: np.ndarray
    draw_weights: np.ndarray
    scope: Scope
    #: (K,), the components of the first member that the others have seen too few rows of
    rare: np.ndarray
    #: (F,), the values that each feature was fitted to
    n_known: np.ndarray
    #: (F,), what predicted variances are multiplied by
    inflation: np.ndarray
    #: (M, F), a member's draw becomes 0 within this distance of it
    zero_radii: np.ndarray
    #: See `relations_of`.
    relations: np.ndarray

    @classmethod
    def plain(
        cls, model: Model, support: Support, scope: Scope, n_known: np.ndarray, rare: np.ndarray
    ) -> Mender:
        """Mend from the clusters' mixture alone."""
        member, ones = (
            Member(model.schema, model.encoding, model.mixture, support),
            np.ones(len(n_known)),
        )
        rest = ones, 0 * ones[None], np.empty((0, len(ones) + 1))
        return cls((member,), np.ones(1), np.ones(1), scope, rare, n_known, *rest)

    @classmethod
    def without_rows(cls, model: Model) -> Mender:
        """Mend from what a model remembers, if it was saved with no mender or fitted to flats."""
        n_known = np.full(len(model.schema.features), min(model.mixture.sizes.sum(), POOL_ROWS))
        support, scope = Support.without_rows(model), Scope.without_rows(model.schema)
        return cls.plain(model, support, scope, n_known, np.zeros(len(model.mixture), bool))

    @property
    def support(self) -> Support:
        return self.members[0].support

    @cached_property
    def spans(self) -> dict[int, slice]:
        return level_spans(self.members[0].schema)

    def _in_rare_clusters(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the rows that must come from the first member, unless all do."""
        if weights[0] == 1 or not self.rare.any():
            return np.empty(0, np.intp)
        base = self.members[0]
        return np.flatnonzero(self.rare[base.mixture.near(base.rows(features)).likeliest])

    def expected(self, features: np.ndarray, squares: bool = False) -> Expected:
        total = None
        for m in np.flatnonzero(self.weights):
            own = self.members[m].expected(features, squares)
            for part, before in zip(own, total or (0, 0), strict=True):
                if self.weights[m] < 1:
                    part *= self.weights[m]
                    part += before
            total = own
        assert total is not None
        if len(rows := self._in_rare_clusters(features, self.weights)):
            total.moments[:, rows], total.chances[rows] = self.members[0].expected(
                features[rows], squares
            )
        return total

    def settled(self, expected: Expected, features: np.ndarray) -> np.ndarray:
        """Give each gap the possible value nearest to its mean, or the likeliest level."""
        filled = self.support.settle(expected.moments[0], features)
        for f, span in self.spans.items():
            gaps = np.isnan(features[:, f])
            filled[gaps, f] = expected.chances[gaps, span].argmax(axis=1)
        return obeying(filled, np.isnan(features), self.relations, self.support)

    def uncertainty(self, expected: Expected, filled: np.ndarray) -> np.ndarray:
        """Return the root of each fill's expected squared error, or a level's chance of error."""
        mean, square = expected.moments
        variances = np.maximum(square - mean**2, 0) * self.inflation
        errors = (
            np.sqrt(variances + (self.support.relative(filled) - mean) ** 2) * self.support.unit
        )
        for f, span in self.spans.items():
            errors[:, f] = 1 - expected.chances[:, span].max(axis=1)
        return errors

    def drawn(self, features: np.ndarray, seed: int, number: int, first_row: int) -> np.ndarray:
        """Fill the gaps of some rows for the drawn table with this `number`."""
        start = np.random.default_rng(seed).random()
        m = int(
            np.searchsorted(self.draw_weights.cumsum()[:-1], (start + number * GOLDEN) % 1, "right")
        )
        rng = generator(features, seed, number, first_row)

        def by(m: int, features: np.ndarray) -> np.ndarray:
            parameters = np.random.default_rng([seed, number, 1])
            relative = self.members[m].drawn(features, self.n_known, parameters, rng)
            filled = self.support.settle(relative, features, drawn=True)
            if self.zero_radii[m].any():
                filled[np.isnan(features) & (abs(filled) <= self.zero_radii[m])] = 0
            return filled

        filled = by(m, features)
        if len(rows := self._in_rare_clusters(features, np.arange(len(self.members)) == m)):
            filled[rows] = by(0, features[rows])
        return obeying(filled, np.isnan(features), self.relations, self.support)

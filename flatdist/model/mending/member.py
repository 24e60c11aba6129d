"""One mixture of the average, and what it expects or draws in a row's gaps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from flatdist.columns.encoding import Encoding
from flatdist.columns.schema import Kind, Schema
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.posterior import Posterior
from flatdist.mixture.rows import Rows
from flatdist.model.mending.conditional import MAX_SLOPES, Domain, draw_gaps, gap_moments
from flatdist.model.mending.support import Support
from flatdist.model.model import encoded

#: A component with a lower probability than this does not shape a row's fills.
NEGLIGIBLE = 0.005
#: The most deviates that one drawn error of the parameters takes.
MAX_DEVIATES = 2**17
#: Parameters err as if fitted to this share of their rows, since those rows have gaps too.
EFFECTIVE_SHARE = 0.5
#: The finer mixtures cut numbers off at this many standard deviations.
CUTOFF = 20.0


class Expected(NamedTuple):
    """What is expected in the gaps of n rows. Known cells hold anything."""

    #: (1 or 2, n, F): the means of `Support.relative` values, and perhaps of their squares
    moments: np.ndarray
    #: (n, levels), each category's chances, side by side
    chances: np.ndarray


def level_spans(schema: Schema) -> dict[int, slice]:
    """Return each category's columns of `Expected.chances`, by feature."""
    sizes = {f: len(c.levels) for f, c in enumerate(schema.features) if c.kind == Kind.CATEGORY}
    ends = np.cumsum([0, *sizes.values()])
    return {f: slice(ends[place], ends[place + 1]) for place, f in enumerate(sizes)}


@dataclass(frozen=True, eq=False)
class Member:
    #: The table's, or `unwarped()` if the mixture takes skewed columns in their own units.
    schema: Schema
    encoding: Encoding
    mixture: Mixture
    support: Support
    #: Standardised numbers are cut off here.
    cutoff: float = np.inf

    def rows(self, features: np.ndarray) -> Rows:
        """Encode finite features."""
        rows = encoded(features, self.schema, self.encoding)
        assert rows is not None
        if self.cutoff < np.inf:
            rows.values.clip(-self.cutoff, self.cutoff, out=rows.values)
        return rows

    @cached_property
    def _plain(self) -> np.ndarray:
        """The numbers that are not indicators."""
        return np.flatnonzero(self.encoding.indicates < 0)

    @cached_property
    def _indicators(self) -> dict[int, np.ndarray]:
        """By feature, the numbers that indicate a category's levels."""
        columns, indicating = self.encoding.columns, self.encoding.indicates >= 0
        return {f: np.flatnonzero(columns == f) for f in np.unique(columns[indicating])}

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `warps` of `gap_moments`, and the slope and intercept that make means relative."""
        encoding, skewed = self.encoding, self.schema.skewed[self.encoding.columns]
        columns = [self.schema.features[f] for f in encoding.columns]
        slopes = np.where(skewed, [column.knee for column in columns], encoding.scale)
        origins = np.where(skewed, [column.origin for column in columns], encoding.offset)
        return (
            np.array([encoding.scale, encoding.offset]) * skewed,
            slopes / self.support.unit[encoding.columns],
            self.support.relative(origins, encoding.columns),
        )

    def _scales(self, posterior: Posterior) -> np.ndarray:
        """Return the (C, n) ratios of a t distribution's conditional variance to its scale."""
        dof = np.float32(self.mixture.dof)
        return (dof + posterior.distances) / np.maximum(dof + posterior.freedom - 2, 1)

    def expected(self, features: np.ndarray, squares: bool = False) -> Expected:
        rows, encoding, spans = self.rows(features), self.encoding, level_spans(self.schema)
        posterior, (warps, slopes, intercepts) = self.mixture.near(rows), self._units
        shares = posterior.responsibilities * (posterior.responsibilities > NEGLIGIBLE)
        shares /= shares.sum(axis=0)
        candidates = np.where(shares > 0, posterior.candidates, np.int32(-1))
        numbers, scales = np.zeros((1 + squares, *rows.values.shape)), self._scales(posterior)
        gap_moments(rows.values, candidates, shares, scales, self.mixture.factors, warps, numbers)
        chances = np.zeros((len(rows), max((span.stop for span in spans.values()), default=0)))
        for f, own in self._indicators.items():
            found = (numbers[0][:, own] * encoding.scale[own] + encoding.offset[own]).clip(1e-9, 1)
            chances[:, spans[f].start + encoding.indicates[own]] = found
            if len(own) == 1:
                chances[:, spans[f].start] = 1 - found[:, 0]
        if squares:
            numbers[1] = (
                slopes * (slopes * numbers[1] + 2 * intercepts * numbers[0]) + intercepts**2
            )
        numbers[0] *= slopes
        numbers[0] += intercepts
        moments = self._by_feature(numbers)
        if len(encoding.coded):
            slots, own = np.nonzero(shares)
            places, shape = (own, candidates[slots, own]), (len(rows), len(self.mixture))
            levels = csr_array((shares[slots, own], places), shape) @ np.exp(self.mixture.levels)
            for f, span in zip(encoding.coded, encoding.spans, strict=True):
                if f in spans:
                    chances[:, spans[f]] = levels[:, span][:, :-1]
                else:
                    values = self.support.relative(encoding.levels[span], f)
                    moments[:, :, f] = (
                        np.array([values, values**2])[: 1 + squares] @ levels[:, span].T
                    )
        for span in spans.values():
            chances[:, span] /= chances[:, span].sum(axis=1, keepdims=True)
        return Expected(moments, chances)

    def _by_feature(self, numbers: np.ndarray) -> np.ndarray:
        """Turn (…, d) into (…, F). A feature that is no plain number gets any column."""
        places = np.zeros(len(self.schema.features), np.intp)
        places[self.encoding.columns[self._plain]] = self._plain
        if not numbers.shape[-1]:
            return np.zeros((*numbers.shape[:-1], len(places)))
        return numbers.take(places, axis=-1, mode="clip")

    @cached_property
    def _domain(self) -> Domain:
        encoding, limits, points = self.encoding, [], []
        for j, f in enumerate(encoding.columns):
            marks = np.r_[self.support.limits[:, f], self.support.points_of(f)]
            marks = np.array([0.0, 1, 0, 1]) if encoding.indicates[j] >= 0 else marks
            marks = self.schema.features[f].warp(marks) / 2 - encoding.offset[j] / 2
            marks = (marks / encoding.scale[j] * 2).clip(-1e30, 1e30)
            limits.append(np.sort(marks[:2]))
            points.append(np.sort(marks[2:]))
        order = np.argsort(encoding.columns, kind="stable")
        ordered = encoding.columns[order]
        return Domain(
            np.ascontiguousarray(np.reshape(limits, (-1, 2)).T),
            np.cumsum([0, *map(len, points)]),
            np.concatenate([[], *points]),
            order,
            np.searchsorted(ordered, ordered, "right") - np.arange(len(order)),
        )

    def drawn(
        self,
        features: np.ndarray,
        n_known: np.ndarray,
        parameters: np.random.Generator,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return (n, F) `Support.relative` draws for the gaps. Known cells hold anything.

        Each feature's parameters err as if fitted to its `n_known` rows. The errors come from
        `parameters`, which must start in the same state for all rows of a table.
        """
        rows, encoding, mixture = self.rows(features), self.encoding, self.mixture
        posterior, own = mixture.near(rows), np.arange(len(rows))
        counts = np.outer(mixture.sizes / mixture.sizes.sum(), EFFECTIVE_SHARE * n_known)
        typical = counts.min(axis=1) + 1
        odds = (parameters.gamma(typical) / typical)[posterior.candidates]
        slots = choose((odds * posterior.responsibilities).T, rng)
        chosen, scales = posterior.candidates[slots, own], self._scales(posterior)[slots, own]
        width = mixture.factors.loadings.shape[1] + MAX_SLOPES + 2
        deviates = parameters.standard_normal(min(width * (counts.size + 2), MAX_DEVIATES + width))
        errors = np.ascontiguousarray(counts[:, encoding.columns] + rows.n_columns + 3), deviates
        numbers = draw_gaps(rows.values, chosen, scales, mixture.factors, self._domain, errors, rng)
        warps, slopes, intercepts = self._units
        for j in np.flatnonzero(warps[0]):
            numbers[:, j] = np.sinh((warps[0, j] * numbers[:, j] + warps[1, j]).clip(-100, 100))
        relative = self._by_feature(numbers * slopes + intercepts)
        for f, own in self._indicators.items():
            set_ = numbers[:, own] * encoding.scale[own] + encoding.offset[own] > 0.5
            relative[:, f] = self.support.relative(set_ @ encoding.indicates[own], f)
        for f, span in zip(encoding.coded, encoding.spans, strict=True):
            gaps = np.flatnonzero(np.isnan(features[:, f]))
            span = slice(span.start, span.stop - (self.schema.features[f].kind == Kind.CATEGORY))
            weights = np.exp(mixture.levels[:, span]) * (counts[:, f, None] + 2)
            weights = parameters.gamma(weights) + 1e-9 * weights
            levels = encoding.levels[span][choose(weights[chosen[gaps]], rng)]
            relative[gaps, f] = self.support.relative(levels, f)
        return relative


def choose(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a column for each row, in proportion to its weight."""
    totals = weights.cumsum(axis=1)
    return (totals < (1 - rng.random((len(totals), 1))) * totals[:, -1:]).sum(axis=1)

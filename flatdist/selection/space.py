"""The space in which a sample is searched: the columns that tell something, each by its weight."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from flatdist.columns.encoding import MIN_VARIANCE, UNITS
from flatdist.columns.relevance import relevance, without_copied_columns
from flatdist.mixture.reduction import MAX_COLUMNS, is_wide, principal_scores
from flatdist.mixture.sample import Sample

#: Rows from which columns are weighed.
SURVEYED = 4096
#: All but this share of a number's values at each end span at most `UNITS`. A column that is nearly
#: always the same would otherwise be stretched the most.
TAIL = 0.005
#: How far apart the levels of a code lie, against the numbers.
CODE_UNIT = 1.25
#: Tied and coded values get normal noise of this share of their step, so that no step alone is a
#: valley. More blurs the groups that several codes agree on.
JITTER = 0.4


@dataclass(frozen=True, eq=False)
class Space:
    #: (n,), each row's place in the sample that was laid out
    numbers: np.ndarray
    #: The rows in all of the table's columns.
    whole: Sample
    #: The same in the columns that count, and in principal components if those are many.
    sample: Sample
    #: The same again with codes as directions, and with ties broken.
    flats: np.ndarray
    #: What was added to the flats to break the ties.
    jitter: np.ndarray
    #: (d,), which of the table's numbers count
    counted: np.ndarray
    #: Whether a category or a yes/no is related to another column.
    related_category: bool

    @classmethod
    def of(cls, whole: Sample) -> Space:
        """Lay out rows that are in random order, but for those with too few values that count."""
        d, codes = whole.rows.n_columns, whole.rows.codes[:SURVEYED]
        if whole.rows.spherical:
            still = np.zeros((len(whole), d), np.float32)
            everyone = np.arange(len(whole))
            return cls(everyone, whole, whole, whole.rows.values, still, np.ones(d, bool), False)
        values = without_copied_columns(whole.rows.rough.values, SURVEYED)
        codes = np.where(codes < len(whole.levels.shares), codes, np.nan)
        weights, blanks, related = relevance(values[:SURVEYED], codes)
        counted, coded = np.split(weights > 0, [d])
        values = np.where(values == blanks, np.nan, values)[:, counted]
        sample = _scaled(whole, values, counted, weights[:d][counted]).with_codes(coded)
        # A row with a single value lies close to too many others, and would form groups by column.
        rows = np.flatnonzero(sample.n_values >= np.clip(np.median(sample.n_values), 1, 2))
        whole, sample = whole[rows], sample[rows]
        if is_wide(sample):
            scores = principal_scores(sample.rows.values * sample.stretch)
            sample = sample.with_numbers(scores, np.full(scores.shape[1], MIN_VARIANCE, np.float32))
        units = CODE_UNIT * np.sqrt(weights[d:][coded])
        flats, steps = sample.flats(units), sample.steps(units)
        if flats.shape[1] > 2 * MAX_COLUMNS:
            flats, steps = principal_scores(flats), np.zeros(1)
        noise = np.random.default_rng(0).standard_normal(flats.shape, np.float32)
        jitter = noise * np.asarray(JITTER * steps, np.float32)
        related_category = bool(related[d:][~whole.levels.ordered].any())
        return cls(rows, whole, sample, flats + jitter, jitter, counted, related_category)

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, rows: np.ndarray | slice) -> Space:
        some = self.whole[rows], self.sample[rows], self.flats[rows], self.jitter[rows]
        return Space(self.numbers[rows], *some, self.counted, self.related_category)


def _scaled(whole: Sample, values: np.ndarray, counted: np.ndarray, weights: np.ndarray) -> Sample:
    """Put the `counted` numbers' values, each on the scale of its weight, beside all codes."""
    ordered = np.sort(values[:SURVEYED], axis=0)
    last = np.maximum((ordered == ordered).sum(axis=0) - 1, 0)
    outer = (TAIL * last).astype(int)
    low, high = np.take_along_axis(ordered, np.array([outer, last - outer]), 0)
    scales = np.asarray(np.sqrt(weights) * UNITS / np.fmax(high - low, UNITS), np.float32)
    own = np.r_[counted, np.ones(len(whole.column_weights) - len(counted), bool)]
    sample = whole.with_numbers(values * scales, whole.floor[counted] * scales**2)
    return replace(sample, column_weights=whole.column_weights[own])

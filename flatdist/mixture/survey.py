"""Put columns on one scale, and ready a sample for the search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.geometry.lanes import MAX_VALUE, standardise
from flatdist.geometry.pairs import across
from flatdist.mixture.em import Sample
from flatdist.mixture.rows import General, Incomplete, Rows

#: A column's range, without its outliers, becomes this many units. The range serves better than
#: the standard deviation, which shrinks the columns that separate clusters.
UNITS = 5.0
#: The range ends at most this many times the central 90% beyond that 90%.
FENCE = 1.0
#: A column's range is widened by this many of its steps, so that a yes or no does not dominate.
EXTRA_STEPS = 3.0
#: A rounded column's variance within a cluster is at least this share of its squared step.
STEP_VARIANCE = 0.25
#: The least variance of any standardised column, near the resolution of float32.
MIN_VARIANCE = 1e-10
#: Repeated rows are thinned to no fewer than this many rows.
MIN_THINNED_ROWS = 100


class Scaling(NamedTuple):
    """Standardised column j is (feature `columns[j]` − `offset[j]`) / `scale[j]`."""

    columns: np.ndarray
    offset: np.ndarray
    scale: np.ndarray

    def apply(self, features: np.ndarray) -> Rows | None:
        """Standardise flats of either form, or return None if they hold an infinity."""
        if features.ndim == 3:
            origins = across(features[:, :1] - self.offset, features[:, 1:]) / self.scale
            return General(np.concatenate([origins, features[:, 1:]], axis=1))
        values = np.empty((len(self.columns), len(features)), np.float32)
        if not standardise(features, *self, values):
            if np.isinf(features).any():
                return None
            values.clip(-MAX_VALUE, MAX_VALUE, out=values)
        return Incomplete(values)

    def undo(self, values: np.ndarray, shift: bool = True) -> np.ndarray:
        """Turn (n, d) standardised points, or without `shift` spreads, back into features."""
        return (values * self.scale + shift * self.offset)[:, np.argsort(self.columns)]


def survey(features: np.ndarray, common_units: bool) -> tuple[Scaling, np.ndarray]:
    """Choose a scaling from a sample, and the least variance of each standardised column.

    With `common_units`, all columns get one scale, so that distances keep their meaning.
    """
    general, d = features.ndim == 3, features.shape[-1]
    points = features[:, 0] if general else features
    ordered = np.sort(np.ascontiguousarray(points.T), axis=1).astype(np.float64)
    n_known = (ordered == ordered).sum(axis=1)
    places = np.rint(np.outer(np.maximum(n_known, 1) - 1, [0, 0.05, 0.5, 0.95, 1])).astype(int)
    least, low, offset, high, most = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T
    reach = np.where(high > low, FENCE * (high - low), np.inf)
    span = np.minimum(most, high + reach) - np.maximum(least, low - reach)
    steps = np.zeros(d)
    for j in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1) & (not general)):
        steps[j] = np.mean(_rounding(ordered[j, : n_known[j]]))
    scale = (span + EXTRA_STEPS * steps) / UNITS
    scale = np.where(scale > 0, scale, 1.0)
    if common_units or general:
        columns, scale = np.arange(d), np.full(d, scale.mean())
    else:
        # Order the columns by their contents, so that their order in the table cannot matter.
        probe = np.random.default_rng(0).normal(size=min(len(points), 256))
        columns = np.argsort(abs(probe @ np.nan_to_num((points[: len(probe)] - offset) / scale)))
    floor = STEP_VARIANCE * (steps / scale) ** 2 + MIN_VARIANCE
    return Scaling(columns, offset[columns], scale[columns]), np.asarray(floor[columns], np.float32)


def _rounding(values: np.ndarray) -> np.ndarray:
    """Return the distance from each tied value to the nearest other one, and 0 for the rest."""
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return np.zeros(len(values))
    gaps = np.diff(levels)
    return (np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]) * (counts > 1))[level]


def unround(sample: Sample, rng: np.random.Generator) -> Sample:
    """Spread tied values over their step, so that rounding alone opens no valley."""
    if isinstance(sample.rows, General):
        return sample
    values = sample.rows.values.copy()
    shifts = rng.random(values.shape, np.float32) - 0.5
    for j in np.flatnonzero(sample.floor > 1e-4):
        known = np.flatnonzero(values[j] == values[j])
        values[j, known] += shifts[j, known] * _rounding(values[j, known])
    return Sample(Incomplete(values), sample.floor * 2 / 3)


def without_copies(rows: Rows) -> np.ndarray:
    """Return the rows to keep if most rows are repeated: copies are no new evidence.

    Each row keeps its share, so a row that is repeated far more than the others still stands out.
    """
    flats = np.nan_to_num(rows.flats.reshape(len(rows), -1), nan=np.pi)
    keys = np.einsum("ij,j->i", flats, np.random.default_rng(0).normal(size=flats.shape[1]))
    order = np.argsort(keys, kind="stable")
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    divisor = max(1, min(int(np.median(counts)), len(rows) // MIN_THINNED_ROWS))
    return np.sort(order[(np.arange(len(rows)) - firsts.repeat(counts)) % divisor == 0])

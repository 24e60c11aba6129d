"""Turn features into what a mixture models: standardised numbers, and codes of levels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flatdist.columns.audit import MAX_ORDINAL_LEVELS
from flatdist.columns.schema import ASKED, BOUNDED, Kind, Schema
from flatdist.geometry.jit import exact_kernel, kernel

#: A column's range, without its outliers, becomes this many units. The range serves better than
#: the standard deviation, which shrinks the columns that separate clusters.
UNITS = 5.0
#: Standardised values are cut off here, so that their weighted squares fit in float32.
MAX_VALUE = 1e9
#: The least variance of any standardised number, near the resolution of float32.
MIN_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Encoding:
    """Number j is (feature `columns[j]`, warped if skewed, − `offset[j]`) / `scale[j]`.

    If `indicates[j]` is a level, the feature is first replaced by whether it is that level. Coded
    column c takes feature `coded[c]` to the nearest of `levels[starts[c] : starts[c + 1]]`.
    """

    columns: np.ndarray  #: (d,)
    indicates: np.ndarray  #: (d,), −1 for a plain number
    offset: np.ndarray  #: (d,)
    scale: np.ndarray  #: (d,)
    coded: np.ndarray  #: (q,)
    starts: np.ndarray  #: (q + 1,)
    levels: np.ndarray  #: (L,), ascending within each column

    @cached_property
    def spans(self) -> list[slice]:
        """The levels of each coded column."""
        return [slice(*ends) for ends in zip(self.starts[:-1], self.starts[1:], strict=True)]

    def numbers(self, features: np.ndarray, schema: Schema) -> np.ndarray | None:
        """Return the (n, d) float32 numbers, or None if there is an infinity."""
        values = np.empty((len(features), len(self.columns)), np.float32)
        tame = _standardise(features, self.columns, self.offset, 1 / self.scale, values)
        if not tame and np.isinf(features).any():
            return None
        for j in np.flatnonzero(schema.skewed[self.columns] | (self.indicates >= 0)):
            column, own = schema.features[self.columns[j]], features[:, self.columns[j]]
            if self.indicates[j] >= 0:
                own = np.where(own < len(column.levels), own == self.indicates[j], np.nan)
            own = (column.warp(own) - self.offset[j]) / self.scale[j]
            values[:, j] = own.clip(-MAX_VALUE, MAX_VALUE)
        return values if tame else values.clip(-MAX_VALUE, MAX_VALUE)

    def limits(self, limits: np.ndarray, schema: Schema) -> np.ndarray:
        """Turn `Schema.limits` into those of the numbers, (n, 2, d) float32."""
        own = limits[:, :, self.columns]
        for j in np.flatnonzero(schema.skewed[self.columns]):
            own[:, :, j] = schema.features[self.columns[j]].warp(own[:, :, j])
        own = np.sort((own - self.offset) / self.scale, axis=1)
        return np.where(np.isinf(own), own, own.clip(-MAX_VALUE, MAX_VALUE)).astype("f4", "C")

    def codes(self, features: np.ndarray) -> np.ndarray:
        """Return the (n, q) places in `levels`, and L for a gap."""
        if not len(self.coded):
            return np.empty((len(features), 0), np.int32)
        return _nearest_levels(features, self.coded, self.starts, self.levels)

    def restore(self, values: np.ndarray, j: int, schema: Schema) -> np.ndarray:
        """Turn standardised values of number j back into the column's own units."""
        warped = np.asarray(values, np.float64) * self.scale[j] + self.offset[j]
        return schema.features[self.columns[j]].unwarp(warped)


@exact_kernel  # or the halves, which keep the largest floats finite, would be cancelled
def _standardise(
    raw: np.ndarray, columns: np.ndarray, offset: np.ndarray, factor: np.ndarray, out: np.ndarray
) -> bool:
    """Write (raw[i, columns[j]] − offset[j]) factor[j] to out[i, j]. Tell if all were in range."""
    wild = False
    for i in range(len(raw)):
        source, target = raw[i], out[i]
        for j in range(len(columns)):
            target[j] = (source[np.uint32(columns[j])] / 2 - offset[j] / 2) * (2 * factor[j])
    flat = out.ravel()
    for i in range(len(flat)):
        wild |= abs(flat[i]) > np.float32(MAX_VALUE)
    return not wild


@kernel
def _nearest_levels(
    features: np.ndarray, coded: np.ndarray, starts: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    codes = np.empty((len(features), len(coded)), np.int32)
    for c, f in enumerate(coded):
        for i in range(len(features)):
            value, place, n_left = features[i, f], starts[c], starts[c + 1] - starts[c]
            while n_left > 1:  # a binary search among the midpoints, with no branch on the value
                half = n_left // 2
                place += half * (levels[place + half] / 2 + levels[place + half - 1] / 2 < value)
                n_left -= half
            codes[i, c] = place if value == value else len(levels)
    return codes


def encode(features: np.ndarray, schema: Schema, common_units: bool = False) -> Encoding:
    """Choose an encoding from a sample. Categories are coded, and so are a few even values.

    With `common_units`, ordinals are numbers too and all get one scale, so that distances keep
    their meaning.
    """
    levels = {
        f: np.arange(len(c.levels) + 1.0)
        for f, c in enumerate(schema.features)
        if c.kind == Kind.CATEGORY
    }
    first = np.sort(features[:256], axis=0)
    few = (first[1:] > first[:-1]).sum(axis=0) < MAX_ORDINAL_LEVELS
    for f in np.flatnonzero(few & (not common_units)).tolist():
        column = schema.features[f]
        if (
            f not in levels
            and column.reason not in BOUNDED
            and (column.kind == Kind.ORDINAL or column.reason != ASKED)
            and (own := _codes(features[:, f])).size
        ):
            levels[f] = own
    # Order the columns by their contents, so that their order in the table cannot matter.
    levels = dict(sorted(levels.items(), key=lambda item: _signature(features[:, item[0]])))
    columns = np.array([f for f in range(len(schema.features)) if f not in levels], np.int64)
    numbers = warped(features, schema)[:, columns]
    offset, scale = ranges(numbers)
    if common_units:
        scale = np.full(len(columns), abs(scale).mean() if len(columns) else 1.0)
    else:
        order = np.argsort(np.nansum(np.tanh((numbers / 2 - offset / 2) / scale) ** 2, axis=0))
        columns, offset, scale = columns[order], offset[order], scale[order]
    starts = np.cumsum([0, *map(len, levels.values())])
    coded, joined = np.array(list(levels), np.int64), np.concatenate([[], *levels.values()])
    return Encoding(columns, np.full(len(columns), -1), offset, scale, coded, starts, joined)


def _codes(values: np.ndarray) -> np.ndarray:
    """Return the few values of a column that holds codes, or nothing if their distances matter.

    Codes recur and are about evenly spaced. A lone value far from a constant is an outlier.
    """
    levels, counts = np.unique(values[values == values].astype(float), return_counts=True)
    if not 1 < len(levels) <= min(MAX_ORDINAL_LEVELS, counts.sum() / 4):
        return levels[:0]
    steps = np.diff(levels / 2)
    lone = len(levels) == 2 and counts.min() < 0.01 * counts.sum() + 1 and steps[0] not in (0.5, 1)
    return levels[:0] if lone or steps.max() / 3.5 > steps.min() else levels


def _signature(values: np.ndarray) -> list[int]:
    return sorted(np.unique(values, return_counts=True)[1].tolist())


def warped(features: np.ndarray, schema: Schema) -> np.ndarray:
    """Return a copy of the features with the skewed ones on their log scale."""
    result = np.array(features, np.float64)
    for f in np.flatnonzero(schema.skewed):
        result[:, f] = schema.features[f].warp(result[:, f])
    return result


def ranges(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and its range within twice the central 90%, over `UNITS`.

    The sign turns the longer tail upwards, so that negating a column changes nothing.
    """
    ordered = np.sort(np.ascontiguousarray(numbers.T), axis=1) / UNITS  # which cannot overflow
    n_known = np.maximum((ordered == ordered).sum(axis=1), 1)
    places = np.outer(n_known - 1, [0, 0.05, 0.5, 0.95, 1]).round(6)
    below, above = (
        np.take_along_axis(ordered, f(places).astype(int), 1) for f in (np.floor, np.ceil)
    )
    least, low, middle, high, most = np.nan_to_num((below + above) / 2).T
    reach = np.where(high > low, high - low, np.inf)
    span = np.minimum(most - high, reach) + (high - low) + np.minimum(low - least, reach)
    span = np.where(span > 0, span, 1.0)
    lean = np.nansum(np.tanh((ordered - middle[:, None]) / span[:, None]), axis=1)
    return middle * UNITS, np.where(lean < 0, -span, span)


def least_variances(values: np.ndarray) -> np.ndarray:
    """Return the variance that ties leave open in each column of (n, d) standardised values.

    A normal column that is rounded to a step h has ties with the probability h / (2 √π σ). A normal
    density with the variance h² / 2π gives no value a probability above 1, so that no component
    gains by closing in on a tied value.
    """
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1).clip(-3 * UNITS, 3 * UNITS)
    n_known = np.maximum((ordered == ordered).sum(axis=1), 2)
    places = np.arange(ordered.shape[1])
    fresh = np.pad(ordered[:, 1:] != ordered[:, :-1], [(0, 0), (1, 0)])
    n_ties = (places - np.maximum.accumulate(places * fresh, axis=1)).sum(axis=1)
    chance = 2 * n_ties / (n_known * (n_known - 1))
    means = np.nansum(ordered, axis=1) / n_known
    variances = np.nansum(np.square(ordered - means[:, None]), axis=1) / n_known
    return np.asarray(2 * chance**2 * variances + MIN_VARIANCE, np.float32)

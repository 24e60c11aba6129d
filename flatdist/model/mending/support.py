"""The values that each feature can hold, which are all that a fill may be."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flatdist.columns.schema import Kind
from flatdist.geometry.jit import exact_kernel
from flatdist.model.model import Model

#: A column is filled with its own values if it has at most this many, and few are seen only once.
MAX_POINTS, LONE_SHARE = 30, 0.05


@dataclass(frozen=True, eq=False)
class Support:
    limits: np.ndarray  #: (2, F), the least and the greatest value
    whole: np.ndarray  #: (F,), whether all values are whole numbers
    #: Feature f takes only `points[starts[f] : starts[f + 1]]`, ascending, if there are any.
    starts: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, model: Model, rare: np.ndarray) -> Support:
        """Describe a sample, and leave room for the `rare` components that it lacks."""
        limits, whole, points = np.zeros((2, features.shape[1])), [], []
        reach, ordered = _reach(model, rare), np.sort(features.T, axis=1).astype(float, copy=False)
        known = ordered == ordered
        fresh = np.pad(ordered[:, 1:] != ordered[:, :-1], [(0, 0), (1, 1)], constant_values=True)
        starts, rounded = fresh[:, :-1] & known, (ordered == np.rint(ordered)) == known
        seldom_lone = (starts & fresh[:, 1:]).sum(axis=1) <= LONE_SHARE * known.sum(axis=1)
        for f, (column, integers) in enumerate(
            zip(model.schema.features, rounded.all(axis=1), strict=True)
        ):
            values = ordered[f][starts[f]]
            if column.kind == Kind.CATEGORY or not len(values):
                values, integers = np.arange(max(len(column.levels), 1.0)), True
            limits[0, f], limits[1, f] = values[0], values[-1]
            whole.append(integers)
            few = len(values) <= MAX_POINTS and seldom_lone[f]
            few |= column.kind in (Kind.ORDINAL, Kind.CATEGORY)
            if f in reach and not (values[0] <= reach[f][1] and reach[f][2] <= values[-1]):
                low, least, _, high = reach[f]
                low = max(low, 0) if min(values[0], least) >= 0 else low
                low, high = (np.ceil(low), np.floor(high)) if whole[f] else (low, high)
                limits[:, f], few = (min(low, values[0]), max(high, values[-1])), False
            points.append(values if few else values[:0])
        return cls._of(limits, whole, points)

    @classmethod
    def without_rows(cls, model: Model) -> Support:
        """Take what a model remembers of its rows: their range, and the columns' kinds."""
        schema, encoding = model.schema, model.encoding
        limits = np.array([[0.0, len(column.levels) - 1] for column in schema.features]).T
        for j in np.flatnonzero(encoding.indicates < 0).tolist():
            ends = np.sort(encoding.restore(model.limits[:, j], j, schema))
            rounding = 1e-6 * min(abs(ends).max(), abs(encoding.scale[j]) + np.ptp(ends))
            limits[:, encoding.columns[j]] = np.where(abs(ends) < rounding, 0, ends)
        for f, span in zip(encoding.coded, encoding.spans, strict=True):
            if schema.features[f].kind != Kind.CATEGORY:
                limits[:, f] = encoding.levels[span][[0, -1]]
        whole = [column.kind in (Kind.ORDINAL, Kind.CATEGORY) for column in schema.features]
        limits = np.where(whole, np.rint(limits), limits)
        points = [
            np.arange(low, high + 1) if is_whole and high - low < MAX_POINTS else np.empty(0)
            for low, high, is_whole in zip(*limits, whole, strict=True)
        ]
        return cls._of(limits, whole, points)

    @classmethod
    def _of(cls, limits: np.ndarray, whole: list[bool], points: list[np.ndarray]) -> Support:
        starts = np.cumsum([0, *map(len, points)])
        return cls(np.ascontiguousarray(limits), np.array(whole), starts, np.concatenate(points))

    @cached_property
    def unit(self) -> np.ndarray:
        """Moments are taken of (value − least) / unit, whose squares cannot overflow."""
        half = self.limits[1] / 2 - self.limits[0] / 2
        return np.where(half > 0, half, 1.0)

    def relative(
        self, values: np.ndarray, features: np.ndarray | slice | int = slice(None)
    ) -> np.ndarray:
        """Return (value − least) / unit."""
        unit = self.unit[features]
        return values / unit - self.limits[0, features] / unit

    def points_of(self, f: int) -> np.ndarray:
        return self.points[self.starts[f] : self.starts[f + 1]]

    def settle(self, relative: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the (n, F) features with each gap at the possible value nearest to `relative`."""
        filled = np.array(features, order="C")
        _settle(relative, self.limits, self.unit, self.whole, self.starts, self.points, filled)
        return filled


def _reach(model: Model, rare: np.ndarray) -> dict[int, np.ndarray]:
    """Return by feature, ascending, the ends of the rare components and their extreme centres."""
    if not rare.any():
        return {}
    encoding, centres = model.encoding, model.mixture.factors.centres[rare]
    steps = 3 * np.sqrt(model.mixture.variances[rare])
    marks = np.array(
        [(centres - steps).min(0), centres.min(0), centres.max(0), (centres + steps).max(0)]
    )
    return {
        f: np.sort(encoding.restore(marks[:, j], j, model.schema))
        for j, f in enumerate(encoding.columns)
    }


@exact_kernel
def _settle(
    relative: np.ndarray,
    limits: np.ndarray,
    unit: np.ndarray,
    whole: np.ndarray,
    starts: np.ndarray,
    points: np.ndarray,
    filled: np.ndarray,
) -> None:
    for i in range(len(filled)):
        for f in range(filled.shape[1]):
            if filled[i, f] == filled[i, f]:
                continue
            half = relative[i, f] / 2 * unit[f]
            value = min(max(limits[0, f] + half + half, limits[0, f]), limits[1, f])
            nearest = np.rint(value) + 0.0 if whole[f] else value
            for place in range(starts[f], starts[f + 1]):
                if place == starts[f] or abs(points[place] - value) < abs(nearest - value):
                    nearest = points[place]
            filled[i, f] = nearest

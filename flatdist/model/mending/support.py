"""The values that each feature can hold, which are all that a fill may be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flatdist.columns.schema import Kind
from flatdist.geometry.jit import exact_kernel
from flatdist.model.model import Model

#: A column is filled with its own values if it has at most this many, and few are seen only once.
MAX_POINTS, LONE_SHARE = 30, 0.05
#: A hole has at most this share of the values, and at least the second share on either side.
IN_HOLE, BESIDE_HOLE = 0.02, 0.05
#: It spans this share of what all values but the outermost do, and is sought among so many.
HOLE_WIDTH, HOLE_VALUES = 0.25, 60


@dataclass(frozen=True, eq=False)
class Support:
    limits: np.ndarray  #: (2, F), the least and the greatest value
    whole: np.ndarray  #: (F,), whether all values are whole numbers
    #: Feature f takes only `points[starts[f] : starts[f + 1]]`, ascending, if there are any.
    starts: np.ndarray
    points: np.ndarray
    #: (2, F), the ends of a wide stretch between two modes that has next to no values, or 0 and 0
    holes: np.ndarray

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
        holes = [_hole(own[own == own] if not reach else own[:0]) for own in ordered]
        return replace(cls._of(limits, whole, points), holes=np.array(holes).T.copy())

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
        limits, joined = np.ascontiguousarray(limits), np.concatenate(points)
        return cls(limits, np.array(whole), starts, joined, np.zeros(limits.shape))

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

    def settle(self, relative: np.ndarray, features: np.ndarray, drawn: bool = False) -> np.ndarray:
        """Return the (n, F) features with each gap at the possible value nearest to `relative`.

        A value that was `drawn` in a hole is reflected into the nearer mode, lest all pile up.
        """
        filled = np.array(features, order="C")
        values = self.whole, self.starts, self.points, self.holes, drawn
        _settle(np.ascontiguousarray(relative), self.limits, self.unit, *values, filled)
        return filled


def _hole(ordered: np.ndarray) -> np.ndarray:
    """Return the ends of the widest stretch that few of the values lie in, if it is a hole."""
    inside, beside = int(IN_HOLE * len(ordered)) + 1, int(BESIDE_HOLE * len(ordered))
    if len(ordered) < HOLE_VALUES:
        return np.zeros(2)
    inner = ordered[beside:-beside] / 2
    start = (inner[inside:] - inner[:-inside]).argmax()
    if inner[start + inside] - inner[start] <= HOLE_WIDTH * np.ptp(ordered[inside:-inside] / 2):
        return np.zeros(2)
    # The run may end at the very edge of one mode, so the hole takes in both modes' tails.
    return (
        2 * inner[[max(start - inside // 2, 0), min(start + inside + inside // 2, len(inner) - 1)]]
    )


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
    holes: np.ndarray,
    drawn: bool,
    filled: np.ndarray,
) -> None:
    for i in range(len(filled)):
        for f in range(filled.shape[1]):
            if filled[i, f] == filled[i, f]:
                continue
            half = relative[i, f] / 2 * unit[f]
            value = min(max(limits[0, f] + half + half, limits[0, f]), limits[1, f])
            if holes[0, f] < value < holes[1, f]:
                side = int(holes[1, f] - value < value - holes[0, f])
                depth = drawn * abs(value - holes[side, f]) / (holes[1, f] - holes[0, f])
                value = holes[side, f] + depth * (limits[side, f] - holes[side, f])
            nearest = np.rint(value) + 0.0 if whole[f] else value
            for place in range(starts[f], starts[f + 1]):
                if place == starts[f] or abs(points[place] - value) < abs(nearest - value):
                    nearest = points[place]
            filled[i, f] = nearest

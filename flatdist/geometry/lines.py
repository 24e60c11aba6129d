"""Segments, infinite lines and points, in any dimension."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from flatdist.errors import FlatdistError
from flatdist.geometry.flats import as_rows
from flatdist.geometry.scale import safe_exponent
from flatdist.geometry.tracks import as_times, join_points

#: Beyond this, the difference of two coordinates may overflow.
MAX_COORDINATE = 1e307
#: A gap's line ends where its distribution has this much mass left, or it would reach everywhere.
TAIL = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class Lines:
    """The sets {origin + t · direction: low ≤ t ≤ high}. Build them with the class methods.

    An item, which gets one label, is a line or a polyline. `a + b` holds the items of both.

    >>> Lines.segments([[0, 0], [2, 2]], [[1, 0], [2, 2]]) + Lines.through([[0, 5]], [[1, 1]])
    <Lines: 3 items in 2 dimensions>
    """

    origin: np.ndarray  #: (n, d)
    direction: np.ndarray  #: (n, d), zero for a point
    extent: np.ndarray  #: (n, 2), the low and high t
    items: np.ndarray  #: (n,), the number of each line's item
    #: (n,), the place in `priors` of the distribution of each line's t, or -1
    prior: np.ndarray
    priors: tuple[Any, ...] = ()
    #: For tracks, where each given point is: 2 i at the start of line i, and 2 i + 1 at its end.
    places: np.ndarray | None = None

    @classmethod
    def segments(cls, start: Any, end: Any, groups: Any = None) -> Lines:
        """Join `start` to `end`, (n, d) each, with t from 0 to 1. Equal ends make a point.

        Segments with the same value in `groups`, (n,), form one polyline. Polylines are
        numbered in the sorted order of those values.
        """
        start, end = _pair(start, "start", end, "end")
        n = len(start)
        items = np.arange(n) if groups is None else _number(groups, n, "groups", "segment")
        return cls(start, end - start, np.tile([0.0, 1.0], (n, 1)), items, np.full(n, -1))

    @classmethod
    def tracks(cls, ids: Any, points: Any, times: Any = None) -> Lines:
        """Join the (n, d) `points` of each of the (n,) `ids` into a polyline, in the ids' order.

        Points follow their `times`, which are numbers, dates or ISO 8601 text, or else their rows.
        A track is broken where a step takes, or goes, ten times as long as the steps around it.

        >>> Lines.tracks(["a", "b", "a"], [[0, 0], [5, 5], [1, 0]], times=[2, 1, 1])
        <Lines: 2 items in 2 dimensions>
        """
        points = as_rows(points, "points")
        _refuse_non_finite(points, "points")
        tracks = _number(ids, len(points), "ids", "point")
        times = None if times is None else as_times(times, len(points))
        starts, ends, places = join_points(tracks, points, times)
        origin, n = points.take(starts, axis=0), len(starts)
        direction, extent = points.take(ends, axis=0) - origin, np.tile([0.0, 1.0], (n, 1))
        return cls(origin, direction, extent, tracks[starts], np.full(n, -1), places=places)

    @classmethod
    def through(cls, point: Any, direction: Any) -> Lines:
        """Make the infinite lines point + t · direction from two (n, d) arrays."""
        point, direction = _pair(point, "point", direction, "direction")
        zero = np.flatnonzero(~direction.any(axis=1))
        if zero.size:
            raise FlatdistError(
                f"The direction in row {zero[0]} is zero, so it gives no line. For a point, use "
                "Lines.segments with equal start and end."
            )
        n = len(point)
        extent = np.tile([-np.inf, np.inf], (n, 1))
        return cls(point, direction, extent, np.arange(n), np.full(n, -1))

    @classmethod
    def from_incomplete(cls, X: Any, bounds: Any = None) -> Lines:
        """Turn each row of X, (n, d), into a point or, if it has one NaN, a line along that column.

        `bounds` says what is known of a missing value: a pair (low, high), a frozen
        `scipy.stats` distribution, or None for the distribution of the column's observed values.
        Give one for all columns, a list with one for each, or a dict by column number or name.
        """
        origin = as_rows(X).copy()
        gaps = np.isnan(origin)
        _refuse_several_gaps(gaps)
        origin[gaps] = 0.0
        _refuse_non_finite(origin, "X")
        n, d = origin.shape
        direction, extent = np.zeros((n, d)), np.tile([0.0, 1.0], (n, 1))
        prior, priors = np.full(n, -1), list[Any]()
        names = list(getattr(X, "columns", range(d)))
        for column, known in enumerate(_by_column(bounds, names)):
            rows = gaps[:, column]
            if not rows.any():
                continue
            if known is None:
                known = _observed(origin[~rows, column], names[column])
            if hasattr(known, "support"):
                direction[rows, column], extent[rows] = 1.0, known.ppf([TAIL, 1 - TAIL])
                prior[rows] = len(priors)
                priors.append(known)
                continue
            low, high = _interval(known, names[column])
            if np.isfinite(high - low):
                origin[rows, column], direction[rows, column] = low, high - low
            else:
                direction[rows, column], extent[rows] = 1.0, (low, high)
        return cls(origin, direction, extent, np.arange(n), prior, tuple(priors))

    @property
    def n_dimensions(self) -> int:
        return self.origin.shape[1]

    def __len__(self) -> int:
        """Count the items: a polyline is one."""
        return int(self.items.max(initial=-1)) + 1

    def __add__(self, other: Lines) -> Lines:
        if not isinstance(other, Lines):
            return NotImplemented
        if other.n_dimensions != self.n_dimensions:
            raise FlatdistError(
                f"Lines in {self.n_dimensions} and in {other.n_dimensions} dimensions cannot be "
                "joined. Give both the same columns."
            )
        shifted = np.where(other.prior < 0, -1, other.prior + len(self.priors))
        places = None
        if self.places is not None and other.places is not None:
            places = np.concatenate([self.places, other.places + 2 * len(self.origin)])
        return Lines(
            np.concatenate([self.origin, other.origin]),
            np.concatenate([self.direction, other.direction]),
            np.concatenate([self.extent, other.extent]),
            np.concatenate([self.items, other.items + len(self)]),
            np.concatenate([self.prior, shifted]),
            self.priors + other.priors,
            places,
        )

    def __repr__(self) -> str:
        return f"<Lines: {len(self)} items in {self.n_dimensions} dimensions>"


def _refuse_non_finite(matrix: np.ndarray, name: str) -> None:
    usable = np.abs(matrix) <= MAX_COORDINATE
    if not usable.all():
        row, column = np.argwhere(~usable)[0]
        value = matrix[row, column]
        cause, remedy = (
            ("NaN", "Drop the row, or use Lines.from_incomplete for points with a missing value.")
            if np.isnan(value)
            else (value, f"Coordinates must be finite and within ±{MAX_COORDINATE:g}.")
        )
        raise FlatdistError(f"{name} has {cause} in row {row}, column {column}. {remedy}")


def _pair(first: Any, name: str, second: Any, other_name: str) -> tuple[np.ndarray, np.ndarray]:
    first, second = as_rows(first, name), as_rows(second, other_name)
    if first.shape != second.shape:
        raise FlatdistError(
            f"{name} has shape {first.shape} and {other_name} has {second.shape}. Give both "
            "the same rows and columns."
        )
    _refuse_non_finite(first, name)
    _refuse_non_finite(second, other_name)
    return first, second


def _number(groups: Any, n: int, name: str, member: str) -> np.ndarray:
    """Replace each of n values by its place among the different ones, sorted."""
    groups = np.asarray(groups)
    if groups.shape != (n,):
        raise FlatdistError(f"{name} has shape {groups.shape}. Give one for each of {n} {member}s.")
    try:
        codes, different = pd.factorize(groups)
        if not (codes < 0).any():
            return np.unique(different, return_inverse=True)[1][codes]
    except TypeError:
        pass
    raise FlatdistError(
        f"{name} has missing or mixed values. Give every {member} a number or name."
    )


def _refuse_several_gaps(gaps: np.ndarray) -> None:
    several = np.flatnonzero(gaps.sum(axis=1) > 1)
    if several.size:
        raise FlatdistError(
            f"Row {several[0]} has {gaps[several[0]].sum()} missing values, and a line stands for "
            'one. FlatClustering(stage="deli") takes rows with several gaps.'
        )


def _by_column(bounds: Any, names: list[Any]) -> list[Any]:
    if isinstance(bounds, Mapping):
        for key in bounds:
            if key not in names and key not in range(len(names)):
                raise FlatdistError(f"bounds names a column {key!r}. The columns are {names}.")
        numbered = {names.index(key) if key in names else key: bounds[key] for key in bounds}
        return [numbered.get(column) for column in range(len(names))]
    if not isinstance(bounds, Iterable) or all(np.isscalar(entry) for entry in bounds):
        return [bounds] * len(names)
    if len(entries := list(bounds)) != len(names):
        raise FlatdistError(
            f"bounds has {len(entries)} entries for {len(names)} columns. Give each column a "
            "pair (low, high), a distribution or None."
        )
    return entries


def _interval(known: Any, name: Any) -> tuple[float, float]:
    try:
        low, high = map(float, known)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low <= high and low < np.inf and high > -np.inf):
        raise FlatdistError(
            f"The bounds of column {name!r} are {known!r}. Give (low, high) with low ≤ high, or "
            "a frozen scipy.stats distribution."
        )
    return low, high


def _observed(values: np.ndarray, name: Any) -> Any:
    """Return a histogram of the values. Its bins have equal mass, so outliers do not flatten it."""
    from scipy.stats import rv_histogram

    if not values.size:
        raise FlatdistError(f"Column {name!r} has no observed value. Give its bounds, or drop it.")
    levels = np.linspace(0, 1, int(np.cbrt(values.size)) + 2)
    edges = np.unique(np.quantile(values, levels, method="nearest"))
    if edges.size == 1:
        return edges[0], edges[0]
    unit = np.ldexp(1.0, -safe_exponent(edges[-1] - edges[0], edges[-1] - edges[0]))
    return rv_histogram(np.histogram(values / unit, edges / unit), density=False)(scale=unit)

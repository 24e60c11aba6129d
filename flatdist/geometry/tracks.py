"""Put the points of tracks in order, and find where the record of a track breaks off."""

from typing import Any

import numpy as np
import pandas as pd

from flatdist.errors import FlatdistError
from flatdist.geometry.jit import exact_kernel

#: A step breaks a track if it takes, or goes, this many times as long as most of the `AROUND`
#: steps before it and most of those after. Less would break tracks that are recorded unevenly.
BREAK, AROUND = 10.0, 8
#: With fewer other steps than this, a track has no usual step, and is never broken.
MIN_STEPS = 3


def as_times(times: Any, n: int) -> np.ndarray:
    """Return n numbers, dates, durations or ISO 8601 texts as finite floats, in any one unit."""
    if np.shape(times) != (n,):
        raise FlatdistError(f"times has shape {np.shape(times)}. Give one for each of {n} points.")
    given = values = pd.Series(times).reset_index(drop=True).infer_objects()
    if values.dtype.kind not in "iufmM":
        values = values.astype(object)
        # A file's reader leaves very long integers, such as nanoseconds, as text.
        if pd.to_numeric(values.head(1).astype(str), errors="coerce").notna().all():
            values = pd.to_numeric(values, errors="coerce")
        else:
            values = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    if values.dtype.kind in "mM":
        numbers = np.where(values.isna(), np.nan, values.array.asi8)
    else:
        numbers = values.to_numpy(np.float64, na_value=np.nan)
    if not (fine := np.isfinite(numbers)).all():
        raise FlatdistError(
            f"The time of point {fine.argmin() + 1} of {n} is {str(given[fine.argmin()])!r}. Give "
            "every point a number, or a time such as 2024-05-31 14:30:00."
        )
    return np.array(numbers)


def join_points(
    tracks: np.ndarray, points: np.ndarray, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the points at which segments start and end, and the `Lines.places` of the points.

    A point that is joined to no other is a segment of no length. Equal times keep their order.
    """
    order = _in_order(tracks, np.zeros(len(tracks)) if times is None else times)
    tracks, points = tracks[order], points.take(order, axis=0)
    follows = tracks[1:] == tracks[:-1]
    joined = follows.copy()
    measures = [_lengths(points)] + ([] if times is None else [np.diff(times[order])])
    for steps in measures:
        moving = np.flatnonzero(follows & (steps > 0))
        joined[moving[_stand_out(steps[moving], tracks[moving])]] = False
    goes_on, arrives = (
        np.append(joined, False)[: len(order)],
        np.append(False, joined)[: len(order)],
    )
    begins = goes_on | ~arrives
    starts, places = np.flatnonzero(begins), np.empty(len(order), np.int64)
    places[order] = 2 * begins.cumsum() - 1 - begins
    return order[starts], order[starts + goes_on[starts]], places


@exact_kernel
def _by_track(tracks: np.ndarray, starts: np.ndarray) -> np.ndarray:
    order, free = np.empty(len(tracks), np.int64), starts.copy()
    for i in range(len(tracks)):
        order[free[tracks[i]]] = i
        free[tracks[i]] += 1
    return order


def _in_order(tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Sort by track and then by time, stably. Most files need no sorting by time."""
    counts = np.bincount(tracks)
    starts = counts.cumsum() - counts
    order = _by_track(tracks, starts)
    if ((np.diff(times[order]) < 0) & (np.diff(tracks[order]) == 0)).any():
        order = np.argsort(times, kind="stable")
        order = order[_by_track(tracks[order], starts)]
    return order


@exact_kernel
def _lengths(points: np.ndarray) -> np.ndarray:
    lengths = np.zeros(max(len(points) - 1, 0))
    for i in range(len(lengths)):
        for k in range(points.shape[1]):
            lengths[i] = np.hypot(lengths[i], points[i + 1, k] - points[i, k])
    return lengths


@exact_kernel
def _stand_out(steps: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Mark the steps that are `BREAK` times most of those of their track, on each side."""
    marks = np.zeros(len(steps), np.bool_)
    for i in range(len(steps)):
        seen, unusual, limit = 0, True, steps[i] / BREAK
        for side in (-1, 1):
            n = small = 0
            j = i + side
            while unusual and n < AROUND and 0 <= j < len(steps) and tracks[j] == tracks[i]:
                n, small, j = n + 1, small + (steps[j] < limit), j + side
            seen += n
            unusual &= n == 0 or 2 * small > n
        marks[i] = unusual and seen >= MIN_STEPS
    return marks

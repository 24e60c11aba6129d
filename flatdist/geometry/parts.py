"""Simplify polylines, and cut them into short parts that each have a heading.

The kernels measure in units of α.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from flatdist.geometry.jit import exact_kernel
from flatdist.geometry.lines import Lines

#: Wiggles under this size are taken out. More removes more jitter, and cuts more corners.
TOLERANCE = 0.2
#: The longest part. Shorter ones show better where tracks part company, and take longer.
PART_LENGTH = 2.0
#: A part's course is taken from this far before it to this far after. More is steadier.
SIGHT = 1.5
#: A part has no course if its line bends by more degrees than this within sight. Otherwise the
#: vehicles that turn at a crossing would link its roads, through every direction between them.
CORNER = 40.0
#: The most parts for each given segment, so that a tiny α cannot fill the memory.
MAX_CUTS = 16
#: The most vertices that are simplified together, and that are searched for a heading. Both
#: searches can take the square of their number.
WINDOW, LOOK = 512, 64


class Parts(NamedTuple):
    #: One item for each part.
    lines: Lines
    #: (m, d): the way in which each part runs, at any length, or zero.
    courses: np.ndarray
    #: (m,): the given item that each part is from.
    tracks: np.ndarray
    #: (n, 2): the parts that hold the start and the end of each given line.
    holders: np.ndarray

    def main(self, labels: np.ndarray, core: np.ndarray) -> np.ndarray:
        """Choose a part of each item, core if possible, in the cluster with most of its length."""
        lengths = pd.Series(np.hypot.reduce(abs(self.lines.direction), axis=1))
        held = lengths.groupby([self.tracks, labels]).transform("sum").to_numpy()
        order = np.lexsort((~core, labels, -held, labels < 0, self.tracks))
        return order[np.diff(self.tracks[order], prepend=-1) > 0]


def cut_into_parts(lines: Lines, alpha: float, angle: float = 0.0) -> Parts:
    """Cut segments with t from 0 to 1. A lone segment stays whole, unless it is a track.

    A bend of up to `angle` degrees is never a corner.
    """
    order = np.argsort(lines.items, kind="stable")
    origin, direction = (v.take(order, axis=0) / alpha for v in (lines.origin, lines.direction))
    vertices, runs, ends = _chain(origin, direction, lines.items[order])
    cosine = np.cos(np.radians(max(CORNER, angle)))
    tips, courses, run, holders = _cut(vertices, runs, lines.places is not None, cosine)
    _hand_over(vertices, holders, tips, run, abs(courses).max(axis=1) > 0)
    start, end = tips[::2], tips[1::2]
    items = np.empty(len(vertices), np.int64)
    items[ends[:, 0]] = lines.items[order]
    held = np.empty_like(ends)
    held[order] = holders[ends]
    n = len(start)
    extent, numbers = np.tile([0.0, 1.0], (n, 1)), np.arange(n)
    parts = Lines(start * alpha, (end - start) * alpha, extent, numbers, np.full(n, -1))
    return Parts(parts, courses, items[runs[run]], held)


@exact_kernel
def _chain(
    origin: np.ndarray, direction: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join segments end to start: (vertices, where each run starts, each segment's ends)."""
    n, d = origin.shape
    vertices, runs = np.empty((2 * n, d)), np.empty(n + 1, np.int64)
    ends, m, n_runs = np.empty((n, 2), np.int64), 0, 0
    for i in range(n):
        follows = i > 0 and items[i] == items[i - 1]
        for k in range(d):
            follows = follows and abs(origin[i, k] - vertices[m - 1, k]) < 1e-3 * TOLERANCE
        if not follows:
            runs[n_runs], n_runs, m = m, n_runs + 1, m + 1
        for k in range(d):
            vertices[m - 1, k], vertices[m, k] = origin[i, k], origin[i, k] + direction[i, k]
        ends[i, 0], ends[i, 1], m = m - 1, m, m + 1
    runs[n_runs] = m
    return vertices[:m], runs[: n_runs + 1], ends


@exact_kernel
def _apart(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    total = 0.0
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) ** 2
    return np.sqrt(total)


@exact_kernel
def _foot(points: np.ndarray, i: int, line: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Return the t of the place nearest to point i between vertices a and b, and its distance²."""
    along = length = away = 0.0
    for k in range(line.shape[1]):
        along += (points[i, k] - line[a, k]) * (line[b, k] - line[a, k])
        length += (line[b, k] - line[a, k]) ** 2
    t = min(max(along / length, 0.0), 1.0) if length else 0.0
    for k in range(line.shape[1]):
        away += (points[i, k] - line[a, k] - t * (line[b, k] - line[a, k])) ** 2
    return t, away


@exact_kernel
def _average(vertices: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replace each crowd of vertices in a row by its mean. The ends of a run stay.

    Returns the means, where each run starts among them, and the first vertex of each.
    """
    means, firsts = np.empty_like(vertices), np.empty(len(vertices) + 1, np.int64)
    starts, m = np.empty(len(runs), np.int64), 0
    for run in range(len(runs) - 1):
        starts[run] = m
        for i in range(runs[run], runs[run + 1]):
            if (
                runs[run] + 1 < i < runs[run + 1] - 1
                and _apart(vertices, i, means, m - 1) < TOLERANCE
            ):
                for k in range(means.shape[1]):
                    means[m - 1, k] += (vertices[i, k] - means[m - 1, k]) / (i + 1 - firsts[m - 1])
            else:
                for k in range(means.shape[1]):
                    means[m, k] = vertices[i, k]
                firsts[m], m = i, m + 1
    starts[-1], firsts[m] = m, len(vertices)
    return means[:m], starts, firsts[: m + 1]


@exact_kernel
def corners(vertices: np.ndarray, runs: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the vertices that Douglas and Peucker keep of each run, which include its ends."""
    kept = np.zeros(len(vertices), np.bool_)
    for run in range(len(runs) - 1):
        kept[runs[run] : runs[run + 1] : WINDOW] = kept[runs[run + 1] - 1] = True
    a = 0
    while a < len(vertices) - 1:
        b = a + 1
        while not kept[b]:
            b += 1
        farthest, most = a, tolerance**2
        for i in range(a + 1, b):
            away = _foot(vertices, i, vertices, a, b)[1]
            if away > most:
                farthest, most = i, away
        kept[farthest] = True
        a = b if farthest == a else a
    return np.flatnonzero(kept)


@exact_kernel
def _look_out(line: np.ndarray, i: int, last: int, side: int, work: np.ndarray) -> float:
    """Walk from vertex i towards `last`, until the line is `SIGHT` away from the point `work[0]`.

    Put the step between the two places, taken forwards, in `work[side]`, and return its length.
    """
    first, near, far, length = i, 0.0, _apart(line, i, work, 0), 0.0
    while far < SIGHT and i != last and abs(i - first) < LOOK:
        i += side
        near, far = far, _apart(line, i, work, 0)
    back = (far - SIGHT) / (far - near) if far > SIGHT and i != first else 0.0
    for k in range(line.shape[1]):
        place = line[i, k] + back * (line[i - side, k] - line[i, k]) if back else line[i, k]
        work[side, k] = side * (place - work[0, k])
        length += work[side, k] ** 2
    return np.sqrt(length)


@exact_kernel
def _course(
    line: np.ndarray, a: int, first: int, last: int, limits: tuple[float, float], work: np.ndarray
) -> None:
    """Put in `work[0]` the chord over the stretch around segment a, of a run of vertices.

    It is zero if it is shorter than `limits[0]`, or if the cosine of the line's bend there is
    under `limits[1]`. `work` is (3, d).
    """
    for k in range(line.shape[1]):
        work[0, k] = line[a, k] / 2 + line[a + 1, k] / 2
    behind, ahead = _look_out(line, a, first, -1, work), _look_out(line, a + 1, last, 1, work)
    chord = product = 0.0
    for k in range(line.shape[1]):
        chord, product = chord + (work[-1, k] + work[1, k]) ** 2, product + work[-1, k] * work[1, k]
    # Next to the end of a run, one arm is too short to have a direction.
    bent = min(behind, ahead) > SIGHT / 2 and product < limits[1] * behind * ahead
    for k in range(line.shape[1]):
        work[0, k] = 0.0 if bent or chord < limits[0] ** 2 else work[-1, k] + work[1, k]


@exact_kernel
def _hand_over(
    vertices: np.ndarray,
    holders: np.ndarray,
    line: np.ndarray,
    owners: np.ndarray,
    aimed: np.ndarray,
) -> None:
    """Move each vertex of a part with no course to the nearer part on either side that has one.

    Part p runs from `line[2 p]` to `line[2 p + 1]`, and must be within `SIGHT` of the vertex.
    """
    n = len(owners)
    sides = np.empty((n, 2), np.int64)
    for p in range(n):
        q = n - 1 - p
        sides[p, 0] = p if aimed[p] or p == 0 else sides[p - 1, 0]
        sides[q, 1] = q if aimed[q] or p == 0 else sides[q + 1, 1]
    for i in range(len(vertices)):
        held, least = holders[i], SIGHT**2
        for side in range(0 if aimed[held] else 2):
            p = sides[held, side]
            away = _foot(vertices, i, line, 2 * p, 2 * p + 1)[1]
            if aimed[p] and owners[p] == owners[held] and away < least:
                holders[i], least = p, away


@exact_kernel
def _cut(
    vertices: np.ndarray, runs: np.ndarray, recorded: bool, cosine: float
) -> tuple[np.ndarray, ...]:
    """Return the parts' (2 m, d) ends, courses and runs, and the part that holds each vertex.

    If the line is `recorded`, a chord under 1 may be all jitter, and gives no course.
    """
    means, starts, firsts = _average(vertices, runs)
    kept = corners(means, starts, TOLERANCE)
    line, bounds, d = means[kept], np.searchsorted(kept, starts), vertices.shape[1]
    cuts = np.zeros(len(kept), np.int64)
    for run in range(len(runs) - 1):
        most = MAX_CUTS if recorded or runs[run + 1] - runs[run] > 2 else 1
        for a in range(bounds[run], bounds[run + 1] - 1):
            wanted = np.ceil(_apart(line, a, line, a + 1) / PART_LENGTH)
            cuts[a] = max(1, int(min(wanted, most * (firsts[kept[a + 1]] - firsts[kept[a]]))))
    n, m = cuts.sum(), 0
    ends, courses, work = np.empty((2 * n, d)), np.empty((n, d)), np.empty((3, d))
    owners, holders = np.empty(n, np.int64), np.empty(len(vertices), np.int64)
    for run in range(len(runs) - 1):
        for a in range(bounds[run], bounds[run + 1] - 1):
            _course(line, a, bounds[run], bounds[run + 1] - 1, (1.0 * recorded, cosine), work)
            for cut in range(cuts[a]):
                owners[m + cut] = run
                for k in range(d):
                    step = (line[a + 1, k] - line[a, k]) / cuts[a]
                    ends[2 * (m + cut), k] = line[a, k] + cut * step
                    ends[2 * (m + cut) + 1, k] = line[a, k] + (cut + 1) * step
                    courses[m + cut, k] = work[0, k]
            for i in range(firsts[kept[a]], firsts[kept[a + 1] + 1]):
                t = _foot(vertices, i, line, a, a + 1)[0]
                holders[i] = m + min(int(t * cuts[a]), cuts[a] - 1)
            m += cuts[a]
    return ends, courses, owners, holders

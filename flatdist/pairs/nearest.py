"""Each row's nearest other rows, by their distance per shared column, in near linear time.

Rows are filed under their nearest pivot, and a row is compared with those of its nearest few.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.kmeans import kmeans
from flatdist.geometry.lanes import empty_lanes
from flatdist.geometry.select import insert, least_columns
from flatdist.geometry.simd import LANES, bits, item, load, lowest_bit, splat, store

#: Rows for each pivot, and the pivots whose rows are searched. Up to their product, all rows are.
PIVOT_ROWS, PROBED = 1024, 16
#: A distance leans on the typical one as if that were this many shared columns, so that rows which
#: share few columns do not seem close by chance.
PRIOR_COLUMNS = 0.5
#: Rows whose distances to one pivot's rows are held at once, in the processor's cache.
PANEL = 32
TINY = 1e-20


class Neighbours(NamedTuple):
    """For m rows, the (m, k) nearest others, nearest first, and the distances to those."""

    partners: np.ndarray
    lengths: np.ndarray


class RowIndex(NamedTuple):
    #: The pivots `in_lanes`.
    pivots: np.ndarray
    #: Each pivot's rows `in_lanes`, one run after the other.
    lanes: np.ndarray
    #: The row in each place of `lanes`, and where each pivot's run starts in those.
    members: np.ndarray
    starts: np.ndarray
    #: `PRIOR_COLUMNS`, or next to nothing if no row has a gap.
    prior: float

    @classmethod
    def of(cls, rows: np.ndarray) -> RowIndex:
        """File (n, d) rows with gaps. Their order must be random."""
        k, width = -(-len(rows) // PIVOT_ROWS), 2 * LANES
        some = np.nan_to_num(rows[: k * width]).astype(np.float32)
        labels = kmeans(some, k, np.random.default_rng(0), n_tries=2)
        pivots = in_lanes(np.array([some[labels == c].mean(axis=0) for c in np.unique(labels)]))
        filed = _nearest_pivots(rows, pivots, 1)[:, 0].clip(0)
        sizes = np.bincount(filed, minlength=k)
        runs = np.split(np.argsort(filed, kind="stable"), sizes.cumsum()[:-1])
        lanes = np.concatenate([in_lanes(rows[run]) for run in runs])
        members = np.concatenate([np.pad(run, (0, -len(run) % width)) for run in runs])
        starts = np.r_[0, (-(-sizes // width)).cumsum()]
        return cls(pivots, lanes, members, starts, PRIOR_COLUMNS if np.isnan(rows).any() else TINY)

    def nearest(self, rows: np.ndarray, numbers: np.ndarray, k: int) -> Neighbours:
        """Search for (m, d) rows, none of which is paired with the filed row of its number.

        A row that finds under k others has its own number for the rest.
        """
        probed = _nearest_pivots(rows, self.pivots, min(PROBED, len(self.starts) - 1))
        partners = np.repeat(np.asarray(numbers, np.int32)[:, None], k, axis=1)
        squares = np.full(partners.shape, 1e30, np.float32)
        for slots in (probed[:, :1], probed[:, 1:]):  # the nearest first, which bounds the others
            order = np.argsort(slots, axis=None, kind="stable")
            ends = np.searchsorted(slots.ravel()[order], np.arange(len(self.starts)))
            _search(rows, order // max(1, slots.shape[1]), ends, self, partners, squares, numbers)
        return Neighbours(partners, np.sqrt(squares))


@kernel
def _nearest_pivots(rows: np.ndarray, pivots: np.ndarray, k: int) -> np.ndarray:
    found = np.empty((len(rows), k), np.int32)
    for low in range(0, len(rows), PANEL):
        some = least_columns(per_shared_column(rows[low : low + PANEL], pivots, TINY), k)
        for i in range(len(some)):
            for j in range(k):
                found[low + i, j] = some[i, j]
    return found


@kernel
def _search(
    rows: np.ndarray,
    asking: np.ndarray,
    ends: np.ndarray,
    index: RowIndex,
    partners: np.ndarray,
    squares: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Improve the partners of the rows `asking[ends[c] : ends[c + 1]]` from those of pivot c."""
    panel = np.empty((PANEL, rows.shape[1]), np.float32)
    for c in range(len(ends) - 1):
        lanes = index.lanes[index.starts[c] : index.starts[c + 1]]
        members = index.members[2 * LANES * index.starts[c] :]
        for low in range(ends[c], ends[c + 1], PANEL):
            m = min(PANEL, ends[c + 1] - low)
            for t in range(m):
                for j in range(rows.shape[1]):
                    panel[t, j] = rows[asking[low + t], j]
            found = per_shared_column(panel[:m], lanes, index.prior)
            for t in range(m):
                i = asking[low + t]
                _keep_nearer(found[t], members, numbers[i], squares[i], partners[i])


@kernel
def _keep_nearer(
    found: np.ndarray, members: np.ndarray, itself: int, least: np.ndarray, names: np.ndarray
) -> None:
    for start in range(0, len(found), LANES):
        left = bits(load(found, start) < least[-1])
        while left:
            j = start + lowest_bit(left)
            left &= left - 1
            if members[j] != itself:
                insert(least, names, len(least), found[j], members[j])


@kernel
def in_lanes(rows: np.ndarray) -> np.ndarray:
    """Return (n / 2 LANES, d, 2, 2 LANES) float32: the rows with 0 in each gap, and 1 for each
    known cell. The rows that fill the last lanes are infinitely far."""
    (n, d), width = rows.shape, 2 * LANES
    lanes = empty_lanes(-(-n // width) * d * 4).reshape(-1, d, 2, width)
    for i in range(len(lanes) * width):
        for j in range(d):
            value = np.float32(rows[i, j]) if i < n else np.float32(np.inf)
            lanes[i // width, j, 0, i % width] = value if value == value else 0
            lanes[i // width, j, 1, i % width] = value == value or i >= n
    return lanes


@kernel
def per_shared_column(some: np.ndarray, others: np.ndarray, prior: float) -> np.ndarray:
    """Return (squared distance + 2 prior) / (shared columns + prior) to rows `in_lanes`."""
    (m, d), n = some.shape, 2 * LANES * len(others)
    out, counts = np.empty((m, n), np.float32), np.zeros(m, np.int64)
    values, places = np.empty((m, d + 1), np.float32), np.empty((m, d + 1), np.int64)
    for i in range(m):
        for j in range(d):
            values[i, counts[i]], places[i, counts[i]] = some[i, j], 4 * LANES * j
            counts[i] += some[i, j] == some[i, j]
    for start in range(0, n, 2 * LANES):
        for i in range(m):
            first = second = splat(2 * prior)
            shared = more = splat(0.0)
            for known in range(i * (d + 1), i * (d + 1) + item(counts, i)):
                x, at = item(values, known), 2 * d * start + item(places, known)
                seen, also = load(others, at + 2 * LANES), load(others, at + 3 * LANES)
                a, b = load(others, at) - seen * x, load(others, at + LANES) - also * x
                first, second, shared, more = (
                    first + a * a,
                    second + b * b,
                    shared + seen,
                    more + also,
                )
            store(out, i * n + start, first / (shared + prior))
            store(out, i * n + start + LANES, second / (more + prior))
    return out

"""Cut space into parts that hold about equally many items, and find where the parts meet.

The cuts only share out the work. Which parts meet is read from the items that they received, so
the clusters do not depend on the cuts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flatdist.density.neighbourhood import Boxes
from flatdist.geometry.jit import exact_kernel

#: An item spanning this many times the median is kept apart, lest it make every part meet.
WIDE = 32.0


class Cuts(NamedTuple):
    """A binary tree over box centres, whose node k has children 2k and 2k + 1.

    With m = len(axis), nodes 1 to m − 1 are cuts and node m + p is part p. An item goes right if
    (centre[axis], row) is at least (value, row), so that equal items are shared out too. Items
    spanning more than `max_span` are dealt to `n_wide` further parts.
    """

    axis: np.ndarray
    value: np.ndarray
    row: np.ndarray
    max_span: float
    n_wide: int

    @property
    def n_parts(self) -> int:
        return len(self.axis) + self.n_wide


def plan_cuts(samples: Sequence[tuple[Boxes, np.ndarray]], n_parts: int) -> Cuts:
    """Place the cuts at quantiles of samples, each the boxes and the numbers of some rows."""
    low, high, reach = map(np.concatenate, zip(*(boxes for boxes, _ in samples), strict=True))
    rows = np.concatenate([rows for _, rows in samples])
    spans = (high - low).max(axis=1) + 2 * reach
    finite = spans[np.isfinite(spans)]
    max_span = WIDE * float(np.median(finite)) if finite.size else 0.0
    narrow = spans <= max_span
    n_wide = max(1, round(n_parts * (1 - narrow.mean())))
    centres, rows = low[narrow] / 2 + high[narrow] / 2, rows[narrow]

    m = max(1, round(n_parts * narrow.mean()))
    cuts = Cuts(np.zeros(m, np.int64), np.zeros(m), np.zeros(m, np.int64), max_span, n_wide)
    leaves = np.ones(2 * m, np.int64)
    for node in range(m - 1, 0, -1):
        leaves[node] = leaves[2 * node] + leaves[2 * node + 1]
    members = {1: np.arange(len(rows))}
    for node in range(1, m):
        inside, split = members.pop(node), 0
        if inside.size:
            deciles = np.quantile(centres[inside], [0.1, 0.9], axis=0, method="nearest")
            axis = np.ptp(deciles / 2, axis=0).argmax()
            inside = inside[np.lexsort((rows[inside], centres[inside, axis]))]
            split = len(inside) * leaves[2 * node] // leaves[node]
            cuts.axis[node], cuts.value[node] = axis, centres[inside[split], axis]
            cuts.row[node] = rows[inside[split]]
        members[2 * node], members[2 * node + 1] = inside[:split], inside[split:]
    return cuts


@exact_kernel
def route(boxes: Boxes, first_row: int, cuts: Cuts, bounds: Boxes, sizes: np.ndarray) -> np.ndarray:
    """Return each item's part, adding the item to that part's `bounds` and `sizes`."""
    low, high, reach = boxes
    axes, values, rows, max_span, n_wide = cuts
    least, most, longest = bounds
    m = len(axes)
    parts = np.empty(len(low), np.int32)
    for i in range(len(low)):
        row, span, node = first_row + i, 0.0, 1
        for k in range(low.shape[1]):
            span = max(span, high[i, k] - low[i, k])
        while node < m:
            centre, value = low[i, axes[node]] / 2 + high[i, axes[node]] / 2, values[node]
            node = 2 * node + ((centre > value) | ((centre == value) & (row >= rows[node])))
        part = node - m if span + 2 * reach[i] <= max_span else m + row % n_wide
        for k in range(low.shape[1]):
            least[part, k] = min(least[part, k], low[i, k])
            most[part, k] = max(most[part, k], high[i, k])
        longest[part] = max(longest[part], reach[i])
        sizes[part] += 1
        parts[i] = part
    return parts


@exact_kernel
def group(parts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Sort the items' numbers by part, stably. `starts` is where each part begins."""
    order, free = np.empty(len(parts), np.int64), starts.copy()
    for i in range(len(parts)):
        order[free[parts[i]]] = i
        free[parts[i]] += 1
    return order


@exact_kernel
def meets(boxes: Boxes, others: Boxes) -> np.ndarray:
    """Tell for each box whether it reaches, or is reached by, any of the others on every axis."""
    low, high, reach = boxes
    other_low, other_high, other_reach = others
    found = np.zeros(len(low), np.bool_)
    for j in range(len(other_low)):
        for i in range(len(low)):
            gap = 0.0
            for k in range(low.shape[1]):
                gap = max(gap, low[i, k] - other_high[j, k], other_low[j, k] - high[i, k])
            found[i] |= gap <= max(reach[i], other_reach[j])
    return found


def select(boxes: Boxes, chosen: Sequence[int]) -> Boxes:
    """Return the boxes with these numbers."""
    return Boxes(*(field[list(chosen)] for field in boxes))


def enclose(bounds: Sequence[Boxes]) -> Boxes:
    """Merge bounds of the same parts, found in different blocks."""
    low, high, reach = zip(*bounds, strict=True)
    return Boxes(np.min(low, axis=0), np.max(high, axis=0), np.max(reach, axis=0))


def neighbours(bounds: Boxes) -> list[list[int]]:
    """List, for each part, the other parts that it meets."""
    return [
        [q for q in np.flatnonzero(meets(bounds, select(bounds, [p]))).tolist() if q != p]
        for p in range(len(bounds.reach))
    ]

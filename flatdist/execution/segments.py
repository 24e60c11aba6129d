"""Choose or meet a number of clusters that no valleys give: each number is fitted by a task."""

from collections.abc import Iterable

from flatdist.execution.rounds import Found
from flatdist.execution.scheduler import compute
from flatdist.execution.table import constant, task
from flatdist.hierarchy import evidence, overlap, segments
from flatdist.hierarchy.agglomerate import Hierarchy
from flatdist.hierarchy.cell import Cell
from flatdist.hierarchy.segments import Fit, Segmentation

#: Halves need this many rows of the whole for each cluster.
MIN_ROWS = 8


def segmentations(
    cell: Cell, hierarchy: Hierarchy, counts: Iterable[int]
) -> dict[int, Segmentation]:
    """Return the best fit with each number of clusters that the rows allow."""
    rows, tree = constant(cell), task("root", Hierarchy.rooted, hierarchy)
    halves = [
        task("half", segments.Resample.half, rows, number) for number in range(segments.HALVES)
    ]
    allowed = [k for k in counts if MIN_ROWS * k <= len(cell)]
    results = compute(
        task("segments", segments.segmentation, rows, tree, k, *halves) for k in allowed
    )
    return dict(zip(allowed, results, strict=True))


def best_fit(cell: Cell, hierarchy: Hierarchy, k: int) -> Fit:
    tree = task("root", Hierarchy.rooted, hierarchy)
    return compute([task("segments", segments.best_fit, cell, tree, k)])[0][0]


def overlapping(found: Found) -> Fit | None:
    """Where valleys show one cluster, or are in doubt, return the most reproducible groups if
    groups beat the best single one. Return None where the valleys' answer stands."""
    cell, hierarchy = found.cell, found.hierarchy
    if cell is None or hierarchy is None or cell.sample.rows.spherical or len(cell) < 2 * MIN_ROWS:
        return None
    k = found.n_clusters
    if not (len(hierarchy.mixture) < 4 if k == 1 else hierarchy.doubtful and k in evidence.COUNTS):
        return None
    rows = constant(cell)
    if max(compute(task("overlap", overlap.gain, rows, k) for k in (2, 3))) < overlap.MIN_GAIN:
        return None
    fits = segmentations(cell, hierarchy, evidence.COUNTS)
    best = evidence.most_reproducible(fits)
    return None if best in (1, k) else fits[best].fit

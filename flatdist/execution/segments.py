"""Choose or meet a number of clusters that no valleys give: each number is fitted by a task."""

from collections.abc import Iterable

import numpy as np

from flatdist.execution.polishing import polished
from flatdist.execution.rounds import Found
from flatdist.execution.scheduler import compute
from flatdist.execution.table import constant, task
from flatdist.hierarchy import evidence, normals, overlap, segments
from flatdist.hierarchy.agglomerate import Hierarchy
from flatdist.hierarchy.cell import Cell
from flatdist.hierarchy.segments import Fit, Segmentation
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.sample import Family
from flatdist.model.pool import Pool

#: Halves need this many rows of the whole for each cluster.
MIN_ROWS = 8
#: A cluster with this share of the rows is searched for groups that overlap.
NEARLY_ALL = 0.8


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


def as_normals(mixture: Mixture, pool: Pool, merging: bool) -> Mixture | None:
    """Where a pool has rows to spare, halve clusters until each is normal.

    Return None if they are already, or never come to be. With `merging`, copies are dropped too.
    """
    k = len(first := mixture)
    plenty = pool.family(k) is Family.FREE and len(pool) > pool.first_size
    if not (plenty and 1 < k <= normals.MAX_CLUSTERS):
        return None
    if (apart := mixture if k == mixture.n_clusters else normals.unlinked(mixture)) is None:
        return None
    mixture, gains = apart, np.full(k, np.nan)
    for _ in range(normals.ROUNDS):
        untried = np.flatnonzero(np.isnan(gains))
        labels, parts = pool.labels(mixture), list(map(mixture.of_cluster, range(len(mixture))))
        samples = (pool.sample[np.flatnonzero(labels == c)] for c in untried)
        tries = compute(
            task("halve", normals.halved, own, parts[c])
            for c, own in zip(untried, samples, strict=True)
        )
        for c, (part, gain) in zip(untried, tries, strict=True):
            parts[c], gains[c] = part, gain
        lengths = np.array([len(part) for part in parts])
        if lengths.max() == 1:
            break
        if lengths.sum() > normals.MAX_CLUSTERS or normals.are_far_from_normal(gains):
            return None
        gains = np.where(lengths > 1, np.nan, gains).repeat(lengths)
        mixture = polished(Mixture.join(*parts), pool, Family.FREE)
    if not normals.are_normal(gains):
        return None
    if merging and (merged := normals.without_copies(mixture, pool.sample)) is not mixture:
        return polished(merged, pool, Family.FREE)
    return None if mixture is first else mixture


def overlapping(found: Found) -> Fit | None:
    """Where valleys leave nearly all rows in one cluster, return its most reproducible groups
    beside the other clusters, if groups beat the best single one."""
    cell, hierarchy = found.cell, found.hierarchy
    if cell is None or hierarchy is None or cell.sample.rows.spherical:
        return None
    mixture = hierarchy.mixture
    main = mixture.clusters == mixture.cluster_sizes.argmax()
    # A long chain of components is one bent cluster, which any few of them would fit better.
    if mixture.sizes[main].sum() < NEARLY_ALL * mixture.sizes.sum() or main.sum() > 3:
        return None
    if not main.all():
        rows = np.flatnonzero(main[mixture.near(cell.sample.rows).likeliest])
        cell, hierarchy = compute([task("half", segments.Resample.of, cell, rows)])[0]
    shared, counts = constant(cell), (2, 3) if len(cell) >= 2 * MIN_ROWS else ()
    gains = compute(task("overlap", overlap.gain, shared, k) for k in counts)
    if max(gains, default=0) < overlap.MIN_GAIN:
        return None
    fits = segmentations(cell, hierarchy, evidence.COUNTS)
    if (best := evidence.most_reproducible(fits)) == 1:
        return None
    fit = fits[best].fit
    groups = fit.mixture.scaled(mixture.sizes[main].sum() / fit.mixture.sizes.sum())
    return fit._replace(mixture=Mixture.join(groups, mixture[np.flatnonzero(~main)]))

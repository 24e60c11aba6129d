"""The paper's Algorithm 1 on one cell: midpoints into the store, then clusters of their density."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

import numpy as np

from flatdist.columns.blocks import join_rows
from flatdist.density import stages
from flatdist.density.epsilon import EpsilonNeighbourhood
from flatdist.density.neighbourhood import Neighbourhood
from flatdist.execution.collect import collect
from flatdist.execution.density import cluster_by_density
from flatdist.execution.scheduler import compute_watched
from flatdist.execution.table import Table, constant, task
from flatdist.execution.workspace import Progress
from flatdist.hierarchy import pieces
from flatdist.hierarchy.agglomerate import Hierarchy, agglomerate
from flatdist.hierarchy.cell import Cell
from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import is_wide
from flatdist.mixture.sample import Family, Sample
from flatdist.pairs import partners, slots, votes
from flatdist.storage.records import Records

#: Flats whose partners one task finds, for incomplete rows and for general flats.
SLOT_ROWS, SLOT_FLATS = 1000, 125
#: At a given radius, a midpoint or a line is core with this many around it, itself included.
MIN_NEIGHBOURS = 3


def at_every_scale(
    sample: Sample,
    stage: str,
    records: Records,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Cell, Hierarchy]:
    """Pair each flat with its nearest partners. `report` is told the midpoints found, of τ."""
    n, step = len(sample), SLOT_FLATS if sample.rows.spherical else SLOT_ROWS
    spans = [range(start, min(n, start + step)) for start in range(0, n, step)]
    bare = task("lay-out", Cell.of, sample)
    flats = task("flats", attrgetter("flats"), bare)
    completed = [
        task("find-midpoints", _complete_slot, records, f"slot-{s}", flats, span)
        for s, span in enumerate(spans)
    ]
    points = task("join", join_rows, *completed)
    near = [task("neighbours", partners.nearest_points, points, s.start, s.stop) for s in spans]
    found = task("agglomerate", _agglomerate, bare, points, task("join", join_rows, *near), stage)
    tau = n * partners.count_partners(n)
    return compute_watched(found, completed, lambda done, total: report(tau * done // total, tau))


def in_one_task(sample: Sample, stage: str, rough: bool) -> Mixture:
    """Do the same for one of many cells. Its midpoints, which take less time to find than to
    store, stay in memory.

    A `rough` search takes few partners, as more would outnumber the piece of a cluster in one cell.
    """
    bare, everyone = Cell.of(sample), range(len(sample))
    most = partners.MIN_PARTNERS if rough else partners.MAX_PARTNERS
    slot = slots.with_partners(bare.flats, everyone, most)
    points = _complete(slot, bare.flats, everyone)
    kept = pieces.with_close_partners(bare.flats, slots.Slot.of(slot).distances)
    sample, bare, points = sample[kept], replace(bare, points=points)[kept], points[kept]
    graph = partners.nearest_points(points, 0, len(points), most)
    cell, hierarchy = _agglomerate(bare, points, graph, stage, stages.MIN_LEAF, rough)
    mixture = hierarchy.mixture
    labels = hierarchy.leaves if rough else mixture.near(cell.sample.rows).likeliest
    if cell.reduction is not None:  # a few principal components place many centres badly
        present, labels = np.unique(labels, return_inverse=True)
        refitted = em.start_unsearched(sample, labels, Family.INDEPENDENT)
        mixture = refitted.grouped(mixture.clusters[present])
    mixture = pieces.candid(mixture, sample.rows, labels)
    return pieces.without_wide(mixture) if rough else mixture


def _complete_slot(records: Records, name: str, flats: np.ndarray, some: range) -> np.ndarray:
    return _complete(records.checkpoint(name, slots.with_partners, flats, some), flats, some)


def _complete(slot: np.ndarray, flats: np.ndarray, some: range) -> np.ndarray:
    """Return the point on each of some flats that its midpoints suggest."""
    pairs, rows = slots.Slot.of(slot).pairs - some.start, slot.astype(np.float32, copy=False)
    means = slots.Slot.of(partners.mean_midpoints(pairs, rows, len(some)))
    return partners.complete(flats[some.start : some.stop], means.points)


def _agglomerate(
    bare: Cell,
    points: np.ndarray,
    graph: np.ndarray,
    stage: str,
    min_leaf: int | None = None,
    rough: bool = False,
) -> tuple[Cell, Hierarchy]:
    cell = replace(bare, points=points, graph=graph)
    return cell, agglomerate(
        cell, stages.dense_leaves(cell.flats, points, graph, stage, min_leaf), rough
    )


def at_radius(
    sample: Sample,
    unit: float,
    radius: float,
    tau: int,
    stage: str,
    records: Records,
    progress: Progress,
) -> Mixture | None:
    """Pair flats at random, and keep the pairs within `radius`, which is 1 / `unit` times as long
    as it is in the sample. Return None if nothing is dense."""
    flats, n, radius = sample.flats(unit), len(sample), radius * unit
    found = collect(constant((np.arange(n), flats)), flats.shape, radius, tau, records, progress)
    pairs, _, midpoints = slots.Slot.of(found.table.collect())
    points, midpoints = votes.complete_midpoints(flats, pairs, midpoints.astype(np.float32))
    labels, paired = np.full(n, -1), np.unique(pairs)
    if paired.size and stage == "deli":
        labels[paired] = _dense(*stages.flats_as_lines(flats[paired], points[paired], radius))
    elif paired.size:
        labels = votes.vote(pairs, _dense(midpoints.astype(float), EpsilonNeighbourhood(radius)), n)
    if not (members := np.flatnonzero(labels >= 0)).size:
        return None
    cell = Cell(sample, None, flats, points, np.empty((n, 0)))[members]
    family = Family.INDEPENDENT if is_wide(sample) else sample.allowed(Family.POOLED)
    return em.fit(cell.sample, cell.start(labels[members], family), family, steps=3)[0]


def _dense(items: object, test: Neighbourhood) -> np.ndarray:
    return cluster_by_density(Table.whole(items), test, MIN_NEIGHBOURS).labels.collect()

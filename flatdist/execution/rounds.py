"""One round, the paper's Algorithm 1: midpoints into the store, then clusters of their density."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flatdist.columns.blocks import join_rows
from flatdist.density import stages
from flatdist.density.epsilon import EpsilonNeighbourhood
from flatdist.density.neighbourhood import Neighbourhood
from flatdist.execution.collect import collect
from flatdist.execution.density import cluster_by_density
from flatdist.execution.scheduler import compute
from flatdist.execution.table import Table, constant, task
from flatdist.execution.workspace import Progress
from flatdist.hierarchy.merge import consolidate
from flatdist.mixture import em
from flatdist.mixture.em import Sample
from flatdist.mixture.mixture import Mixture
from flatdist.model.pool import Pool
from flatdist.model.settings import DEFAULT_TAU, Settings
from flatdist.pairs import partners, slots, votes
from flatdist.storage.records import Records

#: Flats whose partners one task finds, for incomplete rows and for general flats.
SLOT_ROWS, SLOT_FLATS = 1000, 125
#: A round with fewer flats than this for each cluster is repeated with this many times the flats.
FLATS_PER_CLUSTER, GROWTH = 70, 4
#: At a given radius, a midpoint or a line is core with this many around it, itself included.
MIN_NEIGHBOURS = 3


@dataclass
class Rounds:
    """Numbers the rounds of a run, and keeps each one's answer in the store."""

    settings: Settings
    records: Records
    progress: Progress
    n_done: int = 0

    def find(self, pool: Pool) -> Mixture:
        """Return the clusters in a fresh sample of the pool, sized for its population."""
        size = pool.round_size(self.settings)
        if self.settings.tau is not None or len(pool) <= 1.5 * size:
            return self._round(pool, size)
        if not partners.is_grainy(pool.draw(size, self.settings, 0).rows.flats):
            found = self._round(pool, size)
            if found.n_clusters * FLATS_PER_CLUSTER <= size:
                return found
        return self._round(pool, GROWTH * size)

    def _round(self, pool: Pool, size: int) -> Mixture:
        self.n_done += 1
        records = self.records / f"round-{self.n_done}"
        packed = records.checkpoint("clusters", self._search, pool, size, records)
        return Mixture.from_array(packed, pool.sample.rows.n_columns)

    def _search(self, pool: Pool, size: int, records: Records) -> np.ndarray:
        sample = pool.draw(size, self.settings, self.n_done)
        if self.settings.radius is None:
            found = self._at_every_scale(sample, records)
        else:
            found = self._at_radius(sample, self.settings.radius / pool.scaling.scale[0], records)
        return found.scaled(pool.population / len(sample)).to_array()

    def _at_every_scale(self, sample: Sample, records: Records) -> Mixture:
        flats, n = constant(sample.rows.flats), len(sample)
        step = SLOT_FLATS if sample.rows.round else SLOT_ROWS
        spans = [range(start, min(n, start + step)) for start in range(0, n, step)]
        tau = n * partners.count_partners(n)
        self.progress("midpoints", 0, tau)
        completed = [
            task("find-midpoints", _complete_slot, records, f"slot-{s}", flats, span)
            for s, span in enumerate(spans)
        ]
        joined = task("join", join_rows, *completed)
        near = [task("neighbours", partners.nearest_points, joined, s.start, s.stop) for s in spans]
        points, graph = compute([joined, task("join", join_rows, *near)])
        self.progress("midpoints", tau, tau)
        basins = stages.dense_basins(sample.rows.flats, points, graph, self.settings.stage)
        return consolidate(sample, em.start(sample, points, basins), graph)

    def _at_radius(self, sample: Sample, radius: float, records: Records) -> Mixture:
        flats, n = sample.rows.flats, len(sample)
        tau = self.settings.tau or DEFAULT_TAU
        numbered = constant((np.arange(n), flats))
        found = collect(numbered, flats.shape, radius, tau, records, self.progress)
        pairs, _, midpoints = slots.Slot.of(found.table.collect())
        points, midpoints = votes.complete_midpoints(flats, pairs, midpoints.astype(np.float32))
        labels, paired = np.full(n, -1), np.unique(pairs)
        if paired.size and self.settings.stage == "deli":
            labels[paired] = _dense(*stages.flats_as_lines(flats[paired], points[paired], radius))
        elif paired.size:
            labels = votes.vote(
                pairs, _dense(midpoints.astype(float), EpsilonNeighbourhood(radius)), n
            )
        if labels.max() < 0:
            return Mixture.of([], [])
        members = sample[np.flatnonzero(labels >= 0)]
        return em.refine(members, em.start(sample, points, labels), em.STEPS)[0]


def _dense(items: Any, test: Neighbourhood) -> np.ndarray:
    return cluster_by_density(Table.whole(items), test, MIN_NEIGHBOURS).labels.collect()


def _complete_slot(records: Records, name: str, flats: np.ndarray, some: range) -> np.ndarray:
    """Store some flats' midpoints, and return the point on each flat that they suggest."""
    slot = slots.Slot.of(records.checkpoint(name, slots.with_partners, flats, some))
    positions = partners.mean_midpoints(slot.pairs - some.start, slot.points, len(some))
    return partners.complete(flats[some.start : some.stop], positions)

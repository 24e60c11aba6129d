"""Search a spread sample cell by cell, peel off what is settled, and share the rest out afresh."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flatdist.execution import search
from flatdist.execution.scheduler import n_threads
from flatdist.execution.spread import Nearest, Spread
from flatdist.hierarchy import cells, pieces
from flatdist.hierarchy.cells import Sharing
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.sample import Sample, without_copies
from flatdist.model.pool import Pool
from flatdist.pairs.partners import MAX_PARTNERS
from flatdist.storage.mixtures import pack, unpack
from flatdist.storage.records import Form, Records

#: The answer has stopped changing once its number of clusters moves by less than this share.
SETTLED = 0.03
#: Sweeps go on until then, and until one leaves over this share of its rows to the next, or
#: under this share of all.
STALLED, LEAST_LEFT = 0.7, 0.001
#: Most sweeps over the cells of one round.
MAX_SWEEPS = 6
#: Sweeps stay rough while clusters have fewer rows: a cell would hold hundreds, all to be tested.
TESTABLE = 16
#: Cells that are asked whether there are many small clusters.
PROBED = 2


class Probe(NamedTuple):
    """What a few cells hold."""

    clusters_per_cell: float
    #: The share of their clustered rows in clusters that lie far from all others.
    isolated: float


@dataclass(frozen=True)
class Sweeps:
    spread: Spread
    pivots: Mixture
    #: The rows by their nearest pivot, which gives the first cells.
    first: Nearest
    stage: str
    records: Records
    #: Told the midpoints found, of τ.
    report: Callable[[int, int], None]

    @classmethod
    def of(
        cls, pool: Pool, spread: Spread, records: Records, report: Callable[[int, int], None]
    ) -> Sweeps:
        pivots = cells.pivots(pool.sample, spread.n_rows)
        return cls(spread, pivots, spread.nearest(pivots), pool.settings.stage, records, report)

    def probe(self, rough: bool) -> Probe:
        """Search the first cells. Idle threads take the next ones, which the first sweep needs."""
        sharing = Sharing.by_pivots(self.pivots, self.first.counts)
        some = sharing.first(max(PROBED, n_threads() * rough))
        found = [pieces.census(own) for own in self._sweep(0, self.first, some, rough)[:PROBED]]
        n_clusters, n_isolated, n_rows = np.sum([(0, 0, 0), *found], axis=0)
        return Probe(n_clusters / max(1, len(found)), n_isolated / max(1, n_rows))

    def run(self, min_settled: float = 0) -> Mixture | None:
        """Give up if two sweeps settle less than `min_settled` of the rows."""
        nearest, sharing = self.first, Sharing.by_pivots(self.pivots, self.first.counts)
        peeled, n_before, n_left, rough = list[Mixture](), 0, 0, True
        for sweep in range(MAX_SWEEPS):
            if not (parts := peeled + self._sweep(sweep, nearest, sharing, rough)):
                return None
            found = pieces.without_background(Mixture.join(*parts))
            nearest = self.spread.where_fitting(found)
            pivots = cells.pivots_for(nearest.counts[-1], self.pivots)
            nearest = nearest.with_strays_by(pivots) if len(pivots) > 1 else nearest
            settled, sharing = pieces.settle(found, pivots, nearest.counts, rough)
            if sweep and settled.sizes.sum() < min_settled * nearest.counts.sum():
                return None
            if not sharing.n_cells and len(settled):
                return pieces.pruned(settled)
            steady = abs(len(found) - n_before) <= SETTLED * n_before
            n_given, n_left = n_left, sharing.n_rows(nearest.counts)
            useful = LEAST_LEFT * self.spread.n_rows < n_left <= STALLED * n_given
            if not sharing.n_cells or (steady and not useful):
                break
            peeled, n_before = [settled], len(found)
            rough = len(settled) > 0 and bool(np.median(settled.sizes) < TESTABLE)
        return pieces.pruned(replace(found, sizes=nearest.counts[: len(found)] + 1e-3))

    def _sweep(self, number: int, nearest: Nearest, sharing: Sharing, rough: bool) -> list[Mixture]:
        tau = MAX_PARTNERS * sharing.n_rows(nearest.counts)
        found = nearest.in_cells(
            "find-midpoints",
            _search_cell,
            sharing,
            self.stage,
            rough,
            self.records / f"{'rough' if rough else 'sweep'}-{number + 1}",
            report=lambda done, total: self.report(tau * done // total, tau),
        )
        return [mixture for mixture in found if mixture is not None]


def _search_cell(
    sample: Sample, number: int, stage: str, rough: bool, records: Records
) -> Mixture | None:
    if len(sample) < 2:
        return None
    work = partial(search.in_one_task, sample[without_copies(sample.rows)], stage, rough)
    return records.checkpoint_as(Form(pack, unpack), f"cell-{sample.checksum:08x}", work)

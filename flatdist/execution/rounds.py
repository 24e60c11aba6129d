"""The τ loop: rounds of the search on ever more rows, until the answer stops changing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flatdist.columns.blocks import join_rows
from flatdist.density.stages import MIN_LEAF
from flatdist.execution import search
from flatdist.execution.scheduler import compute, compute_watched, locally
from flatdist.execution.table import constant, reduce, task
from flatdist.execution.workspace import Progress
from flatdist.hierarchy import cells
from flatdist.hierarchy.agglomerate import Hierarchy
from flatdist.hierarchy.cell import Cell
from flatdist.mixture import polish
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.reduction import is_wide
from flatdist.mixture.sample import Family, Sample
from flatdist.model.pool import POOL_ROWS, Pool
from flatdist.model.settings import DEFAULT_TAU
from flatdist.pairs.partners import MAX_PARTNERS
from flatdist.storage.mixtures import pack, unpack
from flatdist.storage.records import Records

#: A round aims at this many flats for each cluster, and is repeated if it had under two thirds.
FLATS_PER_CLUSTER = 40
#: The answer has stopped changing once its number of clusters moves by less than this share.
SETTLED = 0.03
#: Most sweeps over the cells of one round.
MAX_SWEEPS = 6
#: Rows in one task of EM or of labelling the sample.
BLOCK_ROWS = 4096
#: Most steps of EM on the whole pool once the clusters are known, and most rows in all of them.
POLISH_STEPS, POLISH_ROWS = 8, 2 * POOL_ROWS


class Found(NamedTuple):
    """A round's answer, sized for the pool's population."""

    mixture: Mixture | None
    #: The search itself, if it was of one cell at every scale.
    cell: Cell | None = None
    hierarchy: Hierarchy | None = None

    @property
    def n_clusters(self) -> int:
        return 0 if self.mixture is None else self.mixture.n_clusters

    def family(self, pool: Pool, n_components: int) -> Family | None:
        """Return the search's own family, unless the pool has more rows and nothing bends."""
        if self.hierarchy is None or (len(pool) > pool.first_size and not self.hierarchy.bends):
            return pool.family(n_components)
        return self.hierarchy.family


@dataclass
class Rounds:
    """Numbers the rounds of a run, and keeps their midpoints in the store."""

    records: Records
    progress: Progress
    n_done: int = 0

    def find(self, pool: Pool, enlarge: Callable[[int], Pool] | None = None) -> tuple[Found, Pool]:
        """Search a pool. `enlarge` fetches one of more rows. Also returns the last pool."""
        size, most = pool.first_size, pool.max_size if enlarge else min(len(pool), pool.max_size)

        def holding(n_rows: int) -> Pool:
            return enlarge(n_rows) if enlarge and n_rows > len(pool) else pool

        def finer(known: Mixture) -> Found | None:
            """Search as many rows as the clusters need that a mixture hides, if it hides any."""
            nonlocal pool, size
            wanted = min(
                most, FLATS_PER_CLUSTER * cells.hidden_clusters(pool.sample[:POOL_ROWS], known)
            )
            if wanted <= 1.5 * size or not self._resolves(
                (pool := holding(wanted)).draw(wanted), pool
            ):
                return None
            found = self._round(pool, size := wanted, many=True)
            # Twins may also be a few knots in larger clusters.
            return (
                found
                if found.mixture and cells.share_in_small_clusters(found.mixture) > 0.5
                else None
            )

        first = size
        found = finer(cells.as_one(pool.sample[:size])) if size < most else None
        found = found or self._round(pool, first)
        while size < most and found.mixture is not None:
            if FLATS_PER_CLUSTER * found.n_clusters > 1.5 * size:
                size = min(most, max(2 * size, 3 * FLATS_PER_CLUSTER * found.n_clusters // 2))
                again: Found | None = self._round(pool := holding(size), size, many=True)
            else:
                again = finer(found.mixture) if found.n_clusters > 1 and size == first else None
            before, found = found, again or found
            if abs(found.n_clusters - before.n_clusters) <= SETTLED * before.n_clusters:
                break
        return found, pool

    def _next(self) -> Records:
        self.n_done += 1
        return self.records / f"search-{self.n_done}"

    def _one_cell(self, sample: Sample, stage: str) -> Found:
        report = partial(self.progress, "midpoints")
        cell, hierarchy = search.at_every_scale(sample, stage, self._next(), report)
        return Found(cell.lift(hierarchy.mixture), cell, hierarchy)

    def _round(self, pool: Pool, size: int, many: bool = False) -> Found:
        sample, settings = pool.draw(size), pool.settings
        if settings.radius is not None:
            unit, tau = (
                1 / pool.encoding.scale[0] if len(pool.encoding.scale) else 1.0,
                settings.tau or DEFAULT_TAU,
            )
            found = Found(
                search.at_radius(
                    sample, unit, settings.radius, tau, settings.stage, self._next(), self.progress
                )
            )
        elif (
            len(sample) <= (2 * cells.CELL_ROWS if many else cells.MAX_CELL_ROWS)
            or sample.rows.spherical
        ):
            found = self._one_cell(sample, settings.stage)
        else:
            found = Found(self._in_cells(sample, settings.stage))
        if found.mixture is not None:
            found = found._replace(mixture=found.mixture.scaled(pool.population / len(sample)))
        self.progress("clusters", found.n_clusters, 0)
        return found

    def _resolves(self, sample: Sample, pool: Pool) -> bool:
        """Tell whether one cell of a sample shows many small clusters."""
        if len(sample) > 2 * cells.CELL_ROWS:
            sample = sample[self._first_cells(sample)[0]]
        (mixture,) = self._search([sample], pool.settings.stage, True)
        return cells.shows_many(mixture)

    def _first_cells(self, sample: Sample) -> list[np.ndarray]:
        (pivots,) = compute(
            [task("pivots", cells.pivots, sample[: cells.MAX_CELL_ROWS], len(sample))]
        )
        return cells.first_cells(_nearest(sample, pivots))

    def _in_cells(self, sample: Sample, stage: str) -> Mixture:
        """Search cell by cell, peel off what is settled, and search the rest in other cells."""
        peeled: list[Mixture] = []
        shares, n_before = self._first_cells(sample), 0
        for sweep in range(MAX_SWEEPS):
            found = Mixture.join(
                *peeled, *self._search([sample[rows] for rows in shares], stage, not sweep)
            )
            labels = _nearest(sample, found)
            settled, shares = cells.settle(found, labels)
            shares, peeled = [rows for rows in shares if len(rows) >= MIN_LEAF], [settled]
            if not shares:
                found, labels = settled, _nearest(sample, settled)
            if not shares or (sweep and abs(len(found) - n_before) <= SETTLED * n_before):
                break
            n_before = len(found)
        return cells.pruned(replace(found, sizes=np.bincount(labels, minlength=len(found)) + 1e-3))

    def _search(self, samples: list[Sample], stage: str, rough: bool) -> list[Mixture]:
        records, tau = self._next(), MAX_PARTNERS * sum(map(len, samples))
        parts = [
            task("find-midpoints", _search_cell, sample, stage, rough, records / f"cell-{c}")
            for c, sample in enumerate(samples)
            if len(sample) > 1
        ]
        joined = task("join", _listed, *parts)
        return compute_watched(
            joined, parts, lambda done, total: self.progress("midpoints", tau * done // total, tau)
        )


def _listed(*mixtures: Mixture) -> list[Mixture]:
    return list(mixtures)


def _search_cell(sample: Sample, stage: str, rough: bool, records: Records) -> Mixture:
    """Store a cell's answer, and then drop its midpoints, which would outgrow the table."""

    def searched() -> np.ndarray:
        with locally(threads=False):
            cell, hierarchy = search.at_every_scale(
                sample, stage, records / "pairs", min_leaf=MIN_LEAF, rough=rough
            )
        return pack(cell.lift(hierarchy.mixture))

    mixture = unpack(records.checkpoint("mixture", searched))
    (records / "pairs").clear()
    return mixture


def _nearest(sample: Sample, mixture: Mixture) -> np.ndarray:
    shared, step = constant(mixture), 4 * BLOCK_ROWS
    blocks = (sample.rows[start : start + step] for start in range(0, len(sample), step))
    return join_rows(*compute(task("nearest", cells.nearest, rows, shared) for rows in blocks))


def polished(mixture: Mixture, pool: Pool, family: Family | None) -> Mixture:
    """Take steps of EM on a pool. Workers add up statistics, and only the mixture comes back."""
    sample = pool.sample
    family = None if is_wide(sample) else family  # its scale matrices were found in fewer columns
    step = max(BLOCK_ROWS, 8 * len(mixture))
    blocks = [constant(sample[start : start + step]) for start in range(0, len(sample), step)]
    fitted = constant(mixture)
    n_steps = np.clip(POLISH_ROWS // len(sample), 1, POLISH_STEPS) if family else 1
    for _ in range(n_steps):
        parts = [
            task("e-step", polish.on_block, b, fitted, family or Family.INDEPENDENT) for b in blocks
        ]
        fitted = task(
            "m-step", polish.finish, reduce("add", polish.merge, parts), fitted, sample[:0], family
        )
    return compute([fitted])[0]

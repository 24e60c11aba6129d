"""The τ loop: rounds of the search on ever more rows, until the answer stops changing."""

import warnings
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
#: Twins are taken for clusters if this share of the rows lies in groups far from all others.
MIN_SETTLED = 0.2
#: Rows in one task of EM or of labelling the sample.
BLOCK_ROWS = 4096
#: Most steps of EM on the whole pool once the clusters are known, and most rows in all of them.
POLISH_STEPS, POLISH_ROWS = 8, 2 * POOL_ROWS


class Found(NamedTuple):
    """A round's answer, sized for the pool's population."""

    mixture: Mixture | None
    #: The size of the round.
    n_flats: int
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
    warned: bool = False

    def find(self, pool: Pool, enlarge: Callable[[int], Pool] | None = None) -> Found:
        """Search a pool. `enlarge` fetches one with at least so many rows."""
        size, most = pool.first_size, pool.max_size if enlarge else min(len(pool), pool.max_size)
        enlarge = enlarge or (lambda _: pool)
        if size == most:
            return self._round(pool, size)
        probed = pool.sample[:POOL_ROWS]
        n_hidden = cells.hidden_clusters(probed, cells.as_one(probed[:size]), crisp_only=True)
        found = self._many_small(n_hidden, pool, most, enlarge)
        if found is None:
            found = self._round(pool, size)
            if found.mixture is not None and not self.warned:
                n_hidden = cells.hidden_clusters(probed, found.mixture)
                found = self._many_small(n_hidden, pool, most, enlarge) or found
        while found.n_flats < most and FLATS_PER_CLUSTER * found.n_clusters > 1.5 * found.n_flats:
            size = min(most, max(2 * found.n_flats, 3 * FLATS_PER_CLUSTER * found.n_clusters // 2))
            before, found = found, self._round(enlarge(size), size, many=True)
            if abs(found.n_clusters - before.n_clusters) <= SETTLED * before.n_clusters:
                break
        return found

    def _many_small(
        self, n_hidden: int, pool: Pool, most: int, enlarge: Callable[[int], Pool]
    ) -> Found | None:
        """Search enough rows for so many small clusters, unless they prove not to be there."""
        if (size := min(most, FLATS_PER_CLUSTER * n_hidden)) <= 1.5 * pool.first_size:
            return None
        pool, stage = enlarge(size), pool.settings.stage
        sample = pool.draw(size)
        shares = self._first_cells(sample)
        probed = self._search([sample[shares[0]]], stage, rough=True)[0]
        if not cells.shows_many(probed):  # which one cell tells cheaply
            return None
        mixture = self._in_cells(sample, shares, stage, MIN_SETTLED)
        if mixture is not None and cells.share_in_small_clusters(mixture) > 0.5:
            return Found(mixture.scaled(pool.population / len(sample)), size)
        self.warned = True
        warnings.warn(
            f"The rows bunch into many small groups, perhaps {n_hidden:,}, that are not clearly "
            f"apart. To search for them all the same, give tau={MAX_PARTNERS * size}.",
            stacklevel=2,
        )
        return None

    def _next(self) -> Records:
        self.n_done += 1
        return self.records / f"search-{self.n_done}"

    def _round(self, pool: Pool, size: int, many: bool = False) -> Found:
        """Search so many rows. With `many` clusters, even a few thousand are cut into cells."""
        sample, settings, cell, hierarchy = pool.draw(size), pool.settings, None, None
        if settings.radius is not None:
            unit = 1 / pool.encoding.scale[0] if len(pool.encoding.scale) else 1.0
            choices = (settings.radius, settings.tau or DEFAULT_TAU, settings.stage)
            mixture = search.at_radius(sample, unit, *choices, self._next(), self.progress)
        elif sample.rows.spherical or len(sample) <= (
            2 * cells.CELL_ROWS if many else cells.MAX_CELL_ROWS
        ):
            report = partial(self.progress, "midpoints")
            cell, hierarchy = search.at_every_scale(sample, settings.stage, self._next(), report)
            mixture = cell.lift(hierarchy.mixture)
        else:
            mixture = self._in_cells(sample, self._first_cells(sample), settings.stage)
        found = Found(
            mixture and mixture.scaled(pool.population / len(sample)), size, cell, hierarchy
        )
        self.progress("clusters", found.n_clusters, 0)
        return found

    def _first_cells(self, sample: Sample) -> list[np.ndarray]:
        (pivots,) = compute(
            [task("pivots", cells.pivots, sample[: cells.MAX_CELL_ROWS], len(sample))]
        )
        return cells.first_cells(_nearest(sample, pivots))

    def _in_cells(
        self, sample: Sample, shares: list[np.ndarray], stage: str, min_settled: float = 0
    ) -> Mixture | None:
        """Search cell by cell, peel off what is settled, and search the rest in other cells.

        Gives up if the first sweep settles less than `min_settled` of the rows.
        """
        peeled: list[Mixture] = []
        n_before = 0
        for sweep in range(MAX_SWEEPS):
            parts = self._search([sample[rows] for rows in shares], stage, rough=not sweep)
            found = Mixture.join(*peeled, *parts)
            labels = _nearest(sample, found)
            settled, share, shares = cells.settle(found, labels)
            if not sweep and share < min_settled:
                return None
            shares, peeled = [rows for rows in shares if len(rows) >= MIN_LEAF], [settled]
            if not shares and len(settled):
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

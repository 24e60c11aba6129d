"""The τ loop: rounds of the search on ever more rows, until the answer stops changing."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from flatdist.execution import search
from flatdist.execution.spread import Spread
from flatdist.execution.sweeps import SETTLED, Sweeps
from flatdist.execution.workspace import Progress
from flatdist.hierarchy import cells, twins
from flatdist.hierarchy.agglomerate import Hierarchy
from flatdist.hierarchy.cell import Cell
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.sample import Family
from flatdist.model.pool import POOL_ROWS, Pool
from flatdist.model.settings import DEFAULT_TAU
from flatdist.pairs.partners import MAX_PARTNERS
from flatdist.storage.records import Records, Scratch

#: A round aims at this many flats for each cluster. It is repeated if it had under two thirds of
#: that, or any fewer while the answer changes.
FLATS_PER_CLUSTER = 40
#: Twins are taken for clusters if this share of the rows lies in groups far from all others.
MIN_ISOLATED = 0.5
#: Up to this many clusters, the search of one cell is the better one.
FEW = 20

#: Fetches a sample of so many rows, if the table has them.
Enlarge = Callable[[int], Spread]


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

    def find(self, pool: Pool, enlarge: Enlarge | None = None) -> Found:
        """Search a pool, and more rows of its table if need be."""
        size, most = pool.first_size, pool.max_size if enlarge else min(len(pool), pool.max_size)

        def spread(size: int) -> Spread:
            return enlarge(size) if enlarge and size > len(pool) else Spread.of(pool.draw(size))

        if size >= most:
            return self._round(pool, most, spread)
        probed = pool.sample[:POOL_ROWS]
        n_hidden = twins.hidden_clusters(probed, twins.as_one(probed[:size]), crisp_only=True)
        found = self._many_small(n_hidden, 0, pool, most, spread)
        if found is None:
            found = self._round(pool, size, spread)
            if found.mixture is not None:
                n_hidden = twins.hidden_clusters(probed, found.mixture)
                found = self._many_small(n_hidden, found.n_clusters, pool, most, spread) or found
        slack = 1.5
        while found.n_flats < most and FLATS_PER_CLUSTER * found.n_clusters > slack * found.n_flats:
            size = min(most, max(2 * found.n_flats, 3 * FLATS_PER_CLUSTER * found.n_clusters // 2))
            before, found = found, self._round(pool, size, spread, many=True)
            if abs(found.n_clusters - before.n_clusters) <= SETTLED * before.n_clusters:
                break
            slack = 1.0
        return found

    def _many_small(
        self, n_hidden: int, n_found: int, pool: Pool, most: int, spread: Enlarge
    ) -> Found | None:
        """Search enough rows for so many small clusters, unless they prove not to be there.

        The pieces of a folded sheet pass the separation test too. So in more than three
        directions, where no bend is traced, most of the clusters must lie far apart.
        """
        if (size := min(most, FLATS_PER_CLUSTER * n_hidden)) <= 1.5 * pool.first_size:
            return None
        sweeps = self._sweeps(pool, rows := spread(size))
        needed = MIN_ISOLATED * (pool.sample[:1].flats().shape[1] > 3)
        if (probe := sweeps.probe(rough=True)).isolated < MIN_ISOLATED:
            probe = sweeps.probe(rough=False)
        if probe.clusters_per_cell < 2:
            return None
        fault, remedy = "not clearly apart", f"give tau={MAX_PARTNERS * size}"
        if probe.isolated >= needed and (mixture := sweeps.run(needed)) is not None:
            mixture = mixture.scaled(pool.population / rows.n_rows)
            if pool.large_enough(mixture).sizes.sum() > MIN_ISOLATED * mixture.sizes.sum():
                return (
                    Found(mixture, size) if mixture.n_clusters > max(FEW, 1.2 * n_found) else None
                )
            fault, remedy = "too small to be clusters", "lower min_cluster_size"
        if n_found:
            warnings.warn(
                f"The rows bunch into many small groups, perhaps {n_hidden:,}, that are {fault}. "
                f"To search for them all the same, {remedy}.",
                stacklevel=2,
            )
        return None

    def _next(self, suffix: str = "") -> Records:
        self.n_done += 1
        return self.records / f"search-{self.n_done}{suffix}"

    def _sweeps(self, pool: Pool, spread: Spread) -> Sweeps:
        records = self._next()
        records = records if records.keeper is None else Scratch()  # no run resumes a temporary one
        return Sweeps.of(pool, spread, records, partial(self.progress, "midpoints"))

    def _round(self, pool: Pool, size: int, spread: Enlarge, many: bool = False) -> Found:
        """Search so many rows. With `many` clusters, even a few thousand are cut into cells."""
        settings, cell, hierarchy = pool.settings, None, None
        limit = min(len(pool), 2 * cells.CELL_ROWS if many else cells.MAX_CELL_ROWS)
        if settings.radius is not None:
            unit, sample = (
                1 / pool.encoding.scale[0] if len(pool.encoding.scale) else 1.0,
                pool.draw(size),
            )
            choices = (settings.radius, settings.tau or DEFAULT_TAU, settings.stage)
            mixture = search.at_radius(sample, unit, *choices, self._next(), self.progress)
            n_rows = len(sample)
        elif size <= limit or pool.sample.rows.spherical:
            sample, report = pool.draw(size), partial(self.progress, "midpoints")
            records, n_rows = self._next(f"-{sample.checksum:08x}"), len(sample)
            cell, hierarchy = search.at_every_scale(sample, settings.stage, records, report)
            mixture = cell.lift(hierarchy.mixture)
        else:
            rows = spread(size)
            mixture, n_rows = self._sweeps(pool, rows).run(), rows.n_rows
        found = Found(mixture and mixture.scaled(pool.population / n_rows), size, cell, hierarchy)
        self.progress("clusters", found.n_clusters, 0)
        return found

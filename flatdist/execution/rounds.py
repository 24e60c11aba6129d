"""The τ loop: rounds of the search on ever more rows, until the answer stops changing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from flatdist.execution.polishing import polished
from flatdist.execution.radius import FLATS, at_radius
from flatdist.execution.search import Search
from flatdist.execution.table import constant, task
from flatdist.execution.workspace import Progress
from flatdist.mixture import em
from flatdist.mixture.mixture import Mixture
from flatdist.model.pool import POOL_ROWS, Pool
from flatdist.pairs.partners import MAX_PARTNERS
from flatdist.selection.agreement import adjusted_rand
from flatdist.selection.components import Fit, family_for
from flatdist.storage.records import Records

#: Each round has this many times the flats of the last.
GROWTH = 8
#: A round needs this many flats in its median cluster.
FLATS_PER_CLUSTER = 30
#: An answer is settled if its score, or its agreement with the last round's, is this high.
SETTLED = 0.97
#: An answer that keeps changing is taken as it is from this many flats on.
PATIENCE = POOL_ROWS
#: Polishing must agree with the chosen clusters at least this well.
MAX_DRIFT = 0.8
#: Clusters are too small for the sample if its `bunching` is this far above chance, or has risen
#: by a third of that since the last round.
BUNCHED = 0.3

#: Draws a `Pool` of so many rows, if the table has them.
Enlarge = Callable[[int], Delayed]


class Found(NamedTuple):
    """A round's answer, with its mixture sized for the pool's population."""

    fit: Fit
    #: "separated", "overlapping" or "none"
    structure: str
    #: None with a radius.
    search: Search | None

    @property
    def n_flats(self) -> int:
        return FLATS if self.search is None else self.search.n_flats

    @property
    def mixture(self) -> Mixture:
        return self.fit.mixture


@dataclass
class Rounds:
    """Numbers the rounds of a run, and keeps their midpoints in the store."""

    records: Records
    progress: Progress
    n_done: int = 0

    def find(self, pool: Pool, enlarge: Enlarge | None = None) -> Found | None:
        """Search a pool, and more rows of its table if need be. A radius may find nothing."""
        if pool.settings.radius is None:
            return self.at_every_scale(pool, enlarge)
        if (mixture := at_radius(pool, self._next(), self.progress)) is None:
            return None
        self.progress("clusters", mixture.n_clusters, 0)
        fit = Fit(pool.large_enough(mixture), family_for(pool.sample, len(mixture)))
        return Found(fit._replace(mixture=polished(fit, pool)), "separated", None)

    def at_every_scale(self, pool: Pool, enlarge: Enlarge | None = None) -> Found:
        most, tau = pool.max_size if enlarge else min(len(pool), pool.max_size), pool.settings.tau
        size, before = em.ROWS // (4 if pool.sample.rows.spherical else 1), None
        if tau is not None and pool.settings.radius is None:
            table = round(pool.population) if enlarge else len(pool)
            size = most = min(table, max(2 * MAX_PARTNERS, tau // MAX_PARTNERS))
        while True:
            size = most if 2 * most <= 3 * size else size
            rows = enlarge(size) if enlarge and size > len(pool) else constant(pool)
            found = self._round(pool, task("draw", Pool.draw, rows, size))
            if size == most or not (wanted := _wanted(found, before, pool, size)):
                assert found.search is not None
                return found._replace(fit=finished(found.fit, found.search, pool))
            size, before = wanted, found

    def _next(self) -> Records:
        self.n_done += 1
        return self.records / f"search-{self.n_done}"

    def _round(self, pool: Pool, sample: Delayed) -> Found:
        settings, report = pool.settings, partial(self.progress, "midpoints")
        least_share = settings.min_rows(round(pool.population)) / pool.population
        search = Search.of(sample, settings.stage, least_share, self._next(), report)
        fit, verdict = search.fit(), search.verdict
        self.progress("clusters", fit.mixture.n_clusters, 0)
        if verdict.winner is None:
            return Found(fit, "none", search)
        return Found(
            fit, "separated" if verdict.separated[verdict.winner] else "overlapping", search
        )


def finished(fit: Fit, search: Search, pool: Pool) -> Fit:
    """Size a search's components for the population. Polish them too, if the pool has the rows and
    that leaves the clusters much as the judge chose them."""
    mixture = fit.mixture
    if FLATS_PER_CLUSTER * len(mixture) < len(pool) or search.n_flats <= len(pool):
        better = polished(fit, pool)
        mixture = better if _agreement(mixture, better, pool) > MAX_DRIFT else mixture
    return fit._replace(mixture=mixture.scaled(pool.population / mixture.sizes.sum()))


def _agreement(first: Mixture, second: Mixture, pool: Pool) -> float:
    rows = pool.sample.rows[: em.ROWS]
    return adjusted_rand(*(own.clusters[own.near(rows).likeliest] for own in (first, second)))


def _wanted(found: Found, before: Found | None, pool: Pool, size: int) -> int:
    """Return the flats of the next round, or 0 if the answer is settled."""
    assert found.search is not None
    earlier = (before and before.search) or found.search
    if found.search.bunching > min(1 + BUNCHED, earlier.bunching + BUNCHED / 3):
        return GROWTH * size
    sizes = found.mixture.cluster_sizes
    if (
        needed := int(FLATS_PER_CLUSTER * min(sizes.sum() / np.median(sizes), GROWTH * len(sizes)))
    ) > size:
        return max(2 * needed, min(GROWTH * size, PATIENCE))
    plain = found.structure == "separated" and found.search.verdict.scores.max() >= SETTLED
    plain &= len(found.mixture) == found.mixture.n_clusters
    steady = before is not None and _agreement(before.mixture, found.mixture, pool) >= SETTLED
    return 0 if plain or steady or size >= PATIENCE else GROWTH * size

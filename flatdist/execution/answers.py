"""A run's search, kept so that any number of clusters can be cut from it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flatdist.execution.rounds import FLATS_PER_CLUSTER, Rounds, finished
from flatdist.execution.scheduler import computing
from flatdist.execution.search import Search
from flatdist.execution.source import Source
from flatdist.execution.workspace import quiet
from flatdist.model.model import Model
from flatdist.model.pool import POOL_ROWS, Pool
from flatdist.pairs.partners import MAX_PARTNERS
from flatdist.selection.judge import Verdict
from flatdist.storage.records import Scratch


@dataclass
class Answers:
    pool: Pool
    #: None once pickled.
    source: Source | None
    #: The model that was chosen without a given number.
    chosen: Model
    #: None if the run was resumed after its search, which is then made again on demand.
    _search: Search | None = None
    _verdict: Verdict | None = None

    def detached(self) -> "Answers":
        """Need the workers no longer. Of a very large search, only the verdict is brought here."""
        if (search := self._search) is None:
            return self
        kept = search.gathered() if search.n_flats <= 2 * POOL_ROWS else None
        return replace(self, _search=kept, _verdict=search.verdict)

    @property
    def search(self) -> Search:
        self._search = self._search or self._search_again(self.pool)
        return self._search

    @property
    def verdict(self) -> Verdict:
        return self.search.verdict if self._verdict is None else self._verdict

    def _search_again(self, pool: Pool) -> Search:
        enlarge = None if self.source is None else partial(self.source.enlarged, pool)
        with computing():
            found = Rounds(Scratch(), quiet).at_every_scale(pool, enlarge)
        assert found.search is not None
        return found.search.gathered()

    def model(self, k: int) -> Model:
        """Return the best answer with k clusters. With a radius, nothing is split or joined."""
        chosen, pool = self.chosen, self.pool
        if pool.settings.radius is not None:
            return chosen.with_mixture(chosen.mixture, "separated") if chosen.n_clusters else chosen
        if k == chosen.n_clusters:
            return chosen.with_mixture(chosen.mixture[np.flatnonzero(chosen.places >= 0)], "given")
        search, needed = self.search, min(FLATS_PER_CLUSTER * k, pool.max_size)
        if k not in search.verdict.counts and needed > 2 * search.n_flats and not pool.settings.tau:
            settings = replace(pool.settings, tau=MAX_PARTNERS * needed)
            search = self._search_again(replace(pool, settings=settings))
        fit = finished(search.fit(k), search, pool)
        return pool.model(fit.mixture, "given", fit.ceiling)

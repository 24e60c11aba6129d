"""One round on one sample, as tasks: pair its flats, propose candidates, and judge them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter, getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from flatdist.density.graph import Graph
from flatdist.execution import pairing
from flatdist.execution.scheduler import compute
from flatdist.execution.table import constant, persist, task
from flatdist.mixture.sample import Sample
from flatdist.selection import candidates
from flatdist.selection.background import background
from flatdist.selection.borders import measured
from flatdist.selection.candidates import Candidates
from flatdist.selection.components import Fit, fitted
from flatdist.selection.hearing import Hearing
from flatdist.selection.judge import Verdict
from flatdist.selection.space import Space
from flatdist.storage.records import Records

#: Tasks among which the comparisons of candidates are shared.
COMPARING = 4


@dataclass(frozen=True)
class Search:
    """Only the verdict is with the client. The rest stays where the tasks ran."""

    #: The `Space` and `Graph` of the rows that are not background, and a `Sample` of the others.
    space: Delayed
    graph: Delayed
    strays: Delayed
    n_flats: int
    bunching: float
    stage: str
    #: The fewest of these flats that stand for a cluster.
    least_rows: float
    hearing: Delayed | None = None
    verdict: Verdict = Verdict.of_no_candidates()  # noqa: RUF009

    @classmethod
    def of(
        cls,
        sample: Delayed,
        stage: str,
        least_share: float,
        records: Records,
        report: Callable[[int, int], None] = lambda done, total: None,
    ) -> Search:
        """Search a sample, in which a cluster must hold at least this share of the rows."""
        (space,) = persist([task("weigh-columns", Space.of, sample)])
        points, n, incomplete, bunching = pairing.completed(space, records, report)
        (graph,) = persist([pairing.linked(points, n)])
        by_flats = graph if incomplete is None else pairing.linked(points, n, incomplete)
        (parted,) = persist([task("background", _parted, space, by_flats)])
        space, points, strays = (task("part", getitem, parted, place) for place in range(3))
        (n_kept,) = compute([task("count", len, space)])
        graph = pairing.linked(points, n_kept) if n_kept < n else graph
        space, graph, strays = persist([space, graph, strays])
        return cls(space, graph, strays, n_kept, bunching, stage, least_share * n)._judged()

    def _judged(self, count: int | None = None) -> Search:
        """Add candidates with every number of clusters, or with this one, and judge them all."""
        space, graph = self.space, self.graph
        proposals = [
            task("density-tree", _heard, graph, candidates.by_density, space, self.stage, count),
            task("communities", _heard, graph, candidates.by_communities, count),
            *(
                task("mixtures", _heard, graph, candidates.by_mixtures, space, own)
                for own in ([count] if count else candidates.mixture_counts(self.n_flats))
            ),
        ]
        earlier = [] if self.hearing is None else [self.hearing]
        (hearing,) = persist([task("candidates", Hearing.join, *earlier, *proposals)])
        parts = (
            task("compare", Hearing.comparisons, hearing, p, COMPARING) for p in range(COMPARING)
        )
        (verdict,) = compute(
            [task("judge", Hearing.verdict, hearing, space, graph, self.least_rows, *parts)]
        )
        return replace(self, hearing=hearing, verdict=verdict)

    def _choose(self, count: int | None) -> tuple[Search, int | None]:
        """Return the winner, or the best candidate with so many clusters, and a search that has it.

        None stands for one cluster. Rows with too few distinct values may give fewer than `count`.
        """
        choice = self.verdict.winner if count is None else self.verdict.best(count)
        if count is None or count == 1 or (choice is not None and self.verdict.is_sound(choice)):
            return self, choice
        search = self._judged(min(count, self.n_flats))
        counts = search.verdict.counts
        return search, search.verdict.best(counts[counts <= count].max(initial=1))

    def labels(self, count: int | None = None) -> Delayed:
        """Return the labels of the winner, or of a number of clusters that has been proposed."""
        choice = self.verdict.winner if count is None else self.verdict.best(count)
        return task("labels", _labels, self.hearing, choice)

    def fit(self, count: int | None = None) -> Fit:
        """Return the winner's clusters as components, or the best so many."""
        search, choice = self._choose(count)
        points = task("points", attrgetter("points"), self.graph)
        labels = task("labels", _labels, search.hearing, choice)
        separated = choice is not None and bool(search.verdict.separated[choice])
        arguments = self.space, points, labels, separated, self.strays
        return compute([task("components", fitted, *arguments)])[0]

    def gathered(self) -> Search:
        """Bring everything to this process, where it outlives the workers."""
        names = ("space", "graph", "strays", "hearing")
        values = compute(getattr(self, name) for name in names)
        return replace(self, **dict(zip(names, map(constant, values), strict=True)))


def _parted(space: Space, graph: Graph) -> tuple[Space, np.ndarray, Sample]:
    strays = background(graph, space.flats)
    if not strays.any():
        return space, graph.points, space.whole[:0]
    kept = np.flatnonzero(~strays)
    return space[kept], graph.points[kept], space.whole[np.flatnonzero(strays)]


def _heard(graph: Graph, propose: Callable[..., Candidates], *arguments: Any) -> Hearing:
    found = propose(graph, *arguments)
    return Hearing(found, measured(graph, found.labels))


def _labels(hearing: Hearing, choice: int | None) -> np.ndarray:
    labels = hearing.candidates.labels
    return np.zeros(labels.shape[1], np.int32) if choice is None else labels[choice]

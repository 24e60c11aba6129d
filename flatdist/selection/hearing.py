"""Put candidates before the judge, with all that was measured of them."""

from typing import NamedTuple

import numpy as np

from flatdist.density.graph import Graph
from flatdist.mixture import em
from flatdist.selection import judge
from flatdist.selection.agreement import Comparison, compared
from flatdist.selection.asymmetry import asymmetry
from flatdist.selection.background import two_densities
from flatdist.selection.borders import Measures
from flatdist.selection.candidates import Candidates
from flatdist.selection.completion import explained_gaps
from flatdist.selection.judge import Tests, Verdict
from flatdist.selection.space import Space


class Hearing(NamedTuple):
    candidates: Candidates
    measures: list[Measures]

    @classmethod
    def join(cls, *parts: "Hearing") -> "Hearing":
        candidates = Candidates.join(*(part.candidates for part in parts))
        return cls(candidates, [own for part in parts for own in part.measures])

    def comparisons(self, part: int, n_parts: int) -> list[Comparison]:
        """Compare one of so many runs of the candidates with all."""
        m, sizes = len(self.measures), [own.sizes for own in self.measures]
        some = range(m * part // n_parts, m * (part + 1) // n_parts)
        saddles = [own.saddles for own in self.measures]
        return compared(self.candidates.labels, sizes, saddles, some) if some else []

    def verdict(
        self, space: Space, graph: Graph, least_rows: float, *parts: list[Comparison]
    ) -> Verdict:
        """Score the candidates. To win, one needs most rows in several clusters of `least_rows`."""
        comparisons, measures = [own for part in parts for own in part], self.measures
        if not measures:
            return Verdict.of_no_candidates()
        terms = judge.terms(measures, comparisons, self.candidates.costs, graph.points.shape[1])
        kept = [own.sizes[own.sizes >= least_rows] for own in measures]
        allowed = np.array([len(own) > 1 and own.sum() > len(space) / 2 for own in kept])
        agreement = judge.expected_agreement(terms, comparisons, allowed)
        with_best = comparisons[agreement.argmax()].agreement
        doubt = judge.doubt(judge.signs(measures, agreement, with_best, self.tests(space, graph)))
        agreement = judge.with_far_clusters(agreement, measures, with_best, least_rows)
        return Verdict(
            np.array([len(own.sizes) for own in measures]),
            agreement,
            np.array([own.sizes.min() for own in measures]),
            np.array([judge.is_separated(own) for own in measures]),
            doubt,
            len(space),
        )

    def tests(self, space: Space, graph: Graph) -> Tests:
        labels, sources, _ = self.candidates
        return Tests(
            asymmetry(space.sample[: em.ROWS]),
            space.related_category,
            two_densities(graph),
            explained_gaps(space.flats[: em.ROWS], labels[:, : em.ROWS]),
            sources,
        )

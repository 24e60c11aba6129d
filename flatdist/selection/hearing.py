"""Put candidates before the judge, with all that was measured of them."""

from typing import NamedTuple

import numpy as np

from flatdist.selection import judge, overlap
from flatdist.selection.agreement import Comparison, compared
from flatdist.selection.borders import Measures
from flatdist.selection.candidates import Candidates, Source
from flatdist.selection.judge import Verdict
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
        borders = [own.borders for own in self.measures]
        return compared(self.candidates.labels, sizes, borders, some) if some else []

    def verdict(self, space: Space, least_rows: float, *parts: list[Comparison]) -> Verdict:
        """Score the candidates. To win, one needs most rows in several clusters of `least_rows`."""
        comparisons, measures = [own for part in parts for own in part], self.measures
        if not measures:
            return Verdict.of_no_candidates()
        terms = judge.terms(measures, comparisons, space.flats.shape[-1])
        kept = [own.sizes[own.sizes >= least_rows] for own in measures]
        allowed = np.array([len(own) > 1 and own.sum() > len(space) / 2 for own in kept])
        agreement = judge.expected_agreement(terms, comparisons, allowed)
        doubt = judge.doubt(self.signs(space, terms, agreement))
        with_best = comparisons[agreement.argmax()].agreement
        agreement = judge.with_far_clusters(agreement, measures, with_best, least_rows)
        return Verdict(
            np.array([len(own.sizes) for own in measures]),
            agreement,
            np.array([own.sizes.min() for own in measures]),
            np.array([judge.is_separated(own) for own in measures]),
            doubt,
            len(space),
        )

    def signs(
        self, space: Space, terms: dict[str, np.ndarray], agreement: np.ndarray
    ) -> dict[str, float]:
        """Test for groups, by the best candidate and by the mixtures with the fewest clusters."""
        (labels, sources), best = self.candidates, int(agreement.argmax())
        counts, mixed = labels.max(axis=1) + 1, sources == Source.MIXTURE
        starts = [best] * int(counts[best] <= overlap.MAX_GROUPS)
        for count in (2, 3):
            some = np.flatnonzero(mixed & (counts == count))
            starts += [*some[:1], *some[-1:]] if count == 2 else [*some[:1]]
        gain = overlap.gain(space.sample, labels[np.unique(starts)]) if starts else 0.0
        return judge.signs(self.measures[best], terms["saddle"][best], gain, space.telling)

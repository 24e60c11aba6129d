"""How far a run's answer can be trusted, and how the others compare. It is computed on demand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flatdist.execution.answers import Answers
from flatdist.execution.rounds import FLATS_PER_CLUSTER, Rounds
from flatdist.execution.scheduler import compute, computing, locally
from flatdist.execution.search import Search
from flatdist.execution.table import constant, task
from flatdist.execution.workspace import quiet
from flatdist.mixture import em
from flatdist.mixture.sample import Sample
from flatdist.model.alternatives import Alternative, described, most_distinct
from flatdist.model.model import UNDECIDED, Model
from flatdist.model.tally import Kept
from flatdist.selection import evidence
from flatdist.selection.agreement import adjusted_rand
from flatdist.storage.records import Scratch

MEASURES = ["score", "stability", "separation", "held_out_log_likelihood", "bic", "smallest_share"]
#: Clusters past the largest this many get no stability, and answers with more only a score.
MAX_JUDGED = 50
#: The most segments that are suggested where there are no groups.
MAX_SEGMENTS = 7
#: Halves of the rows that are searched afresh.
HALVES = 4


class _Half(NamedTuple):
    #: Its places in the sample, and the places among those that its search labels.
    rows: np.ndarray
    searched: np.ndarray
    search: Search

    def labels(self, count: int | None) -> np.ndarray:
        """Label its rows by its winner, or by the nearest number of clusters that it proposed."""
        labels, counts = np.full(len(self.rows), -1), np.append(self.search.verdict.counts, 1)
        count = count and int(counts[abs(counts - count).argmin()])
        (labels[self.searched],) = compute([self.search.labels(count)])
        return labels


@dataclass(frozen=True)
class Evidence:
    model: Model
    answers: Answers
    #: Rows of each cluster, of which the search has too few if there are many.
    kept: Kept

    @property
    def _many(self) -> bool:
        return max(self.model.n_clusters, self.answers.chosen.n_clusters) > MAX_JUDGED

    @cached_property
    def _sample(self) -> Sample:
        """The rows that were searched, or rows of the largest clusters."""
        if not self._many:
            return compute([self.answers.search.space])[0].whole
        judged = np.isin(self.kept.labels, self.model.classes[:MAX_JUDGED])
        some = self.kept.take(np.flatnonzero(judged))
        return self.answers.pool.refilled(some.block, some.weights, len(some.labels)).sample

    @cached_property
    def _halves(self) -> list[_Half]:
        sample, halves = self._sample, []
        size = max(em.ROWS // 2, FLATS_PER_CLUSTER * min(self.model.n_clusters, MAX_JUDGED))
        for number in range(HALVES * (len(sample) >= 2 * evidence.LEAST_ROWS)):
            rows = np.random.default_rng(number // 2).permutation(len(sample))[number % 2 :: 2][
                :size
            ]
            search = Search.of(
                constant(sample[rows]), self.answers.pool.settings.stage, 0, Scratch()
            )
            halves.append(_Half(rows, compute([search.space])[0].numbers, search))
        return halves

    @cached_property
    def stability(self) -> np.ndarray:
        """The mean Jaccard index of each of `model.classes` with its best match in the halves."""
        model, k = self.model, self.model.n_clusters
        overlaps = [np.full(k, np.nan)]
        with locally(), computing():
            for half in self._halves if k else ():
                sample = self._sample[half.rows]
                if self.answers.pool.settings.radius is not None:
                    again = self._at_radius(sample)
                else:
                    again = half.labels(
                        None if model.structure == "separated" else min(k, MAX_JUDGED)
                    )
                labels = model.decide(sample.rows)[0]
                places = np.where(labels < 0, labels, np.searchsorted(model.classes, labels))
                overlaps.append(evidence.best_overlaps(places, again, k))
        return np.ma.masked_invalid(overlaps).mean(axis=0).filled(np.nan)

    def _at_radius(self, sample: Sample) -> np.ndarray:
        found = Rounds(Scratch(), quiet).find(pool := replace(self.answers.pool, sample=sample))
        return np.full(len(pool), -1) if found is None else pool.labels(found.mixture)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each number of clusters. See `FlatClustering.evidence`."""
        with locally(), computing():
            verdict, k = self.answers.verdict, self.model.n_clusters
            table = pd.DataFrame(np.nan, np.union1d([1], verdict.counts), MEASURES)
            best = np.array([verdict.best(count) for count in table.index[1:]], int)
            table["score"] = [verdict.doubt, *verdict.scores[best]]
            table["smallest_share"] = [1.0, *verdict.smallest[best] / verdict.n_rows]
            if not self._many:
                table.update(self._measures(table.index[table.index <= MAX_JUDGED].tolist()))
        if (suggested := self.answers.chosen.n_clusters) < 2:
            segments = table.loc[2:MAX_SEGMENTS].sort_values(
                ["stability", "score"], ascending=False
            )
            suggested = segments.index[0] if len(segments) else 1
        elif suggested not in table.index and verdict.winner is not None:  # with rare clusters
            table.loc[suggested, "score"] = verdict.scores[verdict.winner]
        table = table.reindex(np.union1d(table.index, [suggested, max(k, 1)]))
        if k > 1:
            sizes = np.bincount(self.model.places + 1, self.model.mixture.sizes)[1:]
            table.loc[k, "smallest_share"] = sizes.min() / sizes.sum()
            if np.isnan(table.loc[k, "stability"]):
                table.loc[k, "stability"] = pd.Series(self.stability).mean()
        return table.assign(suggested=table.index == suggested).rename_axis("n_clusters")

    def alternatives(self, block: Any, weights: np.ndarray | None) -> list[Alternative]:
        """Describe the best answers that differ from this one, by random rows of the table."""
        if self._many or self.answers.pool.settings.radius is not None:
            return []
        scores, k = self.table["score"].loc[2:MAX_JUDGED], self.model.n_clusters
        counts = scores.index.intersection(self.answers.verdict.counts).difference([k])
        with locally(), computing():
            labels = dict(
                zip(counts, compute(map(self.answers.search.labels, counts)), strict=True)
            )
            labels[k] = self.model.decide(self._sample.rows)[0] - UNDECIDED
            best = most_distinct(k, labels, scores.to_dict())
            if (suggested := self.table["suggested"].idxmax()) in counts.difference(best):
                best = [suggested, *best[:-1]]
            return [
                described(int(n), self.answers.model(n), self.model, block, weights) for n in best
            ]

    def _measures(self, counts: list[int]) -> pd.DataFrame:
        space, *labels = compute(
            [self.answers.search.space, *map(self.answers.search.labels, counts)]
        )
        sample = constant(space.sample)
        found = compute(task("evidence", evidence.as_normals, sample, own) for own in labels)
        for count, own, measures in zip(counts[1:], labels[1:], found[1:], strict=True):
            pairs = [(own[h.rows][h.searched], h.labels(count)[h.searched]) for h in self._halves]
            measures["stability"] = pd.Series([adjusted_rand(*pair) for pair in pairs]).mean()
        return pd.DataFrame(found, counts, dtype=float)

"""A mixture over numbers and codes, and its E-step.

    p(row) = Σ π_c t_ν(known numbers; μ_c, Ψ_c + W_cᵀ W_c) Π p_c(known code)

A convex cluster has one component, and a bent one has several.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from flatdist.mixture.levels import log_probabilities
from flatdist.mixture.outliers import MIN_THRESHOLD, outlier_threshold
from flatdist.mixture.posterior import Posterior
from flatdist.mixture.rows import Rows
from flatdist.mixture.shortlist import Index, Terms, indexed
from flatdist.mixture.solver import Factors

#: Components that are solved for a row while there are many. Fewer are quicker, and may miss one.
SHORTLIST = 4
#: With more components than this, a row's candidates come from an index. That leaves out those
#: from which one of its numbers lies over `BOX` standard deviations away, if another fits it.
INDEXED, BOX = 48, 6.0
#: Components are crowded if the nearest other is within this many standard deviations a column.
CROWDED = 3.0
#: No naive cost is taken to be wrong by more than this, for each column.
MAX_REACH = 30


@dataclass(frozen=True, eq=False)
class Mixture:
    #: (K,), the rows that each component stands for
    sizes: np.ndarray
    factors: Factors
    #: (K, L + 1), the log-probability of each level, then 0 for a gap
    levels: np.ndarray
    #: (K,), each component's cluster, numbered from 0 without gaps
    clusters: np.ndarray
    #: ν, the degrees of freedom of every component
    dof: float
    #: (d + L + 1,), how many times each number and each level counts
    column_weights: np.ndarray
    #: A row is solved exactly for at most this many components, whose naive cost is within `reach`
    #: of its least one.
    n_candidates: int = 12
    reach: float = np.inf

    def __len__(self) -> int:
        return len(self.sizes)

    def __getstate__(self) -> dict[str, object]:
        """Leave out what is cached, which takes longer to send than to compute."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getitem__(self, components: np.ndarray) -> Mixture:
        """Select components, and number their clusters afresh."""
        factors = Factors(*(field[components] for field in self.factors))
        own = self.clusters[components]
        clusters = np.searchsorted(np.flatnonzero(np.bincount(own)), own)
        rest = (self.dof, self.column_weights, self.n_candidates, self.reach)
        return Mixture(self.sizes[components], factors, self.levels[components], clusters, *rest)

    @classmethod
    def join(cls, *parts: Mixture) -> Mixture:
        """Put several mixtures' clusters side by side."""
        rank = max(part.factors.loadings.shape[1] for part in parts)

        def padded(own: Factors) -> Factors:
            more = rank - own.loadings.shape[1]
            return own._replace(loadings=np.pad(own.loadings, [(0, 0), (0, more), (0, 0)]))

        firsts = np.cumsum([0, *(part.n_clusters for part in parts)])
        return replace(
            parts[0],
            sizes=np.concatenate([part.sizes for part in parts]),
            factors=Factors(
                *map(np.concatenate, zip(*(padded(p.factors) for p in parts), strict=True))
            ),
            levels=np.concatenate([part.levels for part in parts]),
            clusters=np.concatenate(
                [p.clusters + first for p, first in zip(parts, firsts, strict=False)]
            ),
        )

    def of_cluster(self, cluster: int) -> Mixture:
        return self[np.flatnonzero(self.clusters == cluster)]

    def grouped(self, names: np.ndarray) -> Mixture:
        """Put the components that have the same name into one cluster."""
        return replace(self, clusters=np.unique(names, return_inverse=True)[1])

    def truncated(self, rank: int) -> Mixture:
        """Keep the first factors, and leave the variance of the others to the noise."""
        centres, noise, loadings, ranks = self.factors
        noise = noise + np.square(loadings[:, rank:]).sum(axis=1)
        return replace(
            self, factors=Factors(centres, noise, loadings[:, :rank].copy(), ranks.clip(0, rank))
        )

    @cached_property
    def independent(self) -> Mixture:
        """The same without correlations, whose distances and volumes make up the naive costs."""
        return self.truncated(0)

    def scaled(self, factor: float) -> Mixture:
        """Let each component stand for `factor` times as many rows."""
        return replace(self, sizes=self.sizes * factor)

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max(initial=-1)) + 1

    @property
    def cluster_sizes(self) -> np.ndarray:
        return np.bincount(self.clusters, self.sizes)

    @cached_property
    def variances(self) -> np.ndarray:
        """(K, d), the diagonals of the scale matrices."""
        return self.factors.noise + np.square(self.factors.loadings).sum(axis=1)

    def scale_matrices(self, components: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return some components' (K, d, d) matrices Ψ + WᵀW."""
        loadings, noise = (
            self.factors.loadings[components].astype(float),
            self.factors.noise[components],
        )
        return loadings.mT @ loadings + noise[:, None] * np.eye(noise.shape[1])

    def gaps(
        self, first: np.ndarray, second: np.ndarray, seen: np.ndarray | None = None
    ) -> np.ndarray:
        """Return Δ² between the components of each pair: their squared Mahalanobis distance, plus
        the symmetric Kullback–Leibler divergence of their levels. Only the numbers count that a
        (K, d) mask gives both."""
        ends = np.concatenate([first, second]), np.concatenate([second, first])
        points = self.factors.centres[ends[1]]
        centres = Rows.of(
            points if seen is None else np.where(seen[ends[0]] & seen[ends[1]], points, np.nan)
        )
        one_way = self.mahalanobis(centres, ends[0][None].astype(np.int32))[0, 0].reshape(2, -1)
        sizes = self.sizes[ends[0]].reshape(2, -1)
        numbers = sizes.sum(axis=0) / (sizes / (one_way + 1e-9)).sum(axis=0)
        odds = np.exp(self.levels[first]) - np.exp(self.levels[second])
        return numbers + (odds * (self.level_terms[first] - self.level_terms[second])).sum(axis=1)

    @cached_property
    def number_weights(self) -> np.ndarray:
        return self.column_weights[: self.factors.centres.shape[1]]

    @cached_property
    def level_terms(self) -> np.ndarray:
        return self.levels * self.column_weights[self.factors.centres.shape[1] :]

    def everyone(self, n_rows: int) -> np.ndarray:
        """Make every component a candidate for every row."""
        return np.arange(len(self), dtype=np.int32)[:, None].repeat(n_rows, axis=1)

    @cached_property
    def _terms(self) -> Terms:
        return Terms.of(self.independent.factors, self.number_weights, self.level_terms)

    @cached_property
    def _screen(self) -> Mixture:
        """The simpler mixture by whose costs `reach` is measured.

        Where a few components crowd each other, a first factor halves their candidates.
        """
        if not 2 < len(self) <= INDEXED or not self.factors.ranks.any():
            return self.independent
        steps = np.square(self.factors.centres[:, None] - self.factors.centres) / self.variances
        crowded = np.median(np.sort(steps.mean(axis=2), axis=1)[:, 1]) < CROWDED**2
        return self.truncated(int(crowded))

    @cached_property
    def _screen_terms(self) -> Terms:
        return Terms.of(self._screen.factors, self.number_weights, self.level_terms)

    def index(self, radius: float) -> Index:
        spreads = np.sqrt(self.variances / np.maximum(self.number_weights, 1e-20))
        return Index.of(self.factors.centres, spreads, radius)

    @cached_property
    def boxes(self) -> Index | None:
        """The index for candidates, if there are enough components to need one."""
        return self.index(BOX) if len(self) > INDEXED and self.variances.size else None

    def holding(self, rows: Rows, index: Index, length: int, reach: float = np.inf) -> np.ndarray:
        """Return (C, n) components whose box holds each row, and which fit it. See `indexed`."""
        return indexed(rows.values, rows.codes, self._terms, index, length, reach)

    def shortlist(
        self, rows: Rows, length: int, reach: float = np.inf, index: Index | None = None
    ) -> np.ndarray:
        """Return each row's (C, n) components of least naive cost, within `reach` of the least."""
        if len(self) <= length and reach == np.inf:
            return self.everyone(len(rows))
        length = min(length, len(self))
        if index is None or rows.spherical:
            terms = self._screen_terms if reach < np.inf else self._terms
            return rows.shortlist(terms, length, reach)
        found = self.holding(rows, index, length, reach)
        if len(missed := np.flatnonzero(found[0] < 0)):
            again = rows[missed].shortlist(self._terms, length, reach)
            found = np.pad(
                found, [(0, max(0, len(again) - len(found))), (0, 0)], constant_values=-1
            )
            found[: len(again), missed] = again
        return found

    def candidates(self, rows: Rows) -> np.ndarray:
        """Return the components that are solved for each row."""
        return self.shortlist(rows, self.n_candidates, self.reach, self.boxes)

    def near(self, rows: Rows, threshold: float = MIN_THRESHOLD, rough: bool = False) -> Posterior:
        """Take the E-step among those. Rows whose outlier score passes `threshold` try them all.

        If `rough`, a row with one candidate that surely does not pass it may get no distance.
        """
        candidates, weights = self.candidates(rows), self.number_weights
        solved = rows.mahalanobis(candidates, self.factors, weights, threshold * rough)
        posterior = self.posterior(rows, candidates, *solved)
        if self.reach < np.inf and len(far := np.flatnonzero(posterior.beyond(threshold))):
            some = rows[far]
            posterior.amend(far, self.e_step(some, self.shortlist(some, self.n_candidates)))
        return posterior

    def labels(self, rows: Rows) -> np.ndarray:
        """Return each row's likeliest cluster, or −1 if it is an outlier among these rows."""
        if not len(rows):
            return np.empty(0, np.int64)
        posterior = self.near(rows)
        scores = posterior.outlier_scores
        return np.where(scores <= outlier_threshold(scores), self.clusters[posterior.likeliest], -1)

    def of_other_clusters(self, rows: Rows, cluster: int) -> np.ndarray:
        labels = self.labels(rows)
        return np.flatnonzero((labels >= 0) & (labels != cluster))

    def screened(self, rows: Rows) -> Mixture:
        """Shorten the lists of candidates to what all but a thousandth of these rows need."""
        candidates = replace(self, reach=MAX_REACH * (rows.n_columns + 4.0)).candidates(rows)
        posterior = self.e_step(rows, candidates)
        costs = self._screen.mahalanobis(rows, candidates).sum(axis=0)
        costs = np.where(candidates < 0, np.inf, costs - 2 * self.coded(rows, candidates))
        excess = costs - costs.min(axis=0)
        needed = np.where(posterior.responsibilities > 0.005, excess, 0).max(axis=0)
        return replace(self, reach=float(1.2 * np.quantile(needed, 0.999) + 12))

    def coded(self, rows: Rows, candidates: np.ndarray) -> np.ndarray:
        """Return the (C, n) log-probabilities of the rows' codes."""
        return log_probabilities(rows.codes, candidates, self.level_terms)

    def mahalanobis(self, rows: Rows, candidates: np.ndarray) -> np.ndarray:
        """Return (2, C, n): squared distances, and log-determinants."""
        return rows.mahalanobis(candidates, self.factors, self.number_weights)

    def e_step(self, rows: Rows, candidates: np.ndarray | None = None) -> Posterior:
        """Weigh each row's candidate components, by default all, on what is known of it."""
        candidates = self.everyone(len(rows)) if candidates is None else candidates
        return self.posterior(rows, candidates, *self.mahalanobis(rows, candidates))

    def posterior(
        self, rows: Rows, candidates: np.ndarray, distances: np.ndarray, volumes: np.ndarray
    ) -> Posterior:
        """Finish the E-step from the result of `mahalanobis`."""
        if rows.codes.size:
            volumes = volumes - 2 * self.coded(rows, candidates)
        freedom = rows.freedom(self.number_weights)
        return Posterior.of(candidates, distances, volumes, freedom, self.sizes, float(self.dof))

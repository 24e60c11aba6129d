"""A mixture over numbers and codes, and its E-step.

    p(row) = Σ π_c t_ν(known numbers; μ_c, Ψ_c + W_cᵀ W_c) Π p_c(known code)

A convex cluster has one component, and a bent one has several.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from flatdist.geometry.jit import kernel
from flatdist.geometry.select import least_columns
from flatdist.mixture.factors import Factors
from flatdist.mixture.levels import log_probabilities
from flatdist.mixture.rows import Rows

#: Cells of the table of rows by components that are held at once.
PANEL_CELLS = 2**18
#: Components that are solved for a row while there are many. Fewer are quicker, and may miss one.
SHORTLIST = 4


def normal_deviates(distances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Turn squared distances into normal deviates, by Wilson and Hilferty's approximation."""
    freedom = np.maximum(freedom, 1)
    variance = 2 / (9 * freedom)
    return (np.cbrt(distances / freedom) - 1 + variance) / np.sqrt(variance)


class Posterior(NamedTuple):
    """The E-step for n rows, each among C candidate components."""

    candidates: np.ndarray  #: (C, n), −1 for none
    responsibilities: np.ndarray  #: (C, n)
    distances: np.ndarray  #: (C, n), squared Mahalanobis
    freedom: np.ndarray  #: (n,), the known numbers
    log_density: np.ndarray  #: (n,)

    def _best(self, values: np.ndarray) -> np.ndarray:
        return _where_greatest(self.responsibilities, values)

    @property
    def likeliest(self) -> np.ndarray:
        """Each row's likeliest component."""
        return self._best(self.candidates)

    @property
    def outlier_scores(self) -> np.ndarray:
        """The distance from that component as a normal deviate."""
        return normal_deviates(self._best(self.distances), self.freedom)

    def by(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Add up the responsibilities by each component's group, −1 for none: (n, n_groups)."""
        n = self.candidates.shape[1]
        places = np.arange(n) * (n_groups + 1) + groups[self.candidates] + 1
        sums = np.bincount(places.ravel(), self.responsibilities.ravel(), n * (n_groups + 1))
        return sums.reshape(n, n_groups + 1)[:, 1:]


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

    @cached_property
    def usual_matrix(self) -> np.ndarray:
        """(d, d), the mean scale matrix of a row's component."""
        return np.tensordot(self.sizes / self.sizes.sum(), self.scale_matrices(), 1)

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

    def naive_costs(self, rows: Rows) -> np.ndarray:
        """Return the (n, K) −2 log-likelihoods if columns were independent and normal."""
        costs = rows.quadratic(self._naive_terms)
        if rows.codes.size:
            costs -= 2 * self.coded(rows, self.everyone(len(rows))).T
        return costs

    @cached_property
    def _naive_terms(self) -> np.ndarray:
        """(K, 3, d): the factors of x², x and 1."""
        precisions, centres = self.number_weights / self.variances, self.factors.centres
        constants = precisions * centres**2 + self.number_weights * np.log(self.variances)
        return np.stack([precisions, -2 * precisions * centres, constants], axis=1)

    def shortlist(self, rows: Rows, length: int, reach: float = np.inf) -> np.ndarray:
        """Return each row's (C, n) components of least naive cost, within `reach` of the least."""
        if len(self) <= length and reach == np.inf:
            return self.everyone(len(rows))
        length, step = min(length, len(self)), max(128, PANEL_CELLS // len(self))
        found = np.empty((length, len(rows)), np.int32)
        for start in range(0, len(rows), step):
            costs = self.naive_costs(rows[start : start + step])
            found[:, start : start + step] = least_columns(costs, length, reach).T
        found[0].clip(0, out=found[0])  # costs may overflow
        return found[: max(1, (found >= 0).any(axis=1).sum())]

    def candidates(self, rows: Rows) -> np.ndarray:
        """Return the components that are solved for each row."""
        return self.shortlist(rows, self.n_candidates, self.reach)

    def near(self, rows: Rows) -> Posterior:
        """Take the E-step among those."""
        return self.e_step(rows, self.candidates(rows))

    def screened(self, rows: Rows) -> Mixture:
        """Shorten the lists of candidates to what all but a thousandth of these rows need."""
        posterior, costs = self.near(rows), self.naive_costs(rows)
        own = np.take_along_axis(costs.T, posterior.candidates, 0) - costs.min(axis=1)
        needed = np.where(posterior.responsibilities > 0.005, own, 0).max(axis=0)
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
        freedom, dof = rows.freedom(self.number_weights), np.float32(self.dof)
        priors = np.append(np.log(self.sizes / self.sizes.sum()), -1e30).astype(np.float32)
        scores = (
            priors.take(candidates) - ((dof + freedom) * np.log(1 + distances / dof) + volumes) / 2
        )
        if rows.codes.size:
            scores += self.coded(rows, candidates)
        best = scores.max(axis=0)
        odds = np.exp(np.maximum(scores - best, -60))
        total = odds.sum(axis=0)
        whole = np.arange(int(freedom.max(initial=0)) + 2)
        norms = gammaln((dof + whole) / 2) - gammaln(self.dof / 2) - whole / 2 * np.log(dof * np.pi)
        log_density = best + np.log(total) + norms.take(np.rint(freedom).astype(np.intp))
        return Posterior(candidates, odds / total, distances, freedom, log_density)


@kernel
def _where_greatest(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each column of (C, n) values, the one beside the greatest key."""
    greatest, found = keys[0].copy(), values[0].copy()
    for c in range(1, len(keys)):
        key, value = keys[c], values[c]
        for i in range(len(found)):
            found[i] = value[i] if key[i] > greatest[i] else found[i]
            greatest[i] = key[i] if key[i] > greatest[i] else greatest[i]
    return found

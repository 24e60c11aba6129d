"""Components grouped into clusters, and the weight that each gives to a flat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import kernel
from flatdist.geometry.lanes import least_of
from flatdist.mixture.component import Component
from flatdist.mixture.rows import Conditional, Rows

#: Degrees of freedom of each Student-t component. Fewer forgive more, and blur more.
TAILS = 6.0
#: A component whose odds against another are surely below this is not solved for that row.
NEGLIGIBLE = 1e-4
#: The fence is at least this many normal deviates out, and this many times the way from the
#: median row to the ninth decile. Under 1% of a t distribution with 3 degrees lies beyond it.
MIN_FENCE, FENCE_REACH = 5.0, 4.0


class Screened(NamedTuple):
    """What the diagonal distances alone say of n flats."""

    distances: np.ndarray  #: (K, n), no less than the true squared distances
    nearest: np.ndarray  #: (n,)
    least: np.ndarray  #: (n,), the distance to the nearest
    rivals: np.ndarray  #: (K, n), whether the component may matter to the flat
    contested: np.ndarray  #: (n,), whether one of another cluster than the nearest may


class Weighed(NamedTuple):
    shares: np.ndarray  #: (K, n), each component's probability
    distances: np.ndarray  #: (K, n), exact wherever the share is not zero
    log_density: np.ndarray  #: (n,), up to a term that depends only on what is known of the flat

    @property
    def likeliest(self) -> np.ndarray:
        """Each flat's likeliest component."""
        return least_of(-self.shares)[0]

    def surprise(self, n_known: np.ndarray) -> np.ndarray:
        """Return each flat's surprise to its likeliest component."""
        return surprise_at(self.distances[self.likeliest, np.arange(len(n_known))], n_known)


def surprise_at(distances: np.ndarray, n_known: np.ndarray) -> np.ndarray:
    """Turn squared distances into normal deviates, by the Wilson–Hilferty approximation."""
    freedom = np.maximum(n_known, 1, dtype=np.float32)
    variance = 2 / (9 * freedom)
    return (np.cbrt(distances / freedom) - 1 + variance) / np.sqrt(variance)


def fence_of(surprise: np.ndarray) -> float:
    """Return the surprise beyond which a row is an outlier among these rows."""
    ordered = np.sort(surprise)
    low, median = ordered[len(ordered) // 10], ordered[len(ordered) // 2]
    # Rows of clusters that are yet to be found must not pass for a heavy tail.
    n_near = np.searchsorted(ordered, median + 3 * MIN_FENCE + 10 * (median - low))
    median, decile = ordered[n_near // 2], ordered[9 * n_near // 10]
    return float(max(MIN_FENCE, median + FENCE_REACH * (decile - median)))


def distance_at(surprise: float, n_known: np.ndarray) -> np.ndarray:
    """Invert `surprise_at`."""
    variance = 2 / (9 * np.maximum(n_known, 1))
    return n_known * (1 - variance + surprise * np.sqrt(variance)) ** 3


@dataclass(frozen=True, eq=False)
class Mixture:
    """A convex cluster has one component, and a bent one has several."""

    components: tuple[Component, ...]
    #: Each component's cluster, numbered from 0 without gaps.
    clusters: np.ndarray

    @classmethod
    def of(cls, components: Sequence[Component], names: Sequence[int] | np.ndarray) -> Mixture:
        """Put the components that have the same name into one cluster."""
        return cls(tuple(components), np.unique(names, return_inverse=True)[1].astype(np.int64))

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max(initial=-1)) + 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows in each cluster."""
        return np.bincount(self.clusters, self._sizes)

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array([component.centre for component in self.components])

    @cached_property
    def noise(self) -> np.ndarray:
        return np.array([component.noise for component in self.components])

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([component.size for component in self.components])

    def of_cluster(self, cluster: int) -> list[Component]:
        return [self.components[c] for c in np.flatnonzero(self.clusters == cluster)]

    def only(self, clusters: np.ndarray) -> Mixture:
        """Keep the clusters that a mask marks."""
        kept = np.flatnonzero(clusters[self.clusters])
        return Mixture.of([self.components[c] for c in kept], self.clusters[kept])

    def scaled(self, factor: float) -> Mixture:
        """Let each component stand for `factor` times as many rows."""
        return Mixture(
            tuple(part._replace(size=part.size * factor) for part in self.components), self.clusters
        )

    def __add__(self, other: Mixture) -> Mixture:
        clusters = np.concatenate([self.clusters, other.clusters + self.n_clusters])
        return Mixture(self.components + other.components, clusters)

    def by_cluster(self, shares: np.ndarray) -> np.ndarray:
        """Add up (K, n) values by component into values by cluster."""
        return np.asarray(self.clusters == np.arange(self.n_clusters)[:, None], np.float32) @ shares

    def to_array(self) -> np.ndarray:
        """Give each component a row: cluster, size, centre, noise, then loadings and zeros."""
        if not self.components:
            return np.empty((0, 0))
        d, rank = self.centres.shape[1], max(part.loadings.shape[1] for part in self.components)
        packed = np.zeros((len(self.components), 2 + d * (2 + rank)))
        for row, cluster, part in zip(packed, self.clusters, self.components, strict=True):
            values = np.r_[cluster, part.size, part.centre, part.noise, part.loadings.T.ravel()]
            row[: len(values)] = values
        return packed

    @classmethod
    def from_array(cls, packed: np.ndarray, d: int) -> Mixture:
        """Invert `to_array`."""
        components = []
        for row in packed:
            centre, noise, *_ = vectors = np.asarray(row[2:], np.float32).reshape(-1, d)
            loadings = np.ascontiguousarray(vectors[2:][vectors[2:].any(axis=1)].T)
            components.append(Component(centre, noise, loadings, float(row[1])))
        return cls.of(components, packed[:, :1].ravel())

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """How far the factors can shrink each distance, and by (nearest, n_known) the ratio of
        (TAILS + distance) beyond which another component is negligible."""
        gains = [
            np.linalg.eigvalsh(part.loadings.T / part.noise @ part.loadings).clip(0)
            if part.loadings.size
            else np.empty(0)
            for part in self.components
        ]
        shrink = np.array([1 / (1 + gain.max(initial=0)) for gain in gains], np.float32)
        log_noise, log_sizes = np.log(self.noise), np.log(self._sizes)
        handicap = np.array(
            [
                (log_sizes + np.maximum(own - log_noise, 0).sum(axis=1) / 2).max()
                + np.log1p(gain).sum() / 2
                for own, gain in zip(log_noise, gains, strict=True)
            ]
        )
        odds = handicap - log_sizes - np.log(NEGLIGIBLE)
        exponents = 2 * odds[:, None] / (TAILS + np.arange(log_noise.shape[1] + 1))
        return shrink, np.asarray(np.exp(np.minimum(exponents, 40)), np.float32)

    def screen(self, rows: Rows) -> Screened:
        """Rule out components for each flat at the cost of one diagonal distance each."""
        distances = rows.diagonal_distances(self.centres, self.noise)
        found = _find_rivals(distances, rows.n_known, self.clusters, *self._bounds)
        return Screened(distances, *found)

    def weigh(self, rows: Rows) -> Weighed:
        """Return each component's probability for each flat, from its known directions only."""
        distances, _, _, rivals, _ = self.screen(rows)
        volumes = rows.sum_known(np.log(self.noise))
        for c, part in enumerate(self.components):
            if part.loadings.size and (near := np.flatnonzero(rivals[c])).size:
                seen = Conditional(rows if len(near) == len(rows) else rows[near], part)
                distances[c, near] = seen.distances(part.centre)
                volumes[c, near] += seen.log_volumes()
        scores = np.log(distances + np.float32(TAILS))
        scores *= np.asarray(TAILS + rows.n_known, np.float32)
        scores += volumes
        scores = (
            np.asarray(np.log(self._sizes / self._sizes.sum()), np.float32)[:, None] - scores / 2
        )
        scores -= ~rivals * np.float32(1e30)
        best = scores.max(axis=0)
        shares = np.exp(np.maximum(scores - best, -60)) * rivals
        total = shares.sum(axis=0)
        return Weighed(shares / total, distances, best + np.log(total))


@kernel
def _find_rivals(
    distances: np.ndarray,
    n_known: np.ndarray,
    clusters: np.ndarray,
    shrink: np.ndarray,
    ratios: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Compare a lower bound on each distance with an upper bound on the nearest one."""
    n_components, n = distances.shape
    nearest, least = least_of(distances)
    reach, own = np.empty(n, np.float32), np.empty(n, np.int32)
    for i in range(n):
        reach[i] = ratios[nearest[i], n_known[i]] * (least[i] + TAILS) - TAILS
        own[i] = clusters[nearest[i]]
    rivals, contested = np.empty((n_components, n), np.bool_), np.zeros(n, np.bool_)
    for c in range(n_components):
        row, rival, factor, cluster = distances[c], rivals[c], shrink[c], np.int32(clusters[c])
        for i in range(n):
            rival[i] = row[i] * factor <= reach[i]
            contested[i] |= rival[i] & (own[i] != cluster)
    return nearest, least, rivals, contested

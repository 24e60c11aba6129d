"""The recorded tree of merges, and its cuts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.density.union_find import flatten, union_all
from flatdist.mixture.mixture import Mixture


class Tree(NamedTuple):
    """Merges of leaves, in order. Each names one leaf on either side.

    First leaves merge into components, then components link into bent clusters, and last the
    clusters join, across their valleys.
    """

    merges: np.ndarray  #: (m, 2)
    #: (m,), the margin of the separation test, or NaN where none was made
    margins: np.ndarray
    #: (K,), a leaf of each component of the mixture
    components: np.ndarray
    n_leaves: int

    @classmethod
    def over(cls, mixture: Mixture) -> Tree:
        """Take a mixture's components as the leaves, linked as its clusters are."""
        leaves = np.arange(len(mixture))
        firsts = np.unique(mixture.clusters, return_index=True)[1][mixture.clusters]
        links = np.column_stack([firsts, leaves])[firsts != leaves]
        return cls(links, np.full(len(links), np.nan), leaves, len(mixture))

    def cut(self, n_clusters: int) -> np.ndarray:
        """Undo the last merges until there are this many groups, and name each leaf's."""
        parent = np.arange(self.n_leaves)
        union_all(parent, self.merges[: max(0, self.n_leaves - n_clusters)].astype(np.int64))
        flatten(parent)
        return parent

    def rooted(self, mixture: Mixture) -> Tree:
        """Add the joins of the mixture's clusters."""
        leaves = self.components[np.unique(mixture.clusters, return_index=True)[1]]
        joins = leaves[ward_joins(mixture)[0]]
        margins = np.append(self.margins, np.full(len(joins), np.nan))
        return self._replace(merges=np.vstack([self.merges, joins]), margins=margins)


def ward_joins(mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """Return the order in which the clusters join, as (k − 1, 2) pairs, and the Δ of each join.

    The cost of a join is Ward's, Δ² n₁ n₂ / (n₁ + n₂). Where clusters bend, their centres say
    little, and Δ is that between their nearest components.
    """
    k, everyone = mixture.n_clusters, np.arange(len(mixture))
    gaps, sizes = np.full((k, k), np.inf), mixture.cluster_sizes
    for c in everyone:
        own = mixture.gaps(np.full(len(mixture), c), everyone)
        np.minimum.at(gaps[mixture.clusters[c]], mixture.clusters, own)
    np.fill_diagonal(gaps, np.inf)
    costs = gaps / (1 / sizes[:, None] + 1 / sizes)
    nearest, joins, heights = costs.argmin(axis=1), [], []
    for _ in range(k - 1):
        a = costs[np.arange(k), nearest].argmin()
        b, share = nearest[a], sizes[a] / (sizes[a] + sizes[nearest[a]])
        joins.append((a, b))
        heights.append(gaps[a, b] ** 0.5)
        if len(mixture) > k:
            joined = np.minimum(gaps[a], gaps[b])
        else:  # Lance and Williams' update
            joined = (
                share * gaps[a] + (1 - share) * gaps[b] - share * (1 - share) * gaps[a, b]
            ).clip(0)
        joined[[a, b]], sizes[a] = np.inf, sizes[a] + sizes[b]
        gaps[a] = gaps[:, a] = joined
        costs[a] = costs[:, a] = joined / (1 / sizes[a] + 1 / sizes)
        gaps[b] = gaps[:, b] = costs[b] = costs[:, b] = np.inf
        stale = np.isin(nearest, (a, b)) | (costs[:, a] < costs[np.arange(k), nearest])
        stale[a] = True
        nearest[stale] = costs[stale].argmin(axis=1)
    return np.array(joins, np.int64).reshape(-1, 2), np.array(heights)

"""The order in which a model's clusters would join."""

import numpy as np

from flatdist.mixture.mixture import Mixture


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

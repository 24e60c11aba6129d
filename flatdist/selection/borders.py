"""How clearly each cluster of a candidate is parted from the others, and how well they all fit."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix

from flatdist.density.communities import contracted
from flatdist.density.graph import Graph, membership
from flatdist.density.hierarchy import CORE_NEIGHBOURS
from flatdist.geometry.jit import kernel

#: The way between two centres is cut into this many bins.
BINS = 20
#: Counts are smoothed over so many bins: for a broad valley, and for a narrow gap.
BANDWIDTHS = (3.0, 1.2)
#: The log ratio of radii beyond which a border is as clear as it can be.
MAX_SADDLE = 1.0
#: A saddle is measured from this far below the typical log radius, as a border may be denser.
SADDLE_START = 0.3
#: Each variance gains this share of the mean one, so that no direction without spread rules.
RIDGE = 0.01


class Measures(NamedTuple):
    """Of one candidate with k clusters."""

    sizes: np.ndarray  #: (k,)
    #: (k,) each, at a cluster's weakest border: the z of the valley there, and the log ratio of the
    #: radii on the border and inside
    deviates: np.ndarray
    saddles: np.ndarray
    #: The share of the links that are cut, over the share that chance would cut.
    cut: float
    #: The gain over one normal, in nats a row, of normals with a common shape, less BIC's price.
    fit: float
    #: The log of Caliński and Harabasz's ratio of the variances between and within clusters.
    roundness: float
    #: How unlike the clusters' densities are: the standard deviation of their mean log radii.
    contrast: float

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / self.sizes.sum()


def measured(graph: Graph, candidates: np.ndarray) -> list[Measures]:
    points = graph.points - graph.points.mean(axis=0)
    total = points.T.astype(float) @ points / len(points)
    return [_measured(graph, points, total, labels) for labels in candidates]


def _measured(graph: Graph, points: np.ndarray, total: np.ndarray, labels: np.ndarray) -> Measures:
    (n, p), members, sizes = points.shape, membership(labels), np.bincount(labels).astype(float)
    k, shares, means = len(sizes), sizes / n, members @ points / sizes[:, None]
    ridge = (RIDGE * np.trace(total) / p + 1e-12) * np.eye(p)
    within = (total - (means.T * shares) @ means) * n / max(n - k, 1)
    variance = max(np.trace(within), 1e-12)
    volumes = np.linalg.slogdet([total + ridge, within + ridge])[1]
    fit = (volumes[0] - volumes[1]) / 2 + shares @ np.log(shares) - k * p * np.log(n) / (2 * n)
    roundness = np.log(max(shares @ np.square(means).sum(axis=1), 1e-12) / max(k - 1, 1) / variance)

    between = contracted(graph.links, labels).tocoo()
    links = np.bincount(between.row, between.data, k) / between.data.sum()
    cut = (1 - between.diagonal().sum() / between.data.sum()) / max(1 - links @ links, 1e-12)

    pairs, doubt = _closest(between), p / (n / k + p)
    shape = (1 - doubt) * within + (doubt + RIDGE) * variance / p * np.eye(p)
    slopes = np.linalg.solve(shape, (means[pairs[:, 1]] - means[pairs[:, 0]]).T).T
    lines = np.ascontiguousarray(slopes, np.float32), means.astype(np.float32)
    valleys = _valleys(_counts_along(points, members.indptr, members.indices, pairs, *lines))
    # A cluster with no link to another has an empty valley all round.
    deviates = np.sqrt(sizes)
    for side in pairs.T:
        np.minimum.at(deviates, side, valleys)
    radii = graph.radii(2 * CORE_NEIGHBOURS)
    passes = _passes(labels, graph.partners, graph.lengths, radii)
    usual = members @ np.log(radii) / sizes
    saddles = (np.minimum(np.log(passes) - usual, MAX_SADDLE) + SADDLE_START).clip(0)
    contrast = np.sqrt(shares @ np.square(usual - shares @ usual))
    return Measures(sizes, deviates, saddles, cut, fit, roundness, contrast)


def _closest(between: coo_matrix) -> np.ndarray:
    """Pair each cluster with the two others to which it has the most links."""
    order = np.lexsort((-between.data, between.row))
    pairs = np.column_stack([between.row, between.col])[order]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    return np.unique(np.sort(pairs[ranks < 2], axis=1), axis=0)


@kernel
def _counts_along(
    points: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    slopes: np.ndarray,
    means: np.ndarray,
) -> np.ndarray:
    """Return (m, 3 BINS + 1) histograms of each pair's rows along its (m, p) linear discriminant.

    The two centres fall in the bins BINS and 2 BINS.
    """
    counts = np.zeros((len(pairs), 3 * BINS + 1))
    for t in range(len(pairs)):
        slope, origin, span = slopes[t], means[pairs[t, 0]], 1e-20
        for j in range(len(slope)):
            span += (means[pairs[t, 1], j] - origin[j]) * slope[j]
        for c in pairs[t]:
            for i in rows[starts[c] : starts[c + 1]]:
                place = np.float32(0)
                for j in range(len(slope)):
                    place += (points[i, j] - origin[j]) * slope[j]
                at = BINS * (place / span + 1) + 0.5
                if at >= 0 and at < counts.shape[1]:
                    counts[t, int(at)] += 1
    return counts


def _valleys(counts: np.ndarray) -> np.ndarray:
    """Return the z of each histogram's shortfall, from the lower of two peaks to the valley.

    With the factor √2, a smoothed count has its mean as its variance, and its root the variance ¼.
    """
    margin = BINS // 5
    stations = np.arange(BINS - margin, 2 * BINS + margin + 1)
    deviates, inner = [], slice(2 * margin - 1, 1 - 2 * margin)
    for width in BANDWIDTHS:
        steps = (np.arange(counts.shape[1])[:, None] - stations) / width
        smooth = counts @ np.exp(-(steps**2) / 2) * 2**0.5 + 0.5
        left, right = (np.maximum.accumulate(smooth[:, ::way], axis=1)[:, ::way] for way in (1, -1))
        peaks, floors = np.minimum(left, right)[:, inner], smooth[:, inner]
        deviates.append((np.sqrt(2 * peaks) - np.sqrt(2 * floors)).max(axis=1))
    return np.maximum(*deviates)


@kernel
def _passes(
    labels: np.ndarray, partners: np.ndarray, lengths: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Return the mutual reachability at which a third pair leads out of each cluster, or ∞."""
    least = np.full((labels.max() + 1, 3), np.inf)
    for i in range(len(labels)):
        for t, j in enumerate(partners[i]):
            if labels[i] != labels[j]:
                for c in (labels[i], labels[j]):
                    reach = max(lengths[i, t], radii[i], radii[j])
                    for place in range(3):
                        least[c, place], reach = (
                            min(least[c, place], reach),
                            max(least[c, place], reach),
                        )
    return least[:, 2]

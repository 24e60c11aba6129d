"""What distances to partners show: even background, and clusters too small for the sample."""

import numpy as np

from flatdist.density.graph import LEAST_LENGTH, Graph
from flatdist.density.hierarchy import CORE_NEIGHBOURS
from flatdist.pairs.nearest import RowIndex

#: Points that are drawn evenly from the rows' box, to show what background would be like.
PROBES = 1024
#: Background is uniform to within this distance of Kolmogorov's, beyond what chance explains.
UNEVEN = 0.1
#: Its rows lie at least this many times as far from their partners as the others do.
CONTRAST = 2.0


def background(graph: Graph, flats: np.ndarray) -> np.ndarray:
    """Tell which rows are likelier to be uniform background than members of a cluster.

    A background row lies as far from its partners as a probe does. So the share of probes that lie
    farther is a p-value, uniform for background and near 1 in a cluster. Storey's estimate gives
    the share of background, from the emptiest quarter of the box.

    If the flats have gaps, the graph leads from them to the points, and the probes get gaps too.
    """
    points, radii, nobody = graph.points, graph.radii(CORE_NEIGHBOURS), np.full(PROBES, -1)
    ends = points.min(axis=0), points.max(axis=0)
    probes = np.random.default_rng(0).uniform(*ends, (PROBES, points.shape[1])).astype(np.float32)
    if flats.ndim == 2:
        probes[np.isnan(flats[np.arange(PROBES) % len(flats)])] = np.nan
    k = min(CORE_NEIGHBOURS, graph.partners.shape[1])
    far = np.sort(RowIndex.of(points).nearest(probes, nobody, k).lengths[:, -1])
    chances = 1 - np.searchsorted(far, radii) / (PROBES + 1)
    ordered, share = np.sort(chances), 4 * np.mean(chances < 1 / 4)
    # Cut where the p-values grow twice as dense as the background's.
    gains = 2 * share * ordered - np.arange(len(ordered)) / len(ordered)
    found = chances < ordered[gains.argmax()]
    if not found.any() or (~found).sum() <= graph.partners.shape[1]:
        return np.zeros_like(found)
    own = ordered[: found.sum()]
    uneven = abs(own / own[-1] - np.arange(1, len(own) + 1) / len(own)).max()
    sparse = np.median(graph.lengths[found, -1]) > CONTRAST * np.median(graph.lengths[~found, -1])
    return found & sparse & (uneven < UNEVEN + len(own) ** -0.5)


def two_densities(graph: Graph) -> float:
    """Return from 0 to 1 how nearly the rows' log radii take only two values.

    Kurtosis less squared skewness is 1 for two values, 1.8 if they are uniform and 3 if normal.
    """
    logs = np.log(graph.radii(graph.partners.shape[1]))
    z = (logs - logs.mean()) / (logs.std() + LEAST_LENGTH)
    return float(np.clip(2 - np.mean(z**4) + np.mean(z**3) ** 2, 0, 1) * z.var())


def bunching(lengths: np.ndarray) -> float:
    """Return how uneven the steps between (n, k) distances to partners are: 1 by chance.

    Where the density is smooth, j log(r[j + 1] / r[j]) are alike and exponential. A cluster with
    fewer than k rows in the sample makes one of them large. This is Greenwood's statistic.
    """
    logs = np.log(lengths[lengths[:, 0] > LEAST_LENGTH].astype(float))
    steps = np.diff(logs) * np.arange(1, logs.shape[1]) + LEAST_LENGTH
    if not steps.size:
        return 1.0
    uneven = np.square(steps).sum(axis=1) / np.square(steps.sum(axis=1))
    return float(uneven.mean() * logs.shape[1] / 2)

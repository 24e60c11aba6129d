"""From dense basins to clusters: neighbours merge unless a valley lies between them."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from flatdist.hierarchy.bends import join_bends
from flatdist.hierarchy.valley import profile
from flatdist.mixture.component import Component, blend
from flatdist.mixture.em import Sample, refine
from flatdist.mixture.mixture import Mixture, Weighed

#: Groups stay apart if the density between them dips below this share of the chord. Lower values
#: merge overlapping clusters, and higher ones split lumpy clusters.
VALLEY = 0.74
#: The same for the last two groups, where a merge says that there is no structure at all.
LAST_VALLEY = 0.8
#: Groups that exchange more than this share of the smaller one's close pairs need a deep valley,
#: and next to no rows in common: they are distinct only if they have fewer rows than partners.
CROWDED_EXCHANGE, DEEP_VALLEY, MAX_OVERLAP = 0.2, 0.3, 0.01
#: Groups closer than this many of the usual cluster's standard deviations are details of one
#: cluster, unless there is next to nothing between them.
NEAR, TIGHTER, CHASM = 4.0, 1.3, 0.1
#: Groups that exchange less than this share are not neighbours.
MIN_EXCHANGE = 0.002
#: Small groups merge first, by this power of size, so that no large one grows by nibbling.
SIZE_PENALTY = 0.3
#: A group with this many times the variance of another, and not far more rows, is scattered rows.
SCATTERED = 16.0
#: The first sweep spares groups that miss a valley by up to this many standard errors, so that they
#: are judged once they are whole.
PATIENCE = 1.0
#: Steps of EM on the basins and after each sweep of merges, and the most sweeps.
FIRST_STEPS, STEPS, SWEEPS = 2, 6, 4
#: A group with fewer rows than this is no cluster.
MIN_ROWS = 3


def consolidate(sample: Sample, basins: Mixture, partners: np.ndarray) -> Mixture:
    """Merge basins until a valley parts all neighbours."""
    mixture, weighed = refine(sample, basins, FIRST_STEPS)
    exchange = _exchange(weighed, partners)
    mixture = join_bends(sample.rows, mixture, weighed.shares, exchange)
    for sweep in range(SWEEPS):
        held = np.bincount(mixture.clusters[weighed.likeliest], None, len(mixture.sizes))
        if (held < MIN_ROWS).any() and (held >= MIN_ROWS).any():
            mixture = mixture.only(held >= MIN_ROWS)
            weighed = mixture.weigh(sample.rows)
        patience = 0 if sweep else PATIENCE
        merged = _sweep(sample, mixture, weighed.shares, _exchange(weighed, partners), patience)
        if sweep and merged.n_clusters == mixture.n_clusters:
            break
        mixture, weighed = refine(sample, merged, STEPS)
    return mixture


def _exchange(weighed: Weighed, partners: np.ndarray) -> np.ndarray:
    """Count the close pairs between each two components, in both directions."""
    n, labels = len(weighed.shares), weighed.likeliest
    counts = np.bincount((labels[:, None] * n + labels[partners]).ravel(), minlength=n * n)
    return counts.reshape(n, n) + counts.reshape(n, n).T


def _merged(a: Component, b: Component, round_: bool) -> Component:
    """Blend two groups, unless one is scattered rows, whose width would swallow other clusters."""
    tight, wide = sorted((a, b), key=lambda part: part.variance.sum())
    scattered = (
        wide.variance.sum() > SCATTERED * tight.variance.sum() and wide.size < 3 * tight.size
    )
    return tight if scattered else blend([a, b], round_)


def _usual(parts: Sequence[Component], round_: bool) -> Component:
    """Return the mean shape of the groups that are not scattered rows."""
    widths, sizes = np.array([(part.variance.sum(), part.size) for part in parts]).T
    limit = SCATTERED * np.quantile(widths, 0.5, weights=sizes, method="inverted_cdf")
    return blend(list(compress(parts, widths <= limit)), round_, between=False)


def _are_details(a: Component, b: Component, usual: Component) -> bool:
    gap = usual._replace(centre=a.centre).gap_to(b.centre)
    return gap < NEAR**2 and a.gap_to(b.centre) + b.gap_to(a.centre) > 2 * TIGHTER * gap


def _sweep(
    sample: Sample, mixture: Mixture, shares: np.ndarray, exchange: np.ndarray, patience: float
) -> Mixture:
    """Merge the first pair of neighbours that no valley parts, again and again, until none is."""
    parts, shares = dict(enumerate(mixture.components)), shares.copy()
    ends = np.maximum(exchange.sum(axis=1), 1)
    convex = np.bincount(mixture.clusters)[mixture.clusters] == 1
    exchange = exchange * (np.outer(convex, convex) & ~np.eye(len(parts), dtype=bool))
    usual = _usual(mixture.components, sample.rows.round)
    parted = np.zeros(exchange.shape, bool)
    for _ in range(mixture.n_clusters - 1):
        shared = exchange / np.minimum(ends[:, None], ends)
        urge = shared / np.maximum(ends[:, None], ends) ** SIZE_PENALTY
        untested = np.argwhere(np.triu(shared > MIN_EXCHANGE) & ~parted)
        for a, b in untested[np.argsort(-urge[tuple(untested.T)], kind="stable")]:
            crowded = shared[a, b] > CROWDED_EXCHANGE
            if crowded and shares[a] @ shares[b] > MAX_OVERLAP * min(parts[a].size, parts[b].size):
                break
            between = profile(sample.rows, shares[[a, b]], parts[a], parts[b])
            depth = DEEP_VALLEY if crowded else VALLEY if len(parts) > 2 else LAST_VALLEY
            depth = CHASM if _are_details(parts[a], parts[b], usual) else depth
            if not between.dips_below(depth, patience):
                break
            parted[a, b] = True
        else:
            break
        parts[a] = _merged(parts[a], parts.pop(b), sample.rows.round)
        shares[a] += shares[b]
        ends[a] += ends[b]
        exchange[a] = exchange[:, a] = exchange[a] + exchange[b]
        exchange[b] = exchange[:, b] = exchange[a, a] = 0
        parted[a] = parted[:, a] = False
    return Mixture.of(list(parts.values()), mixture.clusters[list(parts)])

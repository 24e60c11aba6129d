"""Is a cluster one normal distribution, or a few that overlap?

With rows to spare, held-out likelihood tells: halving a normal predicts no better. Real clusters
are seldom normal and gain from every halving, so halves count only where the gains run out.
"""

from dataclasses import replace

import numpy as np

from flatdist.hierarchy.agglomerate import DETAIL, cost_of_one_shape
from flatdist.mixture import em
from flatdist.mixture.covariance import FLOOR_SHARE
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.polish import DOFS
from flatdist.mixture.sample import Family, Sample

#: A cluster is normal if halving it gains less than this many nats a row.
MAX_GAIN = 0.3
#: Linked components are no bend if their shapes differ by this many nats a row outside of it.
MIN_UNLIKE = 2.0
#: Halves are distinct if they would mislabel less than this share of the smaller one, which is a
#: mere copy above the second share.
MAX_CONFUSION, COPY_CONFUSION = 0.2, 0.28
#: A cluster is fitted on at most this many rows, and judged on a third as many. With too few
#: rows, any cluster would seem normal.
ROWS, MIN_ROWS = 1500, 400
#: Most rounds of halving, and most clusters that are tried.
ROUNDS, MAX_CLUSTERS = 4, 32


def halved(sample: Sample, whole: Mixture) -> tuple[Mixture, float]:
    """Return two components for one's rows if they are distinct, or else that one.

    Also returns the nats a row by which two predict other rows better than one, be it normal
    or t. That is infinite if there are too few rows to tell.
    """
    sample, rng, family = sample[: ROWS * 4 // 3], np.random.default_rng(0), Family.FREE
    if len(sample) < MIN_ROWS:
        return whole, np.inf
    # Without some noise, nearly equal columns would be fitted by the floors on the variances.
    spread = np.sqrt(FLOOR_SHARE * whole.variances.mean())
    values = sample.rows.values + spread * rng.standard_normal(sample.rows.values.shape, np.float32)
    sample = replace(sample, rows=replace(sample.rows, values=values))
    held, fitted = sample[: len(sample) // 4], sample[len(sample) // 4 :]
    one, posterior = em.fit(fitted, replace(whole, dof=DOFS[-1]), family, 4)
    offsets = fitted.rows.offsets(posterior.likeliest, one.factors)
    points, scores = offsets + one.factors.centres[0], posterior.outlier_scores
    starts = [kmeans(offsets, 2, rng, 2), scores > np.median(scores)]  # by place, and by spread
    firsts = (replace(em.start(fitted, points, own, family), dof=one.dof) for own in starts)
    tries = [em.fit(fitted, first, family, 3) for first in firsts]
    two, better = max(tries, key=lambda own: own[1].log_density.sum())
    if np.mean(better.log_density - posterior.log_density) < MAX_GAIN / 2:  # even on its own rows
        return whole, 0.0
    two = em.fit(fitted, two, family, 6)[0]
    posterior, heavy = (
        two.e_step(held.rows),
        em.fit(fitted, replace(one, dof=DOFS[1]), family, 1)[0],
    )
    singles = (own.e_step(held.rows) for own in (one, heavy, replace(heavy, dof=DOFS[0])))
    steps = (posterior.log_density - own.log_density for own in singles)
    gain = min(float(own.clip(-5, 5).mean()) for own in steps)
    shares = posterior.responsibilities
    # The share of rows that the halves would mislabel, against what their sizes alone would.
    confusion = shares.min(axis=0).mean() / (shares.mean(axis=1).min() + 1e-9)
    distinct = gain > MAX_GAIN and confusion < MAX_CONFUSION and two.sizes.min() > len(fitted) / 12
    return two.scaled(whole.sizes[0] / two.sizes.sum()) if distinct else whole, gain


def unlinked(mixture: Mixture) -> Mixture | None:
    """Make each component a cluster, unless some trace a bend. Those of a bend differ only in the
    three directions in which it lies."""
    d, several = mixture.variances.shape[1], np.flatnonzero(np.bincount(mixture.clusters) > 1)
    for chain in map(mixture.of_cluster, several.tolist()):
        noise = d**2 * len(chain) / (4 * chain.sizes.sum())
        if cost_of_one_shape(chain, d) - cost_of_one_shape(chain, 3) < MIN_UNLIKE + noise:
            return None
    return mixture.grouped(np.arange(len(mixture)))


def are_normal(gains: np.ndarray) -> bool:
    """Tell whether most clusters are, given what halving gained. NaN is for untried."""
    return bool(np.mean(gains < MAX_GAIN) > 0.5)


def are_far_from_normal(gains: np.ndarray) -> bool:
    """Tell whether hardly any of several clusters comes close, so that halving on is no use."""
    return len(gains) > 6 and bool(np.mean(gains < 1.5 * MAX_GAIN) < 0.25)


def without_copies(mixture: Mixture, sample: Sample) -> Mixture:
    """Drop each component whose rows a larger one close by would claim about as well."""
    k = len(mixture)
    shares = mixture.near(sample.rows[: 400 * k]).by(np.arange(k), k).T
    small, large = np.nonzero(mixture.sizes[:, None] < mixture.sizes)
    close = np.flatnonzero(mixture.gaps(small, large) < DETAIL**2)
    small, large = small[close], large[close]
    confused = np.minimum(shares[small], shares[large]).sum(axis=1)
    copies = small[confused > COPY_CONFUSION * shares[small].sum(axis=1)]
    return mixture[np.setdiff1d(np.arange(k), copies)] if len(copies) else mixture

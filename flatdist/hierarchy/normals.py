"""Is a cluster one normal distribution, or a few that overlap?

With rows to spare, held-out likelihood tells: halving a normal predicts no better. Real clusters
are seldom normal and gain from every halving, so halves count only where the gains run out.
"""

from dataclasses import replace

import numpy as np

from flatdist.mixture import em
from flatdist.mixture.covariance import FLOOR_SHARE
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.polish import DOFS
from flatdist.mixture.sample import Family, Sample

#: Clusters are normal if halving the median one gains less than this many nats a row.
MAX_GAIN = 0.3
#: Halves are distinct if they would mislabel less than this share of the smaller one.
MAX_CONFUSION = 0.2
#: A cluster is fitted on at most this many rows, and judged on a third as many.
ROWS = 1500
#: Most rounds of halving, and most clusters that are tried.
ROUNDS, MAX_CLUSTERS = 4, 32


def halved(sample: Sample, whole: Mixture) -> tuple[Mixture, float]:
    """Return two components for one's rows if they are distinct, or else that one.

    Also returns the nats a row by which two predict other rows better than one.
    """
    sample, rng, family = sample[: ROWS * 4 // 3], np.random.default_rng(0), Family.FREE
    if len(sample) < 120:
        return whole, 0.0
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
    two = em.fit(fitted, max(tries, key=lambda own: own[1].log_density.sum())[0], family, 6)[0]
    posterior = two.e_step(held.rows)
    gain = float(np.mean((posterior.log_density - one.e_step(held.rows).log_density).clip(-5, 5)))
    shares = posterior.responsibilities
    # The share of rows that the halves would mislabel, against what their sizes alone would.
    confusion = shares.min(axis=0).mean() / (shares.mean(axis=1).min() + 1e-9)
    distinct = gain > MAX_GAIN and confusion < MAX_CONFUSION and two.sizes.min() > len(fitted) / 12
    return two.scaled(whole.sizes[0] / two.sizes.sum()) if distinct else whole, gain

"""Do groups without a valley between them fit the rows better than the best single group?

Halves of one long cloud are stable too, and a mixture fits any skewed column better than a normal
does. So the single group here keeps the table's own margins and correlations: each number and
ordinal becomes its normal score, which makes a Gaussian copula a Gaussian.
"""

from dataclasses import replace

import numpy as np

from flatdist.hierarchy.cell import Cell
from flatdist.hierarchy.segments import ROWS, STEPS
from flatdist.mixture import em
from flatdist.mixture.kmeans import kmeans
from flatdist.mixture.levels import Levels
from flatdist.mixture.mixture import Posterior
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Family, Sample

#: Groups must beat the single one by this many nats for each further parameter, between AIC and
#: BIC, and by this many a row beyond that, since no large table is exactly a copula.
PRICE, MIN_GAIN = 1.2, 0.015
#: The degrees of freedom that the single group may choose, so that heavy tails are no groups.
DOFS = (4.0, 30.0)
#: Ranks that may be preferred to the one that was fitted.
RANKS = (1, 2, 4, 8)


def normal_scores(sample: Sample) -> Sample:
    """Replace numbers and ordinals by the normal quantiles of their ranks, ties in random order."""
    from scipy.special import ndtri  # which is slow to import, and which most runs do without

    levels, codes = sample.levels, sample.rows.codes
    ordered, n_levels = levels.ordered, len(levels.shares)
    ordinals = np.where(codes[:, ordered] < n_levels, codes[:, ordered], np.nan)
    values = np.hstack([sample.rows.values, ordinals])
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(values.shape), values), axis=0)
    n_known = np.maximum((values == values).sum(axis=0), 1)
    scores = np.where(values == values, ndtri((order.argsort(axis=0) + 0.5) / n_known), np.nan)
    # Without some noise, nearly equal columns would be fitted by the floors on the variances.
    scores += 0.2 * rng.standard_normal(scores.shape)
    widths = np.diff(levels.starts)
    kept, starts = np.repeat(~ordered, widths), np.cumsum([0, *widths[~ordered]])
    places = np.append(kept.cumsum() - 1, starts[-1]).astype(np.int32)
    rows = Rows(
        np.ascontiguousarray(scores, np.float32), np.ascontiguousarray(places[codes[:, ~ordered]])
    )
    levels = Levels(starts, levels.shares[kept], levels.scores[kept])
    floor = np.full(values.shape[1], 1e-3, np.float32)
    weights = np.ones(values.shape[1] + starts[-1] + 1, np.float32)
    return Sample(rows, sample.weights, floor, levels, weights)


def gain(cell: Cell, k: int) -> float:
    """Return by how many nats a row the best k groups beat the best single one, after the price."""
    cell = cell[:ROWS]
    sample = normal_scores(cell.sample)
    points = np.nan_to_num(sample.rows.values)

    families, alike = sample.families(Family.FREE), np.zeros(len(cell), int)

    def fitted(labels: np.ndarray, family: Family, dof: float) -> tuple[float, Posterior]:
        first = replace(em.start(sample, points, labels, family), dof=dof)
        mixture, posterior = em.fit(sample, first, family, STEPS // 2)
        fewer = (mixture.truncated(rank) for rank in RANKS if rank < mixture.factors.ranks.max())
        scores = [
            em.penalised(own, own.e_step(sample.rows), sample, family, PRICE) for own in fewer
        ]
        return min([em.penalised(mixture, posterior, sample, family, PRICE), *scores]), posterior

    single, posterior = min(
        (fitted(alike, f, dof) for f in families for dof in DOFS), key=lambda own: own[0]
    )
    start, family = kmeans(cell.points, k, np.random.default_rng(0), 3), Family.INDEPENDENT
    by_place = em.fit(cell.sample, cell.start(start, family), family, STEPS)[1].likeliest
    tries = [(by_place, family) for family in families]
    if k == 2:  # groups may differ in spread alone
        tries.append((posterior.outlier_scores > np.median(posterior.outlier_scores), family))
    return single - min(fitted(*own, DOFS[-1])[0] for own in tries)

"""Do groups without a valley between them fit the rows better than the best single group?

Halves of one long cloud are stable too, and a mixture fits any skewed column better than a normal
does. So the single group here keeps the table's own margins and correlations: each number and
ordinal becomes its normal score, which makes a Gaussian copula a Gaussian.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from flatdist.mixture import em
from flatdist.mixture.sample import Family, Sample

#: The price of a parameter in nats, between those of AIC and BIC.
PRICE = 1.2
#: The degrees of freedom that the single group may choose, so that heavy tails are no groups.
DOFS = (3.0, 8.0, 200.0)
#: The most groups that are fitted. More that overlap would show in fewer too.
MAX_GROUPS = 8
#: Noise on the scores. Without it, nearly equal columns would be fitted by the variances' floors.
BLUR = 0.2


def normal_scores(sample: Sample) -> Sample:
    """Replace numbers and ordinals by the normal quantiles of their ranks, ties in random order."""
    levels, codes = sample.levels, sample.rows.codes
    ordered, n_levels = levels.ordered, len(levels.shares)
    ordinals = np.where(codes[:, ordered] < n_levels, codes[:, ordered], np.nan)
    values = np.hstack([sample.rows.values, ordinals])
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(values.shape), values), axis=0)
    n_known = np.maximum((values == values).sum(axis=0), 1)
    scores = np.where(values == values, ndtri((order.argsort(axis=0) + 0.5) / n_known), np.nan)
    scores = (scores + BLUR * rng.standard_normal(scores.shape)) / np.hypot(1, BLUR)
    floor = np.full(values.shape[1], BLUR**4, np.float32)
    scored = sample.with_numbers(scores, floor).with_codes(~ordered)
    return replace(scored, column_weights=np.ones_like(scored.column_weights))


def t_scores(normal: Sample, dof: float) -> tuple[Sample, float]:
    """Give normal scores the margins of a t. Also return a row's mean log Jacobian."""
    values, grid = normal.rows.values, np.linspace(-6, 6, 241)
    quantiles = stdtrit(dof, ndtr(grid))
    slopes = np.interp(values, grid, np.log(np.gradient(quantiles, grid)))
    sample = normal.with_numbers(np.interp(values, grid, quantiles), normal.floor)
    return sample, float(np.nansum(slopes, axis=1) @ normal.weights) / len(normal)


def gain(sample: Sample, starts: np.ndarray) -> float:
    """Return by how many nats a row groups beat the best single one, after the price.

    EM fits the groups from each of the (m, n) labellings `starts`.
    """
    if sample.rows.spherical:
        return 0.0
    normal = normal_scores(sample[: em.ROWS])
    families = normal.families(Family.FREE)

    scores = {dof: t_scores(normal, dof) for dof in DOFS}

    def cost(labels: np.ndarray, family: Family, margins: float, dof: float) -> float:
        sample, jacobian = scores[margins]
        first = replace(em.of_labels(sample, labels[: em.ROWS], family, 1), dof=dof)
        mixture = em.fit(sample, first, family, em.STEPS)[0]
        ranks = [2**n for n in range(int(mixture.factors.ranks.max()).bit_length())]
        fits = [mixture, *map(mixture.truncated, ranks)]
        costs = (em.penalised(m, m.e_step(sample.rows), sample, family, PRICE) for m in fits)
        return min(costs) - jacobian

    single = min(cost(0 * starts[0], family, dof, dof) for family in families for dof in DOFS)
    # Groups that differ in spread give the columns heavier tails.
    tries = [(family, DOFS[-1]) for family in families] + [(Family.INDEPENDENT, DOFS[1])]
    return single - min(cost(own, *how, DOFS[-1]) for own in starts for how in tries)

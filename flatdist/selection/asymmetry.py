"""A test that finds groups with no valley between them.

The null hypothesis is one group whose columns may each have any distribution, and are tied by a
normal or t copula. Its normal scores z are then distributed like −z, so all their third moments
vanish. Groups that differ in size or shape leave some of those far from 0.
"""

import numpy as np
from scipy.special import ndtri

from flatdist.mixture.sample import Sample

#: The moments are those of so many principal components. More dilute the test.
DIRECTIONS = 6
#: Added to each component's variance, lest the rounding of nearly equal columns be a direction.
RIDGE = 0.1


def normal_scores(sample: Sample) -> np.ndarray:
    """Return the normal quantiles of the numbers' and ordinals' ranks, and 0 for a gap.

    Ties are put in random order.
    """
    levels, codes = sample.levels, sample.rows.codes
    ordinals = np.where(codes < len(levels.shares), codes, np.nan)[:, levels.ordered]
    values = np.hstack([sample.rows.values, ordinals])
    order = np.lexsort((np.random.default_rng(0).random(values.shape), values), axis=0)
    known = values == values
    return np.where(known, ndtri((order.argsort(axis=0) + 1) / (known.sum(axis=0) + 1)), 0)


def asymmetry(sample: Sample) -> float:
    """Return Mardia's skewness of the normal scores, in standard errors above chance.

    With u the third powers of a row, that is Σ u_i · u_j over pairs of different rows. Its
    standard error is the one that random signs of the rows would give it.
    """
    if sample.rows.spherical or (scores := normal_scores(sample)).shape[1] < 2:
        return 0.0
    variances, axes = np.linalg.eigh(scores.T @ scores / len(scores))
    points = (scores @ axes / np.sqrt(variances + RIDGE))[:, -DIRECTIONS:]
    # Far rows are drawn in, or a few of them would decide.
    squares = np.square(points).sum(axis=1, keepdims=True)
    points /= np.sqrt(1 + squares / (3 * squares.mean() + RIDGE))
    cubes = np.einsum("ia,ib,ic->iabc", points, points, points).reshape(len(points), -1)
    cubes -= points @ (np.linalg.pinv(points) @ cubes)  # as the scores' means are 0 by design
    totals, lengths = cubes.sum(axis=0), np.square(cubes).sum(axis=1)
    variance = 2 * (np.square(cubes.T @ cubes).sum() - lengths @ lengths)
    return float((totals @ totals - lengths.sum()) / np.sqrt(max(variance, 1.0)))

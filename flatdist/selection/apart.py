"""Tell a rare cluster from the tails of known ones, among rows that those do not explain.

The rows within the outlier threshold are not at hand, so the valley is sought from there on.
"""

import numpy as np

from flatdist.mixture.mixture import Mixture
from flatdist.mixture.outliers import MIN_THRESHOLD
from flatdist.mixture.posterior import normal_deviates
from flatdist.mixture.rows import Rows
from flatdist.mixture.solver import Factors

#: A tail thins out from the threshold on, and a cluster grows denser. Rows are counted in two
#: bands, each this share of the way, and the roots of the counts must differ by `MIN_RISE`.
BAND, MIN_RISE = 0.4, 1.6
#: Even light tails put this share of the rows past the threshold, since no model fits exactly.
MISFIT = 1e-4


def stands_apart(
    rows: Rows,
    members: np.ndarray,
    centre: np.ndarray,
    known: Mixture,
    threshold: float,
    share: float,
) -> bool:
    """Tell whether some outliers form a compact group, clear of the known clusters.

    They stand for this `share` of the table's rows.
    """
    nearest = known[np.array([np.bincount(known.near(rows[members]).likeliest).argmax()])]
    ends = np.array([nearest.factors.centres[0], centre])
    to_known, to_own, gaps = (
        _distances_between(rows, nearest.factors, ends, known.number_weights) + 1e-9
    )
    # Scattered outliers, and a shell of tail rows, are as wide as they are far.
    if np.median((to_own / to_known)[members]) > 0.5:
        return False
    cosines = (to_known + gaps - to_own) / (2 * np.sqrt(to_known * gaps))
    # Gaps may hide how far off the group is, so only rows that would show it are asked.
    expected = normal_deviates(gaps + np.median(to_own[members]), rows.n_known) - threshold
    telling = expected > max(0, np.quantile(expected[members], 0.25))
    in_line = telling & (members | (cosines > min(0.7, np.quantile(cosines[members], 0.25))))
    places = (normal_deviates(to_known, rows.n_known) - threshold)[in_line] / expected[in_line]
    rise = np.sqrt((abs(places - 1) < BAND / 2).sum()) - np.sqrt((places < BAND).sum() + 1)
    # Near the least threshold the known clusters have no tails that could explain so many rows.
    too_many = threshold <= 1.25 * MIN_THRESHOLD and share > MISFIT
    return bool(rise > (-MIN_RISE if too_many else MIN_RISE))


def _distances_between(
    rows: Rows, shape: Factors, ends: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Under the shape of one component, return (3, n) squared distances on each row's known
    columns: to the first of two (2, d) `ends`, to the second, and between them."""
    points = np.asarray([*ends, ends.mean(axis=0)], np.float32)
    thrice = Factors(points, *(field.repeat(3, axis=0) for field in shape[1:]))
    candidates = np.arange(3, dtype=np.int32)[:, None].repeat(len(rows), axis=1)
    distances = rows.mahalanobis(candidates, thrice, weights)[0]
    distances[2] = np.maximum(2 * (distances[0] + distances[1]) - 4 * distances[2], 0)
    return distances

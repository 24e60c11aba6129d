"""The separation test: is there a valley of low density between two components?

Their rows are projected on the linear discriminant. A Gaussian, a box and most skewed clouds are
log-concave along every line, so their density between two points is never below the geometric
interpolation of its values there. A valley is a significant shortfall against that chord.
"""

from typing import NamedTuple

import numpy as np

from flatdist.mixture.covariance import factorise, weighted_quantile
from flatdist.mixture.mixture import Mixture
from flatdist.mixture.rows import Rows
from flatdist.mixture.sample import Sample
from flatdist.mixture.solver import Factors

#: A valley falls below this share of the chord. Lower merges overlapping clusters, and higher
#: splits lumpy ones.
DEPTH = 0.75
#: It does so by z > `SIGNIFICANCE` + 8 / √n, for n rows in the two groups. Few rows need more,
#: since the groups were chosen for lying apart.
SIGNIFICANCE = 0.8
#: Each row is jittered by this many steps of the one coded or tied column that tells the groups
#: apart best, so that such a column alone opens no valley.
JITTER = 2.0
#: Groups this many standard deviations apart are distinct, even with too few rows to count on.
OBVIOUS = 15.0
#: The density is smoothed over these shares of the way between the groups: a broad valley, and a
#: narrow gap, which needs a z that is higher by 1.
BANDWIDTHS = (0.15, 0.06)

_STATIONS = np.linspace(0, 1, 21, dtype=np.float32)


class Separation(NamedTuple):
    #: z less the z that a valley needs: above 0 the groups are separated.
    margin: float
    #: The least density between them, as a share of the chord.
    floor: float


UNSEPARATED, SEPARATED = Separation(-9.0, 1.0), Separation(9.0, 0.0)


def separation(sample: Sample, shares: np.ndarray, pair: Mixture) -> Separation:
    """Test two components, given each row's (2, n) responsibilities."""
    members = np.flatnonzero(shares.sum(axis=0) > 0.02)
    if len(members) < 3:
        return UNSEPARATED
    shares = shares[:, members]
    places, gaps = _discriminant(sample[members], shares, pair)
    # Rows count if their known values tell the groups apart nearly as well as most rows' do.
    telling = np.sqrt(gaps / (gaps + 4))
    usual = max(weighted_quantile(telling, own, 0.75) for own in shares)
    kept = np.flatnonzero(telling >= 0.8 * usual)
    kept = kept[np.argsort(places[kept])]
    return valley(places[kept], shares[:, kept])


def valley(places: np.ndarray, shares: np.ndarray) -> Separation:
    """Test ascending places on a line, with their (2, n) shares in the lower and upper group."""
    low, high = (places[np.searchsorted(own, own[-1] / 2)] for own in shares.cumsum(axis=1))
    if high <= low or shares.sum(axis=1).min() < 1.5:
        return UNSEPARATED
    along, n = np.asarray((places - low) / (high - low), np.float32), shares.sum()
    if (shares * np.square([along, along - 1])).sum() * OBVIOUS**2 < max(n - 2, 1):
        return SEPARATED
    squares, weights = np.square(along.clip(-1, 2) - _STATIONS[:, None]), shares.sum(axis=0)
    # With this factor a smoothed count has its own mean as its variance, like a Poisson count.
    counts = [
        np.exp(np.maximum(-squares / (2 * h * h), -50)) @ weights * 2**0.5 + 0.25
        for h in BANDWIDTHS
    ]
    left, right, t = counts[0][:3].max(), counts[0][-3:].max(), _STATIONS[4:-4]
    needed = SIGNIFICANCE + min(8 / n**0.5, 1.6)
    margin, floor = UNSEPARATED
    for extra, (bandwidth, own) in enumerate(zip(BANDWIDTHS, counts, strict=True)):
        inner, width = own[4:-4], bandwidth / BANDWIDTHS[0]
        chord = width * left ** (1 - t) * right**t
        # The square root of a count has the variance 1/4, whatever its size.
        errors = np.sqrt(1 + DEPTH * chord * ((1 - t) ** 2 / left + t**2 / right)) / 2
        z = ((np.sqrt(DEPTH * chord) - np.sqrt(inner)) / errors).max()
        floor = min(floor, (inner / chord).min())
        if inner.min() < 1.1 * width * min(left, right):  # a heavy tail sags too, but keeps falling
            margin = max(margin, z - needed - extra)
    return Separation(float(margin), float(floor))


def distances_between(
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


def _discriminant(
    sample: Sample, shares: np.ndarray, pair: Mixture
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's log-odds for the second component, and the Δ² that its gaps leave.

    The odds get unit variance for every pattern of gaps, or the patterns would make valleys.
    """
    # Each row is measured against components without it, or noise in many columns opens a valley.
    leverages = shares / np.maximum(pair.sizes, 2)[:, None]
    odds, gaps, p = (
        np.zeros(len(sample)),
        np.full(len(sample), 1e-6),
        pair.sizes[0] / pair.sizes.sum(),
    )
    parts = [_by_numbers] * bool(sample.rows.n_columns) + [_by_codes] * bool(sample.rows.codes.size)
    for part, irrational in zip(parts, (0.6180339887, 0.7548776662), strict=False):
        own_odds, own_gaps, steps = part(sample, leverages, pair)
        odds += own_odds + JITTER * steps * (np.arange(len(sample)) * irrational % 1 - 0.5)
        gaps += own_gaps
    return (odds + (p - 0.5) * gaps) / np.sqrt(gaps * (1 + p * (1 - p) * gaps)), gaps


def _by_numbers(sample: Sample, leverages: np.ndarray, pair: Mixture) -> tuple[np.ndarray, ...]:
    """Return the numbers' log-odds under a common shape, their Δ², and their largest step."""
    ends, shares = pair.factors.centres, pair.sizes / pair.sizes.sum()
    if pair.factors.ranks.any():
        matrix = np.tensordot(shares, pair.scale_matrices(), 1)
        slopes = np.linalg.solve(matrix, ends[0] - ends[1])
    else:
        matrix = shares @ pair.variances
        slopes = (ends[0] - ends[1]) / matrix
    shape = Factors(ends, *factorise(matrix[None], np.array([np.inf])))
    distances = distances_between(sample.rows, shape, ends, pair.number_weights)
    first, second = distances[:2] / np.square(1 - leverages)
    steps = abs(slopes) * pair.number_weights * np.sqrt(2 * np.pi * sample.floor)
    if not sample.rows.spherical:
        steps = (sample.rows.values == sample.rows.values) * steps.astype(np.float32)
    return (first - second) / 2, distances[2], steps.max(axis=-1)


def _by_codes(sample: Sample, leverages: np.ndarray, pair: Mixture) -> tuple[np.ndarray, ...]:
    """Return the same for the codes, with the symmetric Kullback–Leibler divergence as Δ²."""
    levels, codes = sample.levels, sample.rows.codes
    columns = np.repeat(np.arange(len(levels.starts)), np.append(np.diff(levels.starts), 1))
    odds, chances = pair.level_terms[1] - pair.level_terms[0], np.exp(pair.levels)
    first, second = (np.bincount(columns, own * odds) for own in chances)
    n_seen = np.bincount(columns, pair.sizes @ chances > 1.5)[:-1]
    freedom = np.append(np.where(levels.ordered, 1, np.maximum(n_seen - 1, 0)), 0)
    optimism = freedom[columns][codes].sum(axis=1) * (leverages[1] - leverages[0])
    steps = (second - first)[columns][codes]
    centred = (odds - (first + second)[columns] / 2)[codes].sum(axis=1)
    return centred - optimism, steps.sum(axis=1), steps.max(axis=1)

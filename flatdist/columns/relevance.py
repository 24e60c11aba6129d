"""How much each column tells about the others.

Two columns are related if Pearson's chi-squared test rejects their independence. Numbers enter it
by quartile. A value that a number takes very often, such as an amount of 0, is tested on its own.
"""

from typing import NamedTuple

import numpy as np

#: A number is cut into this many bins of equal counts.
BINS = 4
#: A related column counts by this power of its φ². Higher lets a few tight pairs rule.
POWER = 0.25
#: A column is called unrelated only if its rows would have shown a φ² of this size, and one
#: well below that of the related columns.
DETECTABLE = 0.15
#: A spike holds this share of the rows, and the next commonest value this share of the spike's.
SPIKE = 0.1
#: Two numbers are copies if one explains this share of the other's variance.
COPY = 0.999
#: The most columns that each one is tested against, which bounds the time on a very wide table.
MAX_TESTED = 512
#: A valley in one column is this many standard errors deep. A uniform column seldom reaches 6.
VALLEY = 6.0


class Relevance(NamedTuple):
    #: (d + q,), from 0 to 1: how much each number and each code counts
    weights: np.ndarray
    #: (d,), a spike that tells nothing and is best taken for a gap, or NaN
    blanks: np.ndarray
    #: (d + q,), whether each is related to another column
    related: np.ndarray


class _Tests(NamedTuple):
    """By variable: its greatest significant φ² = χ² / n, and the least that would have been."""

    found: np.ndarray
    detectable: np.ndarray


def without_copied_columns(values: np.ndarray, n_surveyed: int) -> np.ndarray:
    """Blank each number that is an earlier one in other units, once it has filled that one's gaps.

    The first `n_surveyed` of the (n, d) rows show which those are.
    """
    some = values[:n_surveyed, :MAX_TESTED]
    known, plain = (some == some).astype(float), np.nan_to_num(some).astype(float)
    counts = np.maximum(known.T @ known, 1)
    means = plain.T @ known / counts  # [a, b] is of column a, in the rows that have b too
    variances = np.square(plain).T @ known / counts - means**2
    covariances = plain.T @ plain / counts - means * means.T
    spread = np.minimum(variances, variances.T) > (1 - COPY) * np.maximum(means**2, means.T**2)
    copies = (covariances**2 > COPY * variances * variances.T) & spread & (counts > BINS**2)
    values, live = values.copy(), np.ones(len(counts), bool)
    for a, b in np.argwhere(np.triu(copies, 1)):
        if live[a] and live[b]:
            line = means[a, b] + (values[:, b] - means[b, a]) * covariances[a, b] / variances[b, a]
            values[:, a] = np.where(np.isnan(values[:, a]), line, values[:, a])
            values[:, b], live[b] = np.nan, False
    return values


def relevance(values: np.ndarray, codes: np.ndarray) -> Relevance:
    """Weigh (n, d) numbers and (n, q) codes, both with NaN for a gap."""
    d, width = values.shape[1], values.shape[1] + codes.shape[1]
    spikes = np.array([_spike(column) for column in values.T], np.float32)
    spiked, rest = np.flatnonzero(spikes == spikes), np.where(values == spikes, np.nan, values)
    at_spike = np.where(values == values, values == spikes, np.nan)[:, spiked]
    tests = _tests([*map(_quartiles, rest.T), *codes.T, *at_spike.T], np.r_[:width, spiked])
    told, by_spike = np.split(tests.found, [width])
    told[spiked] = np.maximum(told[spiked], by_spike)
    spikes[spiked[(by_spike > 0) | (tests.detectable[width:] > DETECTABLE)]] = np.nan

    usual = np.quantile(told[told > 0], 1 - 1 / BINS) if told.any() else 1
    weights = np.minimum(1, told / usual) ** POWER
    weights[(told == 0) & (tests.detectable[:width] > min(DETECTABLE, usual / BINS))] = 1
    for j in np.flatnonzero(weights[:d] == 0):
        weights[j] = _has_valley(rest[:, j])
    present = np.r_[(values == values).any(axis=0), np.ones(width - d, bool)]
    if not weights.any():
        numbers = np.arange(width) < d
        weights = 1.0 * (present & numbers if present[:d].any() else ~numbers)
        return Relevance(weights, spikes, told > 0)
    # Quartiles miss a fine pattern, so a few unrelated numbers count as one column between them.
    idle = np.flatnonzero(((weights == 0) & present)[:d])
    weights[idle] = (len(idle) <= BINS) / max(1, len(idle))
    return Relevance(weights, spikes, told > 0)


def _spike(column: np.ndarray) -> float:
    levels, counts = np.unique(column[column == column], return_counts=True)
    if len(levels) * SPIKE < 1:
        return np.nan
    second, first = np.sort(counts)[-2:]
    tall = first > max(second / SPIKE, SPIKE * counts.sum())
    return levels[counts.argmax()] if tall else np.nan


def _quartiles(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column[column == column])
    ranks = np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")
    return np.where(column == column, ranks * BINS // (2 * len(ordered) + 1), np.nan)


def _tests(variables: list[np.ndarray], sources: np.ndarray) -> _Tests:
    """Test each variable against the others, but not against those from the same source column.

    √χ² is near normal with the variance 1/2, so the largest of m by chance lies about √(log m)
    above √freedom. It must lie 1 higher still.
    """
    parts, tests = list(map(_contrasts, variables)), _Tests(*np.zeros((2, len(variables))))
    widths = np.array([part.shape[1] for part in parts])
    if len(live := np.flatnonzero(widths > 1)) < 2:
        return tests
    places = np.linspace(0, len(live) - 1, min(len(live), MAX_TESTED)).astype(int)
    tested = live[places]
    left, right = (np.hstack([parts[v] for v in some]) for some in (live, tested))
    squares = np.square(left.T @ right)
    for axis, some in enumerate((live, tested)):
        squares = np.add.reduceat(squares, widths[some].cumsum() - widths[some], axis)
    known = np.array([variables[v] == variables[v] for v in live], np.float32)
    n_both = np.maximum(known @ known[places].T, 1)
    freedom = np.outer(widths[live] - 1, widths[tested] - 1)
    critical = np.square(np.sqrt(freedom) + np.sqrt(np.log(len(tested))) + 1)
    counted = (squares > critical * n_both) & (sources[live, None] != sources[tested])
    # Dummies of one category are never both set, which is no relation between two things.
    a, b = np.flatnonzero(widths[live] == 2), np.flatnonzero(widths[tested] == 2)
    rarer = [np.array([parts[v][:, 1] > 0 for v in s], np.float32) for s in (live[a], tested[b])]
    if len(a) and len(b):
        counted[np.ix_(a, b)] &= rarer[0] @ rarer[1].T > 0
    tests.found[live] = (counted * (squares / n_both - freedom) / n_both).max(axis=1)
    tests.detectable[live] = (critical - freedom).mean(axis=1) / n_both.mean(axis=1)
    return tests


def _contrasts(variable: np.ndarray) -> np.ndarray:
    """Return (n, levels) float32 (1[x = level] − p) / √p, and 0 in a gap, commonest level first.

    Levels with too few rows for the test count as gaps.
    """
    levels, counts = np.unique(variable[variable == variable], return_counts=True)
    common = np.argsort(-counts, kind="stable")[: (counts**2 >= counts.sum() / BINS).sum()]
    hits, shares = variable[:, None] == levels[common], counts[common] / counts[common].sum()
    return ((hits - shares) / np.sqrt(shares) * hits.any(axis=1, keepdims=True)).astype(np.float32)


def _has_valley(column: np.ndarray) -> bool:
    """Tell whether some run of √n values is spread clearly wider than one on either side of it."""
    levels, counts = np.unique(column[column == column].astype(float), return_counts=True)
    if len(levels) < BINS:
        return len(levels) > 1
    run = counts.sum() ** 0.5
    middles = counts.cumsum() - counts / 2
    widths = np.diff(np.interp(np.arange(middles[0], middles[-1], run), middles, levels))
    logs = np.log(widths)
    sides = np.minimum.accumulate(logs), np.minimum.accumulate(logs[::-1])[::-1]
    return bool((logs - np.maximum(*sides)).max(initial=0) * run**0.5 > VALLEY)

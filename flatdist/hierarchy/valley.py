"""Is there a valley of low density between two groups of flats?

The rows are projected on the line that best separates the groups. A Gaussian, a box and most skewed
clouds are log-concave along every line, so their density between two points is never below the
geometric interpolation of its values there. A valley is a significant shortfall against that chord.
"""

from typing import NamedTuple

import numpy as np

from flatdist.mixture.component import Component, blend
from flatdist.mixture.rows import Conditional, Rows

#: Rows count if their known values tell the groups apart this well, relative to the upper quartile.
INFORMATIVE = 0.8
#: The density is smoothed over this share of the way between the groups.
BANDWIDTH = 0.15
#: A heavy tail also sags below the chord, but keeps falling. A valley's floor is at most this many
#: times the lower of its two sides.
MAX_FLOOR = 1.1
#: The density must fall short by this many standard errors, plus this over the root of the rows,
#: up to a limit. Few rows need more, since the groups were chosen for lying apart.
SIGNIFICANCE, SELECTION, MAX_SIGNIFICANCE = 0.6, 8.0, 2.2
#: Groups this many standard deviations apart are distinct, even with too few rows to count on.
OBVIOUS = 15.0

_STATIONS = np.linspace(0, 1, 11)


class Profile(NamedTuple):
    """Smoothed counts of rows at even stations from one group's median to the other's."""

    counts: np.ndarray
    n_rows: float
    #: The way between the medians, in standard deviations of the groups along it.
    separation: float

    def dips_below(self, share: float, patience: float = 0) -> bool:
        """Tell whether the density surely falls below this share of the chord."""
        if self.separation > OBVIOUS:
            return True
        left, right = self.counts[:2].max(), self.counts[-2:].max()
        inner, t = self.counts[2:-2], _STATIONS[2:-2]
        bar = share * left ** (1 - t) * right**t
        # The square root of a count has the variance 1/4, whatever its size.
        errors = np.sqrt(1 + bar * ((1 - t) ** 2 / left + t**2 / right)) / 2
        shortfall = ((np.sqrt(bar) - np.sqrt(inner)) / errors).max()
        needed = min(SIGNIFICANCE + SELECTION / self.n_rows**0.5, MAX_SIGNIFICANCE)
        return bool(shortfall + patience > needed and inner.min() < MAX_FLOOR * min(left, right))


def profile(rows: Rows, shares: np.ndarray, a: Component, b: Component) -> Profile:
    """Measure the density between two components, given each row's (2, n) shares in them."""
    members = np.flatnonzero(shares.sum(axis=0) > 0.02)
    flat = Profile(np.ones(len(_STATIONS)), 1, 0)
    if not members.size:
        return flat
    places, gaps = _project(rows[members], shares[:, members], a, b)
    telling = np.sqrt(gaps / (gaps + 4))
    kept = np.flatnonzero(telling >= INFORMATIVE * np.sort(telling)[3 * len(telling) // 4])
    kept = kept[np.argsort(places[kept])]
    places, shares = places[kept], shares[:, members[kept]]
    low, high = (places[np.searchsorted(own.cumsum(), own.sum() / 2)] for own in shares)
    if high <= low or shares.sum(axis=1).min() < 1.5:
        return flat
    along = (places - low) / (high - low)
    weights = np.exp(-np.square((along - _STATIONS[:, None]) / BANDWIDTH) / 2)
    spread = np.sqrt((shares * np.square([along, along - 1])).sum() / max(shares.sum() - 2, 1))
    return Profile(weights @ shares.sum(axis=0) * 2**0.5 + 0.25, shares.sum(), 1 / (spread + 1e-9))


def _project(
    rows: Rows, shares: np.ndarray, a: Component, b: Component
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's linear discriminant, and the squared separation that its gaps leave.

    Scores have unit variance for every pattern of gaps, or the patterns would make valleys.
    """
    seen = Conditional(rows, blend([a, b], rows.round, between=False))
    to_a, to_b = seen.distances(a.centre), seen.distances(b.centre)
    gaps = np.maximum(2 * (to_a + to_b) - 4 * seen.distances((a.centre + b.centre) / 2), 1e-6)
    # Measure a row against each centre without it, or noise in many columns would open a valley.
    to_a /= np.square(1 - shares[0] / max(a.size, 2))
    to_b /= np.square(1 - shares[1] / max(b.size, 2))
    share = a.size / (a.size + b.size)
    spread = np.sqrt(gaps) * np.sqrt(1 + share * (1 - share) * gaps)
    return ((to_a - to_b) / 2 + (share - 0.5) * gaps) / spread, gaps

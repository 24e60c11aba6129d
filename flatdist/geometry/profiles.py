"""A density along a line as a table of knots, between which it is linear to five digits."""

from typing import Any, NamedTuple

import numpy as np

from flatdist.errors import FlatdistError

#: Knots are added until the table misses the density by less than this share of its value, or of
#: a millionth of its peak.
TOLERANCE = 1e-5
#: Stand-ins for no limit and for an infinite or vanishing density, which keep arithmetic finite.
HUGE, TINY = 1e140, 1e-150
#: Refinement stops at this share of the density's quartile range: at a jump, or at a pole.
RESOLUTION = 1e-12
MAX_KNOTS = 2**17

_TAILS = np.logspace(-15, -3, 13)


class Profile(NamedTuple):
    knots: np.ndarray
    values: np.ndarray
    #: The highest value within the central 90% of the mass.
    peak: float
    #: At each end, the p with which the density grows as distance ** −p, or 0.
    poles: tuple[float, float]

    def integral(self, power: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Integrate the density's `power` between limits. It is infinite if a pole is too steep."""
        finite = np.where((self.values > TINY) & (self.values < HUGE), self.values, 0) ** power
        widths = np.diff(self.knots)
        areas = np.where(widths < HUGE / 2, widths, 0) * (finite[1:] + finite[:-1]) / 2
        diverges = np.zeros(len(low), bool)
        for end, inner, pole in zip((0, -1), (1, -2), self.poles, strict=True):
            if pole * power > 1 - 1e-4:
                diverges |= (low <= self.knots[end]) & (self.knots[end] <= high)
            elif pole:
                areas[end] = widths[end] * finite[inner] / (1 - pole * power)
        totals = np.append(0, areas.cumsum())
        inside = np.interp(high, self.knots, totals) - np.interp(low, self.knots, totals)
        return np.where(diverges, np.inf, inside)


def tabulate(density: Any) -> Profile:
    """Tabulate a frozen continuous `scipy.stats` distribution.

    The first knots are quantiles, so that no peak that holds some of the mass can be missed.
    """
    with np.errstate(all="ignore"):
        ends = np.array(density.support(), float)
        central = density.ppf(np.linspace(0.05, 0.95, 181))
        if np.isnan([*ends, *central]).any():
            raise FlatdistError("The density's parameters are out of range. Give valid ones.")
        tails = [
            density.ppf(np.linspace(0.002, 0.998, 499)),
            density.ppf(_TAILS),
            density.isf(_TAILS),
        ]
        knots = np.concatenate([ends, central, *tails])
        knots = np.unique(knots[~np.isnan(knots)].clip(*ends).clip(-HUGE, HUGE))
        peak = float(np.nan_to_num(density.pdf(central), posinf=0).max())
        step = RESOLUTION * max(central[140] - central[40], abs(central).max() * 1e-3)
        knots = knots[np.isin(knots, ends) | (abs(knots[:, None] - ends).min(axis=1) > step)]

        def at(places: np.ndarray) -> np.ndarray:
            return np.nan_to_num(density.pdf(places)).clip(TINY, HUGE)

        values, rough = at(knots), np.arange(len(knots) - 1)
        while rough.size and len(knots) < MAX_KNOTS:
            rough = rough[
                (knots[rough + 1] - knots[rough] > step)
                & (abs(knots[[rough, rough + 1]]) < HUGE).all(0)
            ]
            middles = (knots[rough] + knots[rough + 1]) / 2
            exact = at(middles)
            misses = abs(exact - (values[rough] + values[rough + 1]) / 2)
            split = misses > TOLERANCE * np.maximum(exact, 1e-6 * peak)
            knots = np.insert(knots, rough[split] + 1, middles[split])
            values = np.insert(values, rough[split] + 1, exact[split])
            rough = ((rough[split] + np.arange(split.sum()))[:, None] + [0, 1]).ravel()
        near = at(ends[:, None] + np.outer([1, -1], [1e3 * step, 1e5 * step]))
        slopes = np.log(near[:, 0] / near[:, 1]) / np.log(100) * (values[[0, -1]] >= HUGE)
    return Profile(knots, values, peak, (slopes[0], slopes[1]))


class Profiles(NamedTuple):
    """Tables laid end to end for the kernels. Table k has the knots from `starts[k]` on.

    It has a power of two of intervals. `maxima` holds their tree, as `density.tree` numbers it,
    from `2 * starts[k]` on.
    """

    starts: np.ndarray
    knots: np.ndarray
    values: np.ndarray
    maxima: np.ndarray

    @classmethod
    def of(cls, profiles: list[Profile]) -> "Profiles":
        knots, values, maxima = [np.empty(0)], [np.empty(0)], [np.empty(0)]
        for profile in profiles:
            spare = (1 << (len(profile.knots) - 2).bit_length()) + 1 - len(profile.knots)
            knots.append(np.pad(profile.knots, (0, spare), "edge"))
            values.append(np.pad(profile.values, (0, spare), "edge"))
            levels = [np.maximum(values[-1][1:], values[-1][:-1])]
            while len(levels[0]) > 1:
                levels.insert(0, levels[0].reshape(-1, 2).max(axis=1))
            maxima.append(np.concatenate([[0], *levels, [0, 0]]))
        starts = np.cumsum([len(table) for table in knots])
        return cls(starts, *map(np.concatenate, (knots, values, maxima)))

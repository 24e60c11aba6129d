"""Tell a rare cluster from the tails of known ones, among rows that those do not explain."""

import numpy as np

from flatdist.mixture.mixture import Mixture, surprise_at
from flatdist.mixture.rows import Conditional, Rows

#: A cluster's squared radius is below this share of its rows' squared distance from the nearest
#: known one. Scattered outliers, and a shell of tail rows, are as wide as they are far.
MAX_WIDTH = 0.5
#: A tail thins out from the fence on, and a cluster grows denser. Rows are counted in two bands,
#: each this share of the way from the fence to it, and the roots of the counts must differ by this.
BAND, MIN_RISE = 0.4, 1.6


def stands_apart(
    rows: Rows, members: np.ndarray, centre: np.ndarray, known: Mixture, fence: float
) -> bool:
    """Tell whether some rows beyond the fence form a compact group, clear of the known clusters."""
    weighed = known.weigh(rows)
    nearest = known.components[int(weighed.shares[:, members].sum(axis=1).argmax())]
    seen = Conditional(rows, nearest)
    to_known, to_own = seen.distances(nearest.centre) + 1e-9, seen.distances(centre)
    gaps = 2 * (to_known + to_own) - 4 * seen.distances((nearest.centre + centre) / 2)
    cosines = (to_known + gaps - to_own) / (2 * np.sqrt(to_known * np.maximum(gaps, 1e-9)))
    excess = weighed.surprise(rows.n_known) - fence
    # Gaps may hide how far off the group is, so only rows that would show it are asked.
    expected = surprise_at(gaps + np.median(to_own[members]), rows.n_known) - fence
    telling = expected > max(0, np.quantile(expected[members], 0.25))
    in_line = members | (cosines > min(0.7, np.quantile(cosines[members], 0.25)))
    places = excess[telling & in_line] / expected[telling & in_line]
    rise = np.sqrt((abs(places - 1) < BAND / 2).sum()) - np.sqrt((places < BAND).sum() + 1)
    return bool(np.median((to_own / to_known)[members]) < MAX_WIDTH and rise > MIN_RISE)

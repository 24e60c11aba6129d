"""Tell a rare cluster from the tails of known ones, among rows that those do not explain."""

import numpy as np

from flatdist.methods.mixture.mixture import Mixture
from flatdist.methods.mixture.rows import Conditional, Rows

#: A cluster's squared radius is below this share of its rows' squared distance from the nearest
#: known one. Scattered outliers, and a shell of tail rows, are as wide as they are far.
MAX_WIDTH = 0.5
#: A tail crowds against the fence. Within this share of the way from the fence to a cluster, and in
#: its direction, there are at most this many rows for each of its own, less a few for chance.
CLEARING, MAX_STRAGGLERS, CHANCE = 0.35, 0.15, 4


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
    in_line = members | (cosines > min(0.7, np.quantile(cosines[members], 0.25)))
    n_stragglers = (in_line & (excess < CLEARING * np.median(excess[members]))).sum()
    compact = np.median((to_own / to_known)[members]) < MAX_WIDTH
    return bool(compact and n_stragglers <= max(0, MAX_STRAGGLERS * members.sum() - CHANCE))

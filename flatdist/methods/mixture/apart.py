"""Tell a rare cluster from the tails of known ones, among rows that those do not explain."""

import numpy as np

from flatdist.methods.mixture.mixture import Mixture
from flatdist.methods.mixture.rows import Conditional, Rows

#: A cluster's squared radius is below this share of its rows' squared distance from the nearest
#: known one. Scattered outliers, and a shell of tail rows, are as wide as they are far.
MAX_WIDTH = 0.5
#: A tail crowds against the fence. In a cluster, the first decile of the rows is at least this
#: share as far beyond it as the median.
MIN_CLEARANCE = 0.3


def stands_apart(rows: Rows, centre: np.ndarray, known: Mixture, fence: float) -> bool:
    """Tell whether rows beyond the fence form a compact group, clear of the known clusters."""
    weighed = known.weigh(rows)
    nearest = known.components[int(weighed.shares.sum(axis=1).argmax())]
    seen = Conditional(rows, nearest)
    widths = seen.distances(centre) / np.maximum(seen.distances(nearest.centre), 1e-9)
    decile, median = np.quantile(weighed.surprise(rows.n_known) - fence, [0.1, 0.5])
    return bool(np.median(widths) < MAX_WIDTH and decile > MIN_CLEARANCE * median)

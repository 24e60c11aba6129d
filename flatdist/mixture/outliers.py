"""The one rule for outliers: a row whose score under its likeliest component passes a threshold."""

import numpy as np

#: The threshold is at least this many normal deviates out, and this many times the way from the
#: median row to the ninth decile. Under 1% of a t distribution with 3 degrees lies beyond it.
MIN_THRESHOLD, REACH = 5.0, 4.0


def outlier_threshold(scores: np.ndarray) -> float:
    """Return the score beyond which a row is an outlier among rows with these scores."""
    ordered = np.sort(scores)
    low, median = ordered[len(ordered) // 10], ordered[len(ordered) // 2]
    # Rows of clusters that are yet to be found must not pass for a heavy tail.
    n_near = np.searchsorted(ordered, median + 3 * MIN_THRESHOLD + 10 * (median - low))
    median, decile = ordered[n_near // 2], ordered[9 * n_near // 10]
    return float(max(MIN_THRESHOLD, median + REACH * (decile - median)))

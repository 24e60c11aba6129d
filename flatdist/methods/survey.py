import numpy as np


def is_skewed(values: np.ndarray) -> bool:
    """Tell whether a column, NaN where missing, is clustered on a log scale."""
    known = values[~np.isnan(values)]
    if len(known) < 20 or known.min() <= 0:
        return False
    low, middle, high = np.quantile(known, [0.05, 0.5, 0.95])
    return bool(high - middle > 2 * (middle - low))

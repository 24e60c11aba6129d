"""The few least entries in each row of a matrix."""

import numpy as np

from flatdist.geometry.jit import kernel

#: The search first takes minima over this many interleaved lanes.
LANES = 64


@kernel
def least_columns(matrix: np.ndarray, k: int, reach: float) -> np.ndarray:
    """Return the (m, k) columns of the least entries of an (m, n) float32 matrix, least first.

    Only entries within `reach` of the least count. Where there are fewer than k, the rest are −1.
    """
    n = matrix.shape[1]
    found = np.full((len(matrix), k), -1, np.int32)
    least, lanes = np.empty(k, np.float32), np.zeros(k, np.int32)
    minima = np.empty(LANES, np.float32)
    for i in range(len(matrix)):
        row, chosen = matrix[i], found[i]
        if n <= 2 * LANES or k > LANES // 2:
            lowest = np.float32(np.inf)
            for j in range(n):
                lowest = row[j] if row[j] < lowest else lowest
            least[:] = lowest + reach
            for j in range(n):
                if row[j] < least[k - 1]:
                    _insert(least, chosen, row[j], j)
            continue
        minima[:] = np.inf
        for start in range(0, n, LANES):
            part = row[start : start + LANES]
            for j in range(len(part)):
                minima[j] = part[j] if part[j] < minima[j] else minima[j]
        # The k least of all lie in the k lanes with the least minima.
        lowest = np.float32(np.inf)
        for lane in range(LANES):
            lowest = minima[lane] if minima[lane] < lowest else lowest
        lanes[:], least[:] = n, lowest + reach
        for lane in range(LANES):
            if minima[lane] < least[k - 1]:
                _insert(least, lanes, minima[lane], lane)
        limit, least[:] = least[k - 1], least[0] + reach
        for best in lanes:
            for j in range(best, n, LANES):
                if row[j] <= limit and row[j] < least[k - 1]:
                    _insert(least, chosen, row[j], j)
    return found


@kernel
def _insert(least: np.ndarray, names: np.ndarray, value: float, name: int) -> None:
    place = len(least) - 1
    while place and least[place - 1] > value:
        least[place], names[place] = least[place - 1], names[place - 1]
        place -= 1
    least[place], names[place] = value, name

"""The few least entries in each row of a matrix."""

import numpy as np

from flatdist.geometry.jit import inner_kernel, kernel
from flatdist.geometry.simd import (
    LANES,
    bits,
    count_bits,
    item,
    load,
    load_some,
    lowest_bit,
    minimum,
    numbered,
    splat,
    store,
    where,
)

#: The k least minima of this many interleaved parts of a row bound its k least entries.
PARTS = 2 * LANES


@kernel
def least_columns(matrix: np.ndarray, k: int) -> np.ndarray:
    """Return the (m, k) columns of the least entries of an (m, n) float32 matrix, least first, and
    the earlier of equal ones first. Where fewer than k are finite, the rest are −1."""
    m, n = matrix.shape
    found, minima = np.full((m, k), -1, np.int32), np.empty(PARTS, np.float32)
    values, columns = np.empty(n + LANES, np.float32), np.empty(n, np.int32)
    for i in range(m):
        first = second = splat(np.inf)
        for j in range(i * n, (i + 1) * n - PARTS + 1, PARTS):
            first, second = (
                minimum(load(matrix, j), first),
                minimum(load(matrix, j + LANES), second),
            )
        store(minima, 0, first)
        store(minima, LANES, second)
        limit = np.float32(3e38)
        for value in minima:
            n_within = count_bits(bits(first <= value) | bits(second <= value) << LANES)
            limit = min(limit, value if n_within >= k else limit)
        count = 0
        for start in range(0, n, 4 * LANES):
            left = 0
            for j in range(start, min(n, start + 4 * LANES), LANES):
                some = load_some(matrix, i * n + j, n - j)
                left |= bits((some <= limit) & (numbered() < n - j)) << j - start
            while left:
                j, left = start + lowest_bit(left), left & left - 1
                values[np.uint64(count)], columns[np.uint64(count)] = item(matrix, i * n + j), j
                count += 1
        if count > 4 * PARTS:  # by ties
            n_kept, least = 0, np.empty(k, np.float32)
            for t in range(count):
                n_kept = insert(least, found[i], n_kept, values[t], columns[t])
            continue
        store(values, count, splat(np.inf))
        for t in range(count):  # an entry's rank is the number before it, which takes no branch
            rank, value = 0, values[t]
            for j in range(0, count, LANES):
                others = load(values, j)
                earlier = where(numbered() < t - j, others, np.inf) <= value
                rank += count_bits(bits(earlier | (others < value)))
            if rank < k:
                found[i, rank] = columns[t]
    return found


@inner_kernel
def insert(least: np.ndarray, names: np.ndarray, count: int, value: float, name: int) -> int:
    """Put a value among the `count` ascending least ones, and return how many are held then."""
    if count == len(least) and not value < least[count - 1]:
        return count
    place = min(count, len(least) - 1)
    while place and least[place - 1] > value:
        least[place], names[place] = least[place - 1], names[place - 1]
        place -= 1
    least[place], names[place] = value, name
    return min(count + 1, len(least))

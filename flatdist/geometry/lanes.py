"""Linear algebra on `LANES` small matrices at once, which the last axis runs over.

A symmetric or lower-triangular matrix is packed row by row, with entry (a, b) at a (a + 1) / 2 + b.
"""

from typing import Any

import numpy as np

from flatdist.geometry.jit import inner_kernel, kernel
from flatdist.geometry.simd import (
    LANES,
    gather,
    gather_four,
    item,
    load,
    log,
    maximum,
    splat,
    sqrt,
    store,
)


@kernel
def empty_lanes(length: int) -> np.ndarray:
    """Return a (length, LANES) float32 array in which no vector straddles two lines of cache."""
    spare = np.empty((length + 1) * LANES, np.float32)
    skipped = -(np.int64(spare.ctypes.data) // 4) % LANES
    return spare[skipped : skipped + length * LANES].reshape(length, LANES)


@inner_kernel
def packed(a: int) -> int:
    """Return where row a of a packed matrix starts, or the size of one with a rows."""
    return a * (a + 1) >> 1


@inner_kernel
def lay_out(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Write to lane l the row of (n, d) values that starts at `starts[l]`."""
    d = values.shape[1]
    for j in range(d * (d < 4)):
        store(out, j * LANES, gather(values, j, starts, 0))
    for start in range(0, d * (d >= 4), 4):
        j = min(start, d - 4)
        a, b, c, e = gather_four(values, j, starts)
        store(out, j * LANES, a)
        store(out, (j + 1) * LANES, b)
        store(out, (j + 2) * LANES, c)
        store(out, (j + 3) * LANES, e)


@inner_kernel
def multiply(matrix: np.ndarray, m: int, n: int, vectors: Any, out: Any, first: int) -> None:
    """Write matrix[:m, :n] @ vectors[:n] to out[first : first + m]. All lanes share the matrix."""
    width = matrix.shape[1]
    for start in range(0, m, 4):  # four sums at a time keep the arithmetic units busy
        a, b, c, e = start, min(start + 1, m - 1), min(start + 2, m - 1), min(start + 3, m - 1)
        sum_a = sum_b = sum_c = sum_e = splat(0.0)
        for j in range(n):
            vector = load(vectors, j * LANES)
            sum_a += vector * item(matrix, a * width + j)
            sum_b += vector * item(matrix, b * width + j)
            sum_c += vector * item(matrix, c * width + j)
            sum_e += vector * item(matrix, e * width + j)
        store(out, (first + a) * LANES, sum_a)
        store(out, (first + b) * LANES, sum_b)
        store(out, (first + c) * LANES, sum_c)
        store(out, (first + e) * LANES, sum_e)


@inner_kernel
def eliminate(system: np.ndarray, n: int, least: float) -> tuple[Any, Any]:
    """Take a packed n × n matrix M, followed by a vector v, and factorise I + M as L Lᵀ.

    Leaves L with its diagonal inverted, then L⁻¹ v. Returns |L⁻¹ v|² and log det (I + M).
    No pivot falls below `least`.
    """
    square = volume = splat(0.0)
    for b in range(n):
        above = packed(b) * LANES
        pivot = load(system, above + b * LANES) + 1
        for c in range(0, b * LANES, LANES):
            pivot -= load(system, above + c) * load(system, above + c)
        pivot = maximum(pivot, least)
        inverse = splat(1.0) / sqrt(pivot)
        store(system, above + b * LANES, inverse)
        for a in range(b + 1, n + 1, 2):
            one, two = packed(a) * LANES, packed(min(a + 1, n)) * LANES
            first, second = load(system, one + b * LANES), load(system, two + b * LANES)
            for c in range(0, b * LANES, LANES):
                shared = load(system, above + c)
                first -= load(system, one + c) * shared
                second -= load(system, two + c) * shared
            store(system, one + b * LANES, first * inverse)
            store(system, two + b * LANES, second * inverse)
        last = load(system, (packed(n) + b) * LANES)
        square += last * last
        volume += log(pivot)
    return square, volume


@inner_kernel
def substitute(system: np.ndarray, n: int, out: np.ndarray) -> None:
    """Write L⁻ᵀ w to out[:n], for the factor L in a system and the vector w that follows it."""
    for a in range(n - 1, -1, -1):
        entry = load(system, (packed(n) + a) * LANES)
        for b in range(n - 1, a, -1):
            entry -= load(system, (packed(b) + a) * LANES) * load(out, b * LANES)
        store(out, a * LANES, entry * load(system, (packed(a) + a) * LANES))


@inner_kernel
def invert(system: np.ndarray, n: int) -> None:
    """Overwrite the factor L in a system with (L Lᵀ)⁻¹."""
    for a in range(n):  # first with L⁻¹
        row = packed(a) * LANES
        scale = load(system, row + a * LANES) * -1
        for b in range(a):
            entry = splat(0.0)
            for c in range(b, a):
                entry += load(system, row + c * LANES) * load(system, (packed(c) + b) * LANES)
            store(system, row + b * LANES, entry * scale)
    for a in range(n):
        for b in range(a + 1):
            entry = splat(0.0)
            for c in range(a, n):
                row = packed(c) * LANES
                entry += load(system, row + a * LANES) * load(system, row + b * LANES)
            store(system, (packed(a) + b) * LANES, entry)


@inner_kernel
def add_products(sums: np.ndarray, vectors: np.ndarray, n: int, weights: Any) -> None:
    """Add weights × v vᵀ to a packed matrix, for the vectors' first n entries v."""
    for a in range(n):
        row, weighted = packed(a) * LANES, load(vectors, a * LANES) * weights
        for b in range(0, (a + 1) * LANES, LANES):
            store(sums, row + b, load(sums, row + b) + weighted * load(vectors, b))

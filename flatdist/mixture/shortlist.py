"""Each row's components of least naive cost: −2 log-likelihood if columns were independent normals.

`among_all` tries every component. `indexed` tries those whose box holds the row's known numbers. It
finds them by bit vectors, after Goldstein, Platt and Burges (2005), so a gap only skips a column.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from flatdist.geometry.jit import inner_kernel, kernel
from flatdist.geometry.lanes import empty_lanes, lay_out
from flatdist.geometry.select import insert
from flatdist.geometry.simd import (
    LANES,
    bits,
    converted,
    count_bits,
    gather,
    item,
    load,
    load_some,
    log,
    lowest_bit,
    maximum,
    minimum,
    numbered,
    splat,
    store,
    store_some,
    total,
    where,
)
from flatdist.mixture.solver import Factors

#: Each column of an index is cut into this many bins. More sharpen the boxes, and fill the cache.
BINS = 32


class Terms(NamedTuple):
    """A known number x costs z² + constant, with z = slope x + intercept, and a code its `levels`.

    A factor with the loadings u adds log (1 + Σ u²) − (Σ u z)² / (1 + Σ u²), over known numbers.
    """

    #: (K, 3 or 5, d rounded up to `LANES`): slopes, intercepts and constants, and perhaps u and u²
    numbers: np.ndarray
    levels: np.ndarray  #: (K, L + 1)

    @classmethod
    def of(cls, factors: Factors, weights: np.ndarray, levels: np.ndarray) -> Terms:
        """Take components of rank 0 or 1, (d,) column weights and (K, L + 1) log-probabilities."""
        (centres, noise, loadings, _), (k, d) = factors, factors.centres.shape
        slopes = np.sqrt(weights / noise)
        parts = [slopes, -slopes * centres, weights * np.log(noise)]
        if loadings.shape[1]:
            parts += [slopes * loadings[:, 0], np.square(slopes * loadings[:, 0])]
        width = -(-d // LANES)
        numbers = empty_lanes(k * len(parts) * width).reshape(k, len(parts), width * LANES)
        numbers[:, :, d:], numbers[:, :, :d] = 0, np.stack(parts, axis=1)
        return cls(numbers, np.ascontiguousarray(-2 * levels, np.float32))


class Index(NamedTuple):
    """Which components reach into each bin of each column."""

    #: (2, d rounded up): a number x lies in the bin slope x + intercept, or in the nearest one
    bins: np.ndarray
    #: (d, BINS + 1, words) int32, a bit for each component. The last bin is for gaps, and has all.
    members: np.ndarray
    #: Half the side of a component's box, in its standard deviations.
    radius: float

    @classmethod
    def of(cls, centres: np.ndarray, spreads: np.ndarray, radius: float) -> Index:
        d, some = centres.shape[1], slice(None, None, 1 + len(centres) // 512)
        ordered, widths = np.sort(centres[some], axis=0), np.sort(spreads[some], axis=0)
        margin, outer = np.minimum(widths[len(widths) // 2], 1) * radius / 2, len(ordered) // 100
        low, high = (
            ordered[outer].astype(float) - margin,
            ordered[-1 - outer].astype(float) + margin,
        )
        bins = np.zeros((2, -(-d // LANES) * LANES), np.float32)
        bins[:, :d] = BINS / (high - low), -low * BINS / (high - low)
        first, last = (
            ((centres + side * spreads) * bins[0, :d] + bins[1, :d]).clip(0, BINS - 1).astype(int)
            for side in (-radius, radius)
        )
        return cls(bins, _members(first, last), radius)


@kernel
def _members(first: np.ndarray, last: np.ndarray) -> np.ndarray:
    k, d = first.shape
    shape = max(d, 1), BINS + 1, -(-k // (32 * LANES)) * LANES
    members = empty_lanes(shape[0] * shape[1] * shape[2] // LANES).view(np.int32).reshape(shape)
    members.fill(0)
    for c in range(k):
        for j in range(len(members)):
            members[j, BINS, c // 32] |= 1 << c % 32
        for j in range(d):
            for place in range(first[c, j], last[c, j] + 1):
                members[j, place, c // 32] |= 1 << c % 32
    return members


@kernel
def among_all(
    values: np.ndarray, codes: np.ndarray, terms: Terms, length: int, reach: float
) -> np.ndarray:
    """Return (C, n) components, least cost first, for the least C up to `length` that holds all
    within `reach` of each row's least. The rest are −1."""
    (n, d), k = values.shape, len(terms.numbers)
    found, n_slots = np.empty((length, n), np.int32), 1
    plain, known, costs = empty_lanes(d), empty_lanes(d), empty_lanes(k)
    starts, levels = np.empty(LANES, np.int64), np.empty((codes.shape[1], LANES), np.int32)
    for start in range(0, n, LANES):
        for t in range(LANES):
            starts[t] = min(start + t, n - 1) * d
        for j in range(codes.shape[1]):
            for t in range(LANES):
                levels[j, t] = codes[min(start + t, n - 1), j]
        lay_out(values, starts, plain)
        for j in range(0, d * LANES, LANES):
            x = load(plain, j)
            store(known, j, where(x == x, splat(1.0), 0))
            store(plain, j, where(x == x, x, 0))
        if terms.numbers.shape[1] > 3:
            _costs_with_factor(plain, known, terms.numbers, costs)
        else:
            _costs(plain, known, terms.numbers, costs)
        for j in range(len(levels)):
            for c in range(k):
                own = gather(terms.levels, c * terms.levels.shape[1], levels, j * LANES)
                store(costs, c * LANES, load(costs, c * LANES) + own)
        limit, best = splat(np.inf), splat(-1)
        for slot in range(length):
            least, taken, best = limit, best, splat(-1 if slot else 0)  # costs may overflow
            for c in range(k):
                cost = maximum(where(taken == c, splat(np.inf), -np.inf), load(costs, c * LANES))
                store(costs, c * LANES, cost)
                least, best = minimum(cost, least), where(cost < least, c, best)
            if not slot:
                limit = least + reach
            if not bits(best > -1):
                for rest in range(slot, n_slots):
                    store_some(found, rest * n + start, best, n - start)
                break
            if slot == n_slots:
                found[slot, :start], n_slots = -1, slot + 1
            store_some(found, slot * n + start, best, n - start)
    return found[:n_slots]


@inner_kernel
def _costs(plain: np.ndarray, known: np.ndarray, numbers: np.ndarray, costs: np.ndarray) -> None:
    """Write every component's cost for lanes of rows, whose gaps are 0."""
    k, _, width = numbers.shape
    for a in range(0, k, 2):
        b = min(a + 1, k - 1)
        first = second = splat(0.0)
        for j in range(len(plain)):
            x, seen = load(plain, j * LANES), load(known, j * LANES)
            one, two = 3 * a * width + j, 3 * b * width + j
            z = x * item(numbers, one) + item(numbers, one + width)
            first += seen * (z * z + item(numbers, one + 2 * width))
            z = x * item(numbers, two) + item(numbers, two + width)
            second += seen * (z * z + item(numbers, two + 2 * width))
        store(costs, a * LANES, first)
        store(costs, b * LANES, second)


@inner_kernel
def _costs_with_factor(
    plain: np.ndarray, known: np.ndarray, numbers: np.ndarray, costs: np.ndarray
) -> None:
    k, _, width = numbers.shape
    for c in range(k):
        squares = constants = pull = splat(0.0)
        precision = splat(1.0)
        for j in range(len(plain)):
            seen, at = load(known, j * LANES), 5 * c * width + j
            z = load(plain, j * LANES) * item(numbers, at) + seen * item(numbers, at + width)
            squares, constants = squares + z * z, constants + seen * item(numbers, at + 2 * width)
            pull += z * item(numbers, at + 3 * width)
            precision += seen * item(numbers, at + 4 * width)
        store(costs, c * LANES, squares + constants + log(precision) - pull * pull / precision)


@kernel
def indexed(
    values: np.ndarray, codes: np.ndarray, terms: Terms, index: Index, length: int, reach: float
) -> np.ndarray:
    """Return (C, n) components of rank 0 as `among_all` does, from those whose box holds the row.

    A row gets none if it is so far from the best of them that one outside might be nearer.
    """
    (n, d), (k, _, width), n_words = values.shape, terms.numbers.shape, index.members.shape[2]
    found, n_slots = np.empty((length, n), np.int32), 1
    plain, known = empty_lanes(width // LANES), empty_lanes(width // LANES)
    starts, boxes = np.empty((LANES, width), np.int32), np.empty((LANES, k), np.int32)
    n_boxes, words = np.empty(LANES, np.int64), np.empty((LANES, n_words), np.int32)
    least, names = np.empty(length, np.float32), np.empty(length, np.int32)
    for first in range(0, n, LANES):  # each step takes several rows, whose reads then overlap
        count = min(LANES, n - first)
        for t in range(count):
            for j in range(0, d, LANES):
                x = load_some(values, (first + t) * d + j, d - j)
                place = x * load(index.bins, j) + load(index.bins, width + j)
                place = where(x == x, converted(minimum(maximum(place, 0), BINS - 1)), BINS)
                store(starts, t * width + j, ((numbered() + j) * (BINS + 1) + place) * n_words)
        for t in range(count):
            for w in range(0, n_words, LANES):
                inside = load(index.members, BINS * n_words + w)
                for some in range(0, d, 12):
                    for j in range(t * width + some, t * width + min(d, some + 12)):
                        inside = inside & load(index.members, item(starts, j) + w)
                    if count_bits(bits(inside == 0)) == LANES:
                        break
                store(words, t * n_words + w, inside)
        for t in range(count):
            m = 0
            for w in range(0, n_words, LANES):
                filled = ~bits(load(words, t * n_words + w) == 0) & (1 << LANES) - 1
                while filled:
                    at, filled = w + lowest_bit(filled), filled & filled - 1
                    word = np.int64(np.uint32(item(words, t * n_words + at)))
                    while word:
                        boxes[t, np.uint64(m)], word = 32 * at + lowest_bit(word), word & word - 1
                        m += 1
            n_boxes[t] = m
        for t in range(count):
            i, n_known, distance = first + t, 0, np.float32(np.inf)
            for j in range(0, d, LANES):
                x = load_some(values, i * d + j, d - j)
                seen = (x == x) & (numbered() < d - j)
                store(plain, j, where(seen, x, 0))
                store(known, j, where(seen, splat(1.0), 0))
                n_known += count_bits(bits(seen))
            m = 0
            for box in range(n_boxes[t]):
                c = item(boxes, t * k + box)
                squares = constants = splat(0.0)
                for j in range(0, d, LANES):
                    at = 3 * c * width + j
                    z = load(plain, j) * load(terms.numbers, at) + load(terms.numbers, at + width)
                    squares += load(known, j) * z * z
                    constants += load(known, j) * load(terms.numbers, at + 2 * width)
                cost = total(squares + constants)
                for j in range(codes.shape[1]):
                    cost += terms.levels[c, codes[i, j]]
                if not m or cost < least[0]:
                    distance = total(squares)
                m = insert(least, names, m, cost, c)
            m = m if distance < index.radius**2 + 2 * n_known else 0
            while m > 1 and least[m - 1] >= least[0] + reach:
                m -= 1
            while m > n_slots:
                found[n_slots, :i], n_slots = -1, n_slots + 1
            for slot in range(n_slots):
                found[slot, i] = names[slot] if slot < m else -1
    return found[:n_slots]

"""A slot: one task's close pairs, as rows of (first flat, second flat, distance, midpoint)."""

from typing import NamedTuple

import numpy as np

from flatdist.geometry.pairs import close_pairs, meet
from flatdist.pairs.nearest import RowIndex
from flatdist.pairs.partners import nearest_flats


class Slot(NamedTuple):
    pairs: np.ndarray
    distances: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Slot":
        return cls(rows[:, :2].astype(np.int64), rows[:, 2], rows[:, 3:])


def _rows(flats: np.ndarray, pairs: np.ndarray, names: np.ndarray) -> np.ndarray:
    points, distances = meet(flats, flats, pairs)
    return np.concatenate([names, distances[:, None], points], axis=1, dtype=points.dtype)


def within_radius(
    sample: tuple[np.ndarray, np.ndarray], numbers: range, radius: float, most: int
) -> np.ndarray:
    """Test the pairs with these `numbers` in a sample of (row numbers, flats)."""
    rows, flats = sample
    pairs = close_pairs(flats, numbers.start, numbers.stop, radius)[:most]
    return _rows(flats, pairs, np.sort(rows[pairs], axis=1))


def with_partners(flats: np.ndarray, index: RowIndex | None, some: range) -> np.ndarray:
    """Pair each of some flats with its nearest partners. Distances are per shared direction."""
    partners, lengths = nearest_flats(flats, index, some)
    pairs = np.column_stack([np.repeat(some, partners.shape[1]), partners.ravel()])
    rows = _rows(flats, pairs, pairs)
    rows[:, 2] = lengths.ravel()
    return rows


def pair_cost(row_shape: tuple[int, ...]) -> int:
    """Estimate the arithmetic in one pair of flats of this shape."""
    return 16 + row_shape[-1] * (1 if len(row_shape) == 1 else 8 + row_shape[0] ** 2)
